// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

func.func @other_width(%v: !qtile.fragment<64x8>) {
  // expected-error @below {{cannot combine '!qtile.fragment<64x8>' with '!qtile.fragment<64x16>'}}
  %0 = qtile.map %v : !qtile.fragment<64x8> -> !qtile.fragment<64x16> {
  ^bb0(%x: f32):
    qgemm.yield %x
  }
  return
}

// -----

func.func @run_in_a_fragment(%v: !qtile.run) {
  // expected-error @below {{cannot combine '!qtile.run' with}}
  %0 = qtile.map %v : !qtile.run -> !qtile.fragment<64x16> {
  ^bb0(%x: f32):
    qgemm.yield %x
  }
  return
}

// -----

func.func @spare_argument(%v: !qtile.fragment<64x16>) {
  // expected-error @below {{needs an argument for each input}}
  %0 = qtile.map %v : !qtile.fragment<64x16> -> !qtile.fragment<64x16> {
  ^bb0(%x: f32, %spare: f32):
    qgemm.yield %x
  }
  return
}

// -----

func.func @unknown_op(%v: !qtile.fragment<64x16>) {
  %0 = qtile.map %v : !qtile.fragment<64x16> -> !qtile.fragment<64x16> {
  ^bb0(%x: f32):
    // expected-error @below {{a map has no such op}}
    %sine = math.sin %x : f32
    qgemm.yield %sine
  }
  return
}

// -----

func.func @loads_bytes(%i: i32, %g: !qtile.global<?x64xi8, align 16>) {
  // expected-error @below {{needs floats of 16 or 32 bits in all its columns}}
  %0 = qtile.load %g[%i, %i] from 0 width 64 : !qtile.global<?x64xi8, align 16> -> !qtile.fragment<64x16>
  return
}

// -----

func.func @loads_past_the_row(%i: i32, %g: !qtile.global<?x64xf16, align 16>) {
  // expected-error @below {{needs floats of 16 or 32 bits in all its columns}}
  %0 = qtile.load %g[%i, %i] from 32 width 64 : !qtile.global<?x64xf16, align 16> -> !qtile.fragment<64x16>
  return
}

// -----

func.func @fetches_a_byte(%i: i32, %g: !qtile.global<?x64xi8, align 16>) {
  // expected-error @below {{needs floats of 16 or 32 bits}}
  %0 = qtile.fetch %g[%i, %i] : !qtile.global<?x64xi8, align 16> -> f32
  return
}

// -----

func.func @sum_and_max(%v: !qtile.run) {
  // expected-error @below {{can take a sum or a max, but not both}}
  %0 = qtile.run.reduce sum max %v over 8
  return
}

// -----

func.func @gets_a_half(%i: i32, %tile: !qtile.shared<1x16xbf16>) {
  // expected-error @below {{needs one plain row of f32}}
  %0 = qtile.get %tile[%i] : !qtile.shared<1x16xbf16>
  return
}

// -----

func.func @sets_two_rows(%i: i32, %value: f32, %tile: !qtile.shared<2x16xf32>) {
  // expected-error @below {{needs one plain row of f32}}
  qtile.set %value to %tile[%i] : !qtile.shared<2x16xf32>
  return
}
