// RUN: qgemm-opt %s --qgemm-merge-mma | FileCheck %s

!tall = !qtile.shared<128x64xf16, swizzle 128>
!wide = !qtile.shared<32x64xf16, swizzle 128>
!sum = !qtile.fragment<64x32>

// Each run of K is promoted before the next is multiplied.
// CHECK-LABEL: func @fragments_share_each_run
// CHECK-NEXT:  %[[FIRST:.+]]:2 = qtile.mma.sync(%arg0, %arg0) [%arg2, %arg3], %arg1 k 0 to 32
// CHECK-NEXT:  qtile.promote %[[FIRST]]
// CHECK-NEXT:  qtile.promote %[[FIRST]]
// CHECK-NEXT:  %[[SECOND:.+]]:2 = qtile.mma.sync(%arg0, %arg0) [%arg2, %arg3], %arg1 k 32 to 64
// CHECK-NEXT:  qtile.promote %[[SECOND]]
// CHECK-NEXT:  qtile.promote %[[SECOND]]
func.func @fragments_share_each_run(%a: !tall, %b: !wide, %top: i32, %low: i32, %total: !sum)
    -> (!sum, !sum) attributes {qgemm.arch = "sm_80"} {
  %0 = qtile.mma %a[%top], %b k 0 to 32 : !tall, !wide -> !sum
  %1 = qtile.promote %0 into %total : !sum
  %2 = qtile.mma %a[%top], %b k 32 to 64 : !tall, !wide -> !sum
  %3 = qtile.promote %2 into %1 : !sum
  %4 = qtile.mma %a[%low], %b k 0 to 32 : !tall, !wide -> !sum
  %5 = qtile.promote %4 into %total : !sum
  %6 = qtile.mma %a[%low], %b k 32 to 64 : !tall, !wide -> !sum
  %7 = qtile.promote %6 into %5 : !sum
  return %3, %7 : !sum, !sum
}

// CHECK-LABEL: func @a_chain_stays_apart
// CHECK-NEXT:  %[[FIRST:.+]] = qtile.mma.sync(%arg0) [%arg2]
// CHECK-NEXT:  qtile.mma.sync(%arg0) [%arg2], {{.*}} into(%[[FIRST]] :
func.func @a_chain_stays_apart(%a: !tall, %b: !wide, %top: i32, %total: !sum) -> !sum
    attributes {qgemm.schedule = #qgemm.schedule<wgmma = false>} {
  %0 = qtile.mma %a[%top], %b k 0 to 64 into %total : !tall, !wide -> !sum
  %1 = qtile.mma %a[%top], %b k 0 to 64 into %0 : !tall, !wide -> !sum
  return %1 : !sum
}

// CHECK-LABEL: func @wgmma_is_left_alone
// CHECK-NEXT:  qtile.mma %arg0
func.func @wgmma_is_left_alone(%a: !tall, %b: !wide, %top: i32) -> !sum {
  %0 = qtile.mma %a[%top], %b k 0 to 64 : !tall, !wide -> !sum
  return %0 : !sum
}
