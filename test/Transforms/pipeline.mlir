// RUN: qgemm-opt %s --qgemm-pipeline | FileCheck %s

!matrix = !qtile.global<?x512xf8E4M3FN, align 16>
!floats = !qtile.global<4x?xf32, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!scales = !qtile.shared<1x64xf32>
!sum = !qtile.fragment<64x64>
!rows = !qtile.fragment<64x1>

// CHECK-LABEL: func @loads_go_through_a_ring
// CHECK:       %[[RING:.+]] = qtile.ring.create readers 8 blocks 1 : <3>
// CHECK:       qtile.alloc : <3x64x128xf8E4M3FN
// CHECK:       scf.for {{.*}} iter_args(%[[CURSOR:[a-z0-9]+]] =
// CHECK:         qtile.ring.fill %[[RING]][%[[CURSOR]]]
// CHECK-NEXT:      qtile.copy
// CHECK:         qtile.ring.wait %[[RING]][%[[CURSOR]]]
// CHECK-NEXT:    qtile.mma
// CHECK-NEXT:    qtile.ring.release %[[RING]][%[[CURSOR]]]
// CHECK-NEXT:    %[[NEXT:.+]] = qtile.ring.advance
// CHECK-NEXT:    scf.yield %[[NEXT]]
func.func @loads_go_through_a_ring(%i: i32, %g: !matrix)
    attributes {qgemm.schedule = #qgemm.schedule<stages = 3>, qthread.launch = #qthread.launch<
      threads = 256, shared_bytes = 0, cluster_size = 1, occupancy = 1,
      work_rows = 64, work_columns = 64, persistent = true>} {
  %t = qtile.alloc : !codes
  scf.for %k = %i to %i step %i : i32 {
    qtile.copy %g[%i, %i] to %t align 16 : !matrix, !codes
    %0 = qtile.mma %t[%i], %t k 0 to 128 : !codes, !codes -> !sum
  }
  return
}

// Threads read these scales, and TMA will overwrite them.
// CHECK-LABEL: func @proxy_fence_precedes_the_release
// CHECK:       qtile.spread
// CHECK:       qthread.fence async_proxy
// CHECK-NEXT:  qtile.ring.release
func.func @proxy_fence_precedes_the_release(%i: i32, %g: !matrix, %f: !floats)
    attributes {qgemm.schedule = #qgemm.schedule<stages = 3>, qthread.launch = #qthread.launch<
      threads = 256, shared_bytes = 0, cluster_size = 1, occupancy = 1,
      work_rows = 64, work_columns = 64, persistent = true>} {
  %t = qtile.alloc : !codes
  %s = qtile.alloc : !scales
  scf.for %k = %i to %i step %i : i32 {
    qtile.copy %g[%i, %i] to %t align 16 : !matrix, !codes
    qtile.copy %f[%k, %i] to %s align 16 : !floats, !scales
    %1 = qtile.spread %s[0, %i] step 1 : !scales -> !rows
    %0 = qtile.mma %t[%i], %t k 0 to 128 : !codes, !codes -> !sum
  }
  return
}

// CHECK-LABEL: func @gathered_scales_need_no_fence
// CHECK-NOT:   qthread.fence
// CHECK:       qtile.ring.release
func.func @gathered_scales_need_no_fence(%i: i32, %g: !matrix, %f: !floats)
    attributes {qgemm.schedule = #qgemm.schedule<stages = 3>, qthread.launch = #qthread.launch<
      threads = 256, shared_bytes = 0, cluster_size = 1, occupancy = 1,
      work_rows = 64, work_columns = 64, persistent = true>} {
  %t = qtile.alloc : !codes
  %s = qtile.alloc : !scales
  scf.for %k = %i to %i step %i : i32 {
    qtile.copy %g[%i, %i] to %t align 16 : !matrix, !codes
    qtile.gather %f[%i, %k] to %s per <1 x 128, column_major> step [1, 128] : !floats, !scales
    %1 = qtile.spread %s[0, %i] step 1 : !scales -> !rows
    %0 = qtile.mma %t[%i], %t k 0 to 128 : !codes, !codes -> !sum
  }
  return
}

// CHECK-LABEL: func @a_shared_ring_is_drained
// CHECK:       %[[RING:.+]] = qtile.ring.create readers 8 blocks 2
// CHECK:       %[[LAST:.+]] = scf.for
// CHECK:       qtile.ring.drain %[[RING]][%[[LAST]]]
func.func @a_shared_ring_is_drained(%i: i32, %g: !matrix)
    attributes {qgemm.schedule = #qgemm.schedule<stages = 3>, qthread.launch = #qthread.launch<
      threads = 256, shared_bytes = 0, cluster_size = 2, occupancy = 1,
      work_rows = 64, work_columns = 64, persistent = true>} {
  %t = qtile.alloc : !codes
  scf.for %k = %i to %i step %i : i32 {
    qtile.copy %g[%i, %i] to %t align 16 multicast : !matrix, !codes
    %0 = qtile.mma %t[%i], %t k 0 to 128 : !codes, !codes -> !sum
  }
  return
}
