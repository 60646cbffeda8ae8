// RUN: qgemm-opt %s --qgemm-two-level-accumulation | FileCheck %s

!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>
!rows = !qtile.fragment<64x1>

// CHECK-LABEL: func @each_interval_starts_from_zero
// CHECK-NEXT:  %[[FIRST:.+]] = qtile.mma {{.*}} k 0 to 64 :
// CHECK-NEXT:  %[[HALF:.+]] = qtile.promote %[[FIRST]] into %arg2 by(%arg3 :
// CHECK-NEXT:  %[[SECOND:.+]] = qtile.mma {{.*}} k 64 to 96 :
// CHECK-NEXT:  %[[TOTAL:.+]] = qtile.promote %[[SECOND]] into %[[HALF]] by(%arg3 :
// CHECK-NEXT:  return %[[TOTAL]]
func.func @each_interval_starts_from_zero(%i: i32, %t: !codes, %total: !sum, %s: !rows) -> !sum
    attributes {qgemm.schedule = #qgemm.schedule<promote = 64>} {
  %0 = qtile.mma %t[%i], %t k 0 to 96 into %total by(%s : !rows) : !codes, !codes -> !sum
  return %0 : !sum
}

// CHECK-LABEL: func @unscaled_sum_is_promoted_too
// CHECK:       qtile.promote %{{.+}} into %arg2 :
func.func @unscaled_sum_is_promoted_too(%i: i32, %t: !codes, %total: !sum, %s: !rows) -> !sum
    attributes {qgemm.schedule = #qgemm.schedule<promote = 128>} {
  %0 = qtile.mma %t[%i], %t k 0 to 128 into %total : !codes, !codes -> !sum
  return %0 : !sum
}

// CHECK-LABEL: func @fast_mode_is_left_alone
// CHECK-NEXT:  qtile.mma {{.*}} into %arg2
// CHECK-NEXT:  return
func.func @fast_mode_is_left_alone(%i: i32, %t: !codes, %total: !sum, %s: !rows) -> !sum
    attributes {qgemm.schedule = #qgemm.schedule<promote = 0>} {
  %0 = qtile.mma %t[%i], %t k 0 to 128 into %total : !codes, !codes -> !sum
  return %0 : !sum
}
