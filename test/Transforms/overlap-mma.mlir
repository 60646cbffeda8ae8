// RUN: qgemm-opt %s --qgemm-overlap-mma | FileCheck %s

!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!scales = !qtile.shared<1x64xf32>
!sum = !qtile.fragment<64x64>
!rows = !qtile.fragment<64x1>
!ring = !qtile.ring<2>

// CHECK-LABEL: func @release_follows_the_last_wait
// CHECK:       %[[FIRST:.+]] = qtile.mma.issue
// CHECK-NEXT:  qthread.sync warp
// CHECK-NEXT:  qtile.spread
// CHECK-NEXT:  %[[SPENT:.+]] = qtile.mma.wait 0, %[[FIRST]]
// CHECK:       %[[LAST:.+]] = qtile.mma.issue {{.*}} into %[[SPENT]] overwrite
// CHECK-NEXT:  qthread.sync warp
// CHECK-NEXT:  qthread.fence async_proxy
// CHECK-NEXT:  qtile.mma.wait 0, %[[LAST]]
// CHECK-NEXT:  qtile.ring.release
// CHECK-NEXT:  qtile.promote
func.func @release_follows_the_last_wait(%i: i32, %t: !codes, %s: !scales, %r: !ring, %total: !sum,
    %another: !sum) -> !sum
    attributes {qgemm.schedule = #qgemm.schedule<partials = 1>} {
  %scale = qtile.spread %s[0, %i] step 1 : !scales -> !rows
  %0 = qtile.mma %t[%i], %t k 0 to 64 : !codes, !codes -> !sum
  %1 = qtile.promote %0 into %total by(%scale : !rows) : !sum
  %2 = qtile.mma %t[%i], %t k 64 to 128 : !codes, !codes -> !sum
  qthread.fence async_proxy
  qtile.ring.release %r[%i] : !ring
  %3 = qtile.promote %2 into %1 by(%scale : !rows) : !sum
  return %3 : !sum
}

// CHECK-LABEL: func @a_second_partial_hides_a_promotion
// CHECK-NEXT:  qtile.spread
// CHECK-NEXT:  %[[FIRST:.+]] = qtile.mma.issue
// CHECK:       %[[SECOND:.+]] = qtile.mma.issue
// CHECK:       %[[DONE:.+]] = qtile.mma.wait 1, %[[FIRST]]
// CHECK:       qtile.promote %[[DONE]]
// CHECK:       qtile.mma.wait 0, %[[SECOND]]
func.func @a_second_partial_hides_a_promotion(%i: i32, %t: !codes, %s: !scales, %r: !ring, %total: !sum) -> !sum
    attributes {qgemm.schedule = #qgemm.schedule<partials = 2>} {
  %scale = qtile.spread %s[0, %i] step 1 : !scales -> !rows
  %0 = qtile.mma %t[%i], %t k 0 to 64 : !codes, !codes -> !sum
  %1 = qtile.promote %0 into %total by(%scale : !rows) : !sum
  %2 = qtile.mma %t[%i], %t k 64 to 128 : !codes, !codes -> !sum
  qthread.fence async_proxy
  qtile.ring.release %r[%i] : !ring
  %3 = qtile.promote %2 into %1 by(%scale : !rows) : !sum
  return %3 : !sum
}

// CHECK-LABEL: func @a_running_sum_releases_one_trip_late
// CHECK:       %[[LOOP:.+]]:2 = scf.for %[[K:[a-z0-9]+]] = {{.*}}, %[[PREVIOUS:[a-z0-9]+]] = %c0
// CHECK-NEXT:    %[[SUM:.+]] = qtile.mma.issue
// CHECK-NEXT:    qtile.mma.wait 1
// CHECK:         qtile.ring.release %arg2[%[[PREVIOUS]]]
// CHECK:         scf.yield %[[SUM]], %[[K]]
// CHECK:       %[[DONE:.+]] = qtile.mma.wait 0, %[[LOOP]]#0
// CHECK:       qtile.ring.release %arg2[%[[LOOP]]#1]
// CHECK:       return %[[DONE]]
func.func @a_running_sum_releases_one_trip_late(%i: i32, %t: !codes, %r: !ring, %start: !sum) -> !sum {
  %0 = scf.for %k = %i to %i step %i iter_args(%sum = %start) -> !sum : i32 {
    %1 = qtile.mma %t[%i], %t k 0 to 128 into %sum : !codes, !codes -> !sum
    qtile.ring.release %r[%k] : !ring
    scf.yield %1 : !sum
  }
  return %0 : !sum
}

// CHECK-LABEL: func @a_fence_after_the_promotion_still_precedes_the_release
// CHECK:       qthread.fence async_proxy
// CHECK-NEXT:  qtile.mma.wait
// CHECK-NEXT:  qtile.ring.release
func.func @a_fence_after_the_promotion_still_precedes_the_release(%i: i32, %t: !codes, %r: !ring, %total: !sum) -> !sum {
  %0 = qtile.mma %t[%i], %t k 0 to 128 : !codes, !codes -> !sum
  %1 = qtile.promote %0 into %total : !sum
  qthread.fence async_proxy
  qtile.ring.release %r[%i] : !ring
  return %1 : !sum
}

// CHECK-LABEL: func @gathered_scales_need_no_fence
// CHECK:       qtile.decode
// CHECK-NEXT:  qtile.mma.issue
// CHECK-NEXT:  qthread.fence async_proxy
// CHECK-NEXT:  qtile.spread
// CHECK-NEXT:  qtile.mma.wait
// CHECK-NEXT:  qtile.ring.release
func.func @gathered_scales_need_no_fence(%i: i32, %w: !qtile.shared<4x128xi64>, %t: !codes, %s: !scales,
    %g: !qtile.global<8x?xf32, align 4>, %r: !ring, %total: !sum) -> !sum {
  qtile.gather %g[%i, %i] to %s per <1 x 128, column_major> step [1, 128] : !qtile.global<8x?xf32, align 4>, !scales
  %scale = qtile.spread %s[0, %i] step 1 : !scales -> !rows
  %codes = qtile.decode %w[%i] k 0 as si4 shrink 9 : !qtile.shared<4x128xi64> -> !qtile.operand<64x64xf8E4M3FN>
  %0 = qtile.mma %codes, %t k 0 to 64 : !qtile.operand<64x64xf8E4M3FN>, !codes -> !sum
  %1 = qtile.promote %0 into %total by(%scale : !rows) : !sum
  qthread.fence async_proxy
  qtile.ring.release %r[%i] : !ring
  return %1 : !sum
}
