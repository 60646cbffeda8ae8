// RUN: qgemm-opt %s --qgemm-fuse | qgemm-opt | FileCheck %s --check-prefix=FUSE
// RUN: qgemm-opt %s --qgemm-fuse=bare-gemms | FileCheck %s --check-prefix=BARE
// RUN: qgemm-opt %s --qgemm-fuse --qgemm-select-schedule --qgemm-drop-callers --qgemm-tile --cse \
// RUN:   | qgemm-opt -o %t
// RUN: FileCheck %s < %t
// RUN: qgemm-opt %t --qgemm-split-k --canonicalize | qgemm-opt | FileCheck %s --check-prefix=TEAMS

!x = tensor<?x512xbf16>
!w = tensor<512x512xbf16>
!squares = tensor<?x512xf32>
!blocks = tensor<?x8xf32>
!rows = tensor<?x1xf32>

// FUSE-LABEL: func @no_norm_kernel(
// FUSE-NEXT:  %[[FIRST:.+]]:3 = call @no_norm_kernel_0
// FUSE-NEXT:  %[[SECOND:.+]] = call @no_norm_kernel_1
// FUSE-NEXT:  return %[[SECOND]], %[[FIRST]]#0

// A row kernel does the same, the other columns of the sums included.
// BARE-LABEL: func @no_norm_kernel_3(
// BARE-NEXT:  qgemm.reduce add
// BARE-NEXT:  qgemm.map

// The gain is loaded before the sum, and all that follows from %h is made of runs.
// CHECK-LABEL: func @no_norm_kernel_0
// CHECK:       %[[GAIN:.+]] = qtile.run.load
// CHECK:       qtile.load
// CHECK:       qtile.mma
// CHECK-NOT:   qtile.store
// CHECK:       qtile.deposit
// CHECK:       %[[H:.+]] = qtile.run.read
// CHECK:       qtile.run.store %[[H]]
// CHECK:       %[[SCALED:.+]] = qtile.map %[[H]], %[[GAIN]]
// CHECK:       qtile.run.store %[[SCALED]]
// CHECK:       %[[SQUARES:.+]] = qtile.map %[[H]]
// CHECK:       %[[SUM:.+]] = qtile.run.reduce sum %[[SQUARES]] over 4
// CHECK:       qtile.put %[[SUM]]

// The block reduces its rows once, before the sum.
// CHECK-LABEL: func @no_norm_kernel_1
// CHECK:       %[[TILE:.+]] = qtile.alloc : <1x16xf32>
// CHECK:       qthread.sync_first 4
// CHECK:       %[[LOADED:.+]] = qtile.run.load
// CHECK-NEXT:  %[[CLIPPED:.+]] = qtile.run.clip %[[LOADED]] at %{{.+}} width 8
// CHECK-NEXT:  %[[TOTAL:.+]] = qtile.run.reduce sum %[[CLIPPED]] over 1
// CHECK:       qtile.set %[[TOTAL]] to %[[TILE]]
// CHECK:       qthread.sync_first 4
// CHECK:       qtile.mma
// CHECK:       %[[TOTALS:.+]] = qtile.spread %[[TILE]][0] step 1 {{.*}} -> <1x16>
// CHECK-NEXT:  qtile.map %{{.+}}, %[[TOTALS]]

// Rows are finished by the four warps of one team, which receive three sums each.
// TEAMS-LABEL: func @no_norm_kernel_0
// TEAMS:       qtile.alloc : <12x16x16xf32>
// TEAMS:       qtile.mailbox.wait
// TEAMS:       qthread.sync_first 4

// Both teams wait for the first one's totals, and both blocks still share the epilogue.
// TEAMS-LABEL: func @no_norm_kernel_1
// TEAMS:       qtile.alloc : <6x16x16xf32>
// TEAMS:       qthread.sync_first 8
// TEAMS:       %[[IS_FIRST:.+]] = arith.cmpi eq, %{{.+}}, %c0
// TEAMS-NEXT:  %[[WRITES:.+]] = arith.andi %[[IS_FIRST]]
// TEAMS-NEXT:  scf.if %[[WRITES]]
// TEAMS:       qtile.set
// TEAMS:       qthread.sync_first 8
func.func @no_norm_kernel(%x: !x, %w: !w, %r: !x, %gain: tensor<512xbf16>, %next: !w) -> (!x, !x) {
  %y = qgemm.matmul %x, %w schedule <tile = [16, 64, 64], split_k = 2, teams = 2> : !x, !w -> !x
  %h = arith.addf %y, %r : !x
  %scaled = qgemm.map %h, %gain : !x, tensor<512xbf16> -> !x {
  ^bb0(%value: f32, %factor: f32):
    %product = arith.mulf %value, %factor : f32
    qgemm.yield %product
  }
  %squares = qgemm.map %h : !x -> !squares {
  ^bb0(%value: f32):
    %square = arith.mulf %value, %value : f32
    qgemm.yield %square
  }
  %blocks = qgemm.reduce add %squares : !squares -> !blocks
  %z = qgemm.matmul %scaled, %next schedule <tile = [16, 64, 64], split_k = 2, teams = 2> : !x, !w -> !x
  %sums = qgemm.reduce add %blocks : !blocks -> !rows
  %normed = qgemm.map %z, %sums : !x, !rows -> !x {
  ^bb0(%value: f32, %sum: f32):
    %factor = math.rsqrt %sum : f32
    %product = arith.mulf %value, %factor : f32
    qgemm.yield %product
  }
  return %normed, %h : !x, !x
}

// FUSE-LABEL: func @long_blocks_take_a_row_kernel_1(
// FUSE-NEXT:  qgemm.reduce max
// CHECK-LABEL: func @long_blocks_take_a_row_kernel_1
// CHECK:       qtile.run.reduce max %{{.+}} over 16
func.func @long_blocks_take_a_row_kernel(%x: !x, %w: !w) -> tensor<?x2xf32> {
  %y = qgemm.matmul %x, %w : !x, !w -> !x
  %tops = qgemm.reduce max %y : !x -> tensor<?x2xf32>
  return %tops : tensor<?x2xf32>
}

// CHECK-LABEL: func @runs_read_the_blocks_totals
// CHECK:       qtile.set %{{.+}} to %[[TILE:[0-9]+]]
// CHECK:       qtile.deposit
// CHECK:       %[[TOP:.+]] = qtile.get %[[TILE]]
// CHECK:       qtile.map %{{.+}}, %[[TOP]] : !qtile.run, f32
func.func @runs_read_the_blocks_totals(%x: !x, %w: !w, %blocks: !blocks) -> tensor<?x256xbf16> {
  %y = qgemm.matmul %x, %w schedule <tile = [64, 64, 64]> : !x, !w -> !x
  %even, %odd = qgemm.split %y interleaved : !x -> tensor<?x256xbf16>
  %tops = qgemm.reduce max %blocks : !blocks -> !rows
  %0 = qgemm.map %even, %tops : tensor<?x256xbf16>, !rows -> tensor<?x256xbf16> {
  ^bb0(%value: f32, %top: f32):
    %less = arith.subf %value, %top : f32
    qgemm.yield %less
  }
  return %0 : tensor<?x256xbf16>
}
