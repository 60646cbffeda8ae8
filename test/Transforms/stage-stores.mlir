// RUN: qgemm-opt %s --qgemm-stage-stores | FileCheck %s

!halves = !qtile.global<?x256xbf16, align 16>
!sum = !qtile.fragment<64x64>

// The third store shares the first one's buffer, and directly precedes the next
// tile's first. That one therefore leaves no copy pending.
// CHECK-LABEL: func @a_buffer_is_free_before_it_is_reused
// CHECK:       qtile.alloc : <8x16x64xbf16, swizzle 128>
// CHECK:       qtile.staged_store {{.*}} pending 0
// CHECK:       qtile.staged_store {{.*}} pending 2
// CHECK:       qtile.staged_store {{.*}} pending 1
func.func @a_buffer_is_free_before_it_is_reused(%i: i32, %v: !sum, %out: !halves)
    attributes {qgemm.schedule = #qgemm.schedule<store_buffers = 2>, qthread.launch = #qthread.launch<
      threads = 128, shared_bytes = 0, cluster_size = 1, occupancy = 1,
      work_rows = 64, work_columns = 64, persistent = true>} {
  qtile.store %v to %out[%i, %i] : !sum, !halves
  qtile.store %v to %out[%i, %i] : !sum, !halves
  qtile.store %v to %out[%i, %i] : !sum, !halves
  return
}

// The one buffer holds the tile, so the warpgroup stores it at once.
// CHECK-LABEL: func @the_kernel_outlives_its_copies
// CHECK:       qthread.tma.wait 0
// CHECK-NEXT:  qthread.sync warpgroup
// CHECK:       qtile.deposit transposed
// CHECK-NEXT:  qthread.fence async_proxy
// CHECK-NEXT:  qthread.sync warpgroup
// CHECK-NEXT:  qtile.write_back
// CHECK-NEXT:  qthread.tma.commit
// CHECK-NEXT:  qthread.tma.wait 0
// CHECK-NEXT:  return
func.func @the_kernel_outlives_its_copies(%i: i32, %v: !sum, %out: !halves)
    attributes {qgemm.schedule = #qgemm.schedule<store_buffers = 1>, qthread.launch = #qthread.launch<
      threads = 128, shared_bytes = 0, cluster_size = 1, occupancy = 1,
      work_rows = 64, work_columns = 64, persistent = true>} {
  qtile.store transposed %v to %out[%i, %i] : !sum, !halves
  return
}

// CHECK-LABEL: func @no_buffers_store_directly
// CHECK-NEXT:  qtile.store
func.func @no_buffers_store_directly(%i: i32, %v: !sum, %out: !halves)
    attributes {qgemm.schedule = #qgemm.schedule<store_buffers = 0>, qthread.launch = #qthread.launch<
      threads = 128, shared_bytes = 0, cluster_size = 1, occupancy = 1,
      work_rows = 64, work_columns = 64, persistent = true>} {
  qtile.store %v to %out[%i, %i] : !sum, !halves
  return
}
