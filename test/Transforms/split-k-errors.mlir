// RUN: qgemm-opt %s --qgemm-split-k --split-input-file --verify-diagnostics

!halves = !qtile.global<?x256xbf16, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>
!rows = !qtile.fragment<64x1>

// expected-error @below {{sum 2 or more steps for each, to split K}}
func.func @too_few_steps(%i: i32, %t: !codes, %out: !halves, %bias: !rows)
    attributes {qgemm.schedule = #qgemm.schedule<split_k = 2>, qthread.launch = #qthread.launch<
      threads = 128, shared_bytes = 0, cluster_size = 1, occupancy = 1,
      work_rows = 64, work_columns = 64, persistent = true>} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c8 = arith.constant 8 : i32
  scf.for %tile = %i to %c8 step %c1 : i32 {
    %zero = qtile.zero : !sum
    %0 = scf.for %k = %c0 to %c1 step %c1 iter_args(%sum = %zero) -> !sum : i32 {
      %1 = qtile.mma %t[%i], %t k 0 to 128 into %sum : !codes, !codes -> !sum
      scf.yield %1 : !sum
    }
    %2 = qtile.add %0, %bias : !sum, !rows
    qtile.store %2 to %out[%tile, %c0] : !sum, !halves
  }
  return
}

// -----

!halves = !qtile.global<?x256xbf16, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>
!rows = !qtile.fragment<64x1>

// expected-error @below {{needs lone blocks}}
func.func @already_paired(%i: i32, %t: !codes, %out: !halves, %bias: !rows)
    attributes {qgemm.schedule = #qgemm.schedule<split_k = 2>, qthread.launch = #qthread.launch<
      threads = 128, shared_bytes = 0, cluster_size = 2, occupancy = 1,
      work_rows = 64, work_columns = 64, persistent = true>} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c8 = arith.constant 8 : i32
  scf.for %tile = %i to %c8 step %c1 : i32 {
    %zero = qtile.zero : !sum
    %0 = scf.for %k = %c0 to %c8 step %c1 iter_args(%sum = %zero) -> !sum : i32 {
      %1 = qtile.mma %t[%i], %t k 0 to 128 into %sum : !codes, !codes -> !sum
      scf.yield %1 : !sum
    }
    %2 = qtile.add %0, %bias : !sum, !rows
    qtile.store %2 to %out[%tile, %c0] : !sum, !halves
  }
  return
}

// -----

!halves = !qtile.global<?x256xbf16, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>

// expected-error @below {{a block or a team for each chunk}}
func.func @more_chunks_than_blocks(%i: i32, %t: !codes, %out: !halves)
    attributes {qgemm.schedule = #qgemm.schedule<split_k = 2>} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c8 = arith.constant 8 : i32
  scf.for %tile = %i to %c8 step %c1 : i32 {
    %zero = qtile.zero : !sum
    %0 = scf.for %k = %c0 to %c8 step %c1 iter_args(%sum = %zero) -> !sum : i32 {
      %1 = qtile.mma %t[%i], %t k 0 to 128 into %sum : !codes, !codes -> !sum
      scf.yield %1 : !sum
    } {qtile.chunk_steps = 3 : i32}
    qtile.store %0 to %out[%tile, %c0] : !sum, !halves
  }
  return
}
