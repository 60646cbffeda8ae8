// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

func.func @other_columns(%y: tensor<?x32xbf16>) {
  // expected-error @below {{cannot repeat 'tensor<?x32xbf16>' over 'tensor<?x64xbf16>'}}
  %0 = qgemm.map %y : tensor<?x32xbf16> -> tensor<?x64xbf16> {
  ^bb0(%x: f32):
    qgemm.yield %x
  }
  return
}

// -----

func.func @other_rows(%y: tensor<8x64xbf16>) {
  // expected-error @below {{cannot repeat 'tensor<8x64xbf16>'}}
  %0 = qgemm.map %y : tensor<8x64xbf16> -> tensor<?x64xbf16> {
  ^bb0(%x: f32):
    qgemm.yield %x
  }
  return
}

// -----

func.func @rows_outside_the_stack(%y: tensor<?x64xbf16>) {
  // expected-error @below {{cannot repeat 'tensor<?x64xbf16>' over 'tensor<4x?x64xbf16>'}}
  %0 = qgemm.map %y : tensor<?x64xbf16> -> tensor<4x?x64xbf16> {
  ^bb0(%x: f32):
    qgemm.yield %x
  }
  return
}

// -----

func.func @four_sides(%y: tensor<f32>) {
  // expected-error @below {{has more than three sides}}
  %0 = qgemm.map %y : tensor<f32> -> tensor<2x2x2x2xf32> {
  ^bb0(%x: f32):
    qgemm.yield %x
  }
  return
}

// -----

func.func @spare_argument(%y: tensor<?x64xbf16>) {
  // expected-error @below {{needs inputs, and an f32 argument for each}}
  %0 = qgemm.map %y : tensor<?x64xbf16> -> tensor<?x64xbf16> {
  ^bb0(%x: f32, %spare: f32):
    qgemm.yield %x
  }
  return
}

// -----

func.func @narrow_argument(%y: tensor<?x64xbf16>) {
  // expected-error @below {{needs inputs, and an f32 argument for each}}
  %0 = qgemm.map %y : tensor<?x64xbf16> -> tensor<?x64xbf16> {
  ^bb0(%x: bf16):
    %one = arith.constant 1.0 : f32
    qgemm.yield %one
  }
  return
}

// -----

func.func @unknown_op(%y: tensor<?x64xbf16>) {
  %0 = qgemm.map %y : tensor<?x64xbf16> -> tensor<?x64xbf16> {
  ^bb0(%x: f32):
    // expected-error @below {{'math.sin' op cannot be fused: a map has no such op}}
    %sine = math.sin %x : f32
    qgemm.yield %sine
  }
  return
}

// -----

func.func @double(%y: tensor<?x64xbf16>) {
  %0 = qgemm.map %y : tensor<?x64xbf16> -> tensor<?x64xbf16> {
  ^bb0(%x: f32):
    // expected-error @below {{makes 'f64', but a map computes in f32}}
    %one = arith.constant 1.0 : f64
    qgemm.yield %x
  }
  return
}

// -----

func.func @round_to_a_byte(%x: f32) {
  // expected-error @below {{attribute 'narrow' failed to satisfy constraint}}
  %0 = qgemm.round %x to f8E4M3FN
  return
}

// -----

func.func @odd_row(%y: tensor<?x63xbf16>) {
  // expected-error @below {{needs two halves, but a row has 63 values}}
  %0:2 = qgemm.split %y : tensor<?x63xbf16> -> tensor<?x31xbf16>
  return
}

// -----

func.func @split_converts(%y: tensor<?x64xbf16>) {
  // expected-error @below {{returns 'tensor<?x32xf32>', but needs 'tensor<?x32xbf16>'}}
  %0:2 = qgemm.split %y interleaved : tensor<?x64xbf16> -> tensor<?x32xf32>
  return
}

// -----

func.func @reduce_keeps_columns(%y: tensor<?x64xbf16>) {
  // expected-error @below {{returns 'tensor<?x3xf32>', whose columns must divide the input's 64}}
  %0 = qgemm.reduce add %y : tensor<?x64xbf16> -> tensor<?x3xf32>
  return
}

// -----

func.func @reduce_changes_rows(%y: tensor<?x64xbf16>) {
  // expected-error @below {{returns 'tensor<4x2xf32>', but needs 'tensor<?x2xf32>'}}
  %0 = qgemm.reduce add %y : tensor<?x64xbf16> -> tensor<4x2xf32>
  return
}

// -----

func.func @too_few_counts(%y: tensor<4x?x64xbf16>, %live: tensor<3xi32>) {
  // expected-error @below {{has 3 live_rows, but 4 experts}}
  %0 = qgemm.reduce max %y live_rows %live : tensor<3xi32> : tensor<4x?x64xbf16> -> tensor<4x?x1xf32>
  return
}
