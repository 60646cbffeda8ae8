// RUN: qgemm-opt %s --qgemm-plan-shared-memory --split-input-file --verify-diagnostics

// expected-error @below {{needs 131072 bytes of shared memory, but a block has 115712}}
func.func @two_blocks_share_an_sm()
    attributes {qthread.launch = #qthread.launch<
      threads = 128, shared_bytes = 0, cluster_size = 1, occupancy = 2,
      work_rows = 64, work_columns = 64, persistent = true>} {
  %0 = qtile.alloc : !qtile.shared<16x64x128xf8E4M3FN>
  return
}
