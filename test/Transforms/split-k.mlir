// RUN: qgemm-opt %s --qgemm-split-k | FileCheck %s

!halves = !qtile.global<?x256xbf16, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>
!rows = !qtile.fragment<64x1>

// Only the owner adds the bias and stores, after the other two blocks' sums.
// CHECK-LABEL: func @owner_finishes_the_rows
// CHECK-SAME:  cluster_size = 3, {{.*}} persistent = false
// CHECK:       qthread.read cluster_rank
// CHECK:       %[[OWN:.+]] = scf.for %{{.+}} = %{{[0-9]+}} to %{{[0-9]+}} step
// CHECK:       scf.if
// CHECK-NEXT:    qtile.mailbox.wait {{.*}} for 8192
// CHECK:         %[[FIRST:.+]] = qtile.receive
// CHECK:         %[[TWO:.+]] = qtile.add %[[OWN]], %[[FIRST]]
// CHECK:         %[[SECOND:.+]] = qtile.receive
// CHECK:         %[[ALL:.+]] = qtile.add %[[TWO]], %[[SECOND]]
// CHECK:         %[[BIASED:.+]] = qtile.add %[[ALL]], %arg3
// CHECK:         qtile.store %[[BIASED]]
// CHECK:       else
// CHECK:         qtile.send %[[OWN]]
// CHECK-NOT:   qtile.store
func.func @owner_finishes_the_rows(%i: i32, %t: !codes, %out: !halves, %bias: !rows)
    attributes {qgemm.schedule = #qgemm.schedule<split_k = 3>, qthread.launch = #qthread.launch<
      threads = 128, shared_bytes = 0, cluster_size = 1, occupancy = 1,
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

// The last block to arrive adds both shares in the order of K, its own included.
// CHECK-LABEL: func @without_clusters_sums_meet_in_memory
// CHECK-SAME:  cluster_size = 1, {{.*}} persistent = false, splits = 2, scratch_bytes = 32768
// CHECK:       %[[OWN:.+]] = scf.for
// CHECK:       qtile.scratch.write %[[OWN]]
// CHECK-NEXT:  %[[LAST:.+]] = qtile.scratch.arrive %{{.+}} of 2
// CHECK-NEXT:  scf.if %[[LAST]]
// CHECK:         %[[FIRST:.+]] = qtile.scratch.read
// CHECK:         %[[SECOND:.+]] = qtile.scratch.read
// CHECK-NEXT:    %[[ALL:.+]] = qtile.add %[[FIRST]], %[[SECOND]]
// CHECK-NEXT:    qtile.store %[[ALL]]
func.func @without_clusters_sums_meet_in_memory(%i: i32, %t: !codes, %out: !halves)
    attributes {qgemm.arch = "sm_89", qgemm.schedule = #qgemm.schedule<split_k = 2>} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c8 = arith.constant 8 : i32
  scf.for %tile = %i to %c8 step %c1 : i32 {
    %zero = qtile.zero : !sum
    %0 = scf.for %k = %c0 to %c8 step %c1 iter_args(%sum = %zero) -> !sum : i32 {
      %1 = qtile.mma %t[%i], %t k 0 to 128 into %sum : !codes, !codes -> !sum
      scf.yield %1 : !sum
    }
    qtile.store %0 to %out[%tile, %c0] : !sum, !halves
  }
  return
}

// The owner adds its own chunk in its turn, and then +0.
// CHECK-LABEL: func @chunks_are_added_in_order
// CHECK:       %[[RANK:.+]] = qthread.read cluster_rank
// CHECK:       %[[BEGIN:.+]] = arith.muli %[[RANK]], %c3_i32
// CHECK:       %[[OWN:.+]] = scf.for %{{.+}} = %[[BEGIN]] to
// CHECK-NOT:   chunk_steps
// CHECK:       %[[FIRST:.+]] = qtile.receive
// CHECK:       %[[EARLY:.+]] = scf.if
// CHECK-NEXT:    qtile.add %[[FIRST]], %[[OWN]]
// CHECK:       %[[SECOND:.+]] = qtile.receive
// CHECK-NEXT:  %[[BOTH:.+]] = qtile.add %[[EARLY]], %[[SECOND]]
// CHECK:       %[[LATE:.+]] = scf.if
// CHECK-NEXT:    qtile.add %[[BOTH]], %[[OWN]]
// CHECK:       %[[ZERO:.+]] = qtile.splat 0.0
// CHECK-NEXT:  %[[ALL:.+]] = qtile.add %[[LATE]], %[[ZERO]]
// CHECK-NEXT:  qtile.store %[[ALL]]
func.func @chunks_are_added_in_order(%i: i32, %t: !codes, %out: !halves)
    attributes {qgemm.schedule = #qgemm.schedule<split_k = 3>} {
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
