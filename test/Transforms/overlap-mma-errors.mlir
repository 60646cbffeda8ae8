// RUN: qgemm-opt %s --qgemm-overlap-mma --split-input-file --verify-diagnostics

!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>
!rows = !qtile.fragment<64x1>

func.func @scaled(%i: i32, %t: !codes, %s: !rows) {
  // expected-error @below {{has scales, which only two-level accumulation can apply during the sum}}
  %0 = qtile.mma %t[%i], %t k 0 to 128 by(%s : !rows) : !codes, !codes -> !sum
  return
}

// -----

!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>

func.func @neither(%i: i32, %t: !codes) {
  // expected-error @below {{must all be promoted, or all add to sums that their loop carries}}
  %0 = qtile.mma %t[%i], %t k 0 to 128 : !codes, !codes -> !sum
  return
}
