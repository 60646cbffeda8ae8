// RUN: qgemm-opt %s --qgemm-pipeline --split-input-file --verify-diagnostics

!matrix = !qtile.global<?x512xf8E4M3FN, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>

func.func @not_allocated(%i: i32, %g: !matrix, %t: !codes) {
  // expected-error @below {{must write an allocation to be pipelined}}
  qtile.copy %g[%i, %i] to %t align 16 : !matrix, !codes
  %0 = qtile.mma %t[%i], %t k 0 to 128 : !codes, !codes -> !sum
  return
}

// -----

!matrix = !qtile.global<?x512xf8E4M3FN, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>

func.func @read_before_load(%i: i32, %g: !matrix) {
  %t = qtile.alloc : !codes
  // expected-error @below {{must only read a pipelined tile, after the loads of its block}}
  %0 = qtile.mma %t[%i], %t k 0 to 128 : !codes, !codes -> !sum
  qtile.copy %g[%i, %i] to %t align 16 : !matrix, !codes
  return
}

// -----

!matrix = !qtile.global<?x512xf8E4M3FN, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>

func.func @never_read(%i: i32, %g: !matrix) {
  %t = qtile.alloc : !codes
  // expected-error @below {{loads a tile that nothing reads}}
  qtile.copy %g[%i, %i] to %t align 16 : !matrix, !codes
  return
}

// -----

!matrix = !qtile.global<?x512xf8E4M3FN, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>

func.func @conditional(%i: i32, %g: !matrix, %c: i1) {
  %t = qtile.alloc : !codes
  scf.if %c {
    // expected-error @below {{must be inside nothing but loops to be pipelined}}
    qtile.copy %g[%i, %i] to %t align 16 : !matrix, !codes
    %0 = qtile.mma %t[%i], %t k 0 to 128 : !codes, !codes -> !sum
  }
  return
}
