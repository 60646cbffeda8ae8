// RUN: qgemm-opt %s --qgemm-place-scales | FileCheck %s

!floats = !qtile.global<4x?xf32, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!scales = !qtile.shared<1x64xf32>
!sum = !qtile.fragment<64x64>
!rows = !qtile.fragment<64x1>

// CHECK-LABEL: func @constant_scale_leaves_the_loop
// CHECK:       qtile.copy
// CHECK:       %[[SUM:.+]] = scf.for
// CHECK-NEXT:    qtile.mma {{.*}} into %{{[a-z0-9]+}} :
// CHECK:       %[[SCALE:.+]] = qtile.spread
// CHECK:       %[[SCALED:.+]] = qtile.scale %[[SUM]] by(%[[SCALE]] :
// CHECK:       return %[[SCALED]]
func.func @constant_scale_leaves_the_loop(%i: i32, %g: !floats, %t: !codes, %s: !scales, %start: !sum) -> !sum {
  %zero = qtile.zero : !sum
  %0 = scf.for %k = %i to %i step %i iter_args(%sum = %zero) -> !sum : i32 {
    qtile.copy %g[%i, %i] to %s align 16 : !floats, !scales
    %scale = qtile.spread %s[0, %i] step 1 : !scales -> !rows
    %1 = qtile.mma %t[%i], %t k 0 to 128 into %sum by(%scale : !rows) : !codes, !codes -> !sum
    scf.yield %1 : !sum
  }
  return %0 : !sum
}

// CHECK-LABEL: func @changing_scale_stays
// CHECK:       scf.for
// CHECK:         qtile.mma {{.*}} by(
// CHECK-NOT:   qtile.scale
func.func @changing_scale_stays(%i: i32, %g: !floats, %t: !codes, %s: !scales, %start: !sum) -> !sum {
  %zero = qtile.zero : !sum
  %0 = scf.for %k = %i to %i step %i iter_args(%sum = %zero) -> !sum : i32 {
    qtile.copy %g[%k, %i] to %s align 16 : !floats, !scales
    %scale = qtile.spread %s[0, %i] step 1 : !scales -> !rows
    %1 = qtile.mma %t[%i], %t k 0 to 128 into %sum by(%scale : !rows) : !codes, !codes -> !sum
    scf.yield %1 : !sum
  }
  return %0 : !sum
}

// Scaling afterwards would scale the starting value too.
// CHECK-LABEL: func @sum_from_nonzero_stays
// CHECK:       scf.for
// CHECK:         qtile.mma {{.*}} by(
// CHECK-NOT:   qtile.scale
func.func @sum_from_nonzero_stays(%i: i32, %g: !floats, %t: !codes, %s: !scales, %start: !sum) -> !sum {
  %zero = qtile.zero : !sum
  %0 = scf.for %k = %i to %i step %i iter_args(%sum = %start) -> !sum : i32 {
    qtile.copy %g[%i, %i] to %s align 16 : !floats, !scales
    %scale = qtile.spread %s[0, %i] step 1 : !scales -> !rows
    %1 = qtile.mma %t[%i], %t k 0 to 128 into %sum by(%scale : !rows) : !codes, !codes -> !sum
    scf.yield %1 : !sum
  }
  return %0 : !sum
}
