// RUN: qgemm-opt %s --qgemm-stage-stores --split-input-file --verify-diagnostics

!halves = !qtile.global<?x256xbf16, align 16>
!sum = !qtile.fragment<64x64>

func.func @unlike(%i: i32, %v: !sum, %out: !halves)
    attributes {qgemm.schedule = #qgemm.schedule<store_buffers = 1>, qthread.launch = #qthread.launch<
      threads = 128, shared_bytes = 0, cluster_size = 1, occupancy = 1,
      work_rows = 64, work_columns = 64, persistent = true>} {
  qtile.store %v to %out[%i, %i] : !sum, !halves
  // expected-error @below {{must be like the first store, and beside it}}
  qtile.store transposed %v to %out[%i, %i] : !sum, !halves
  return
}
