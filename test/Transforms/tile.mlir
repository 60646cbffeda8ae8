// RUN: qgemm-opt %s --qgemm-tile | FileCheck %s

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

// CHECK-LABEL: func @loops_over_tiles_then_k
// CHECK-SAME:  (%{{.+}}: i32, %[[A:.+]]: !qtile.global<?x512xf8E4M3FN, align 16>, %[[B:.+]]: !qtile.global<256x512{{[^>]*}}>, %[[OUT:.+]]: !qtile.global<?x256xbf16
// CHECK:       qthread.grid.wait
// CHECK:       scf.for
// CHECK:         %[[SUM:.+]] = scf.for {{.*}} to %c4_i32
// CHECK:           qtile.copy %[[A]][{{.*}}] to %[[TILE_A:[0-9]+]]
// CHECK:           qtile.copy %[[B]][{{.*}}] to %[[TILE_B:[0-9]+]]
// CHECK:           qtile.mma %[[TILE_A]][%{{.+}}], %[[TILE_B]] k 0 to 128 into
// CHECK:         qtile.store %[[SUM]] to %[[OUT]]
func.func @loops_over_tiles_then_k(%a: !a, %b: !b) -> !out {
  %0 = qgemm.matmul %a, %b schedule <tile = [64, 32, 128]> : !a, !b -> !out
  return %0 : !out
}

// CHECK-LABEL: func @swap_transposes_the_store
// CHECK:       qtile.mma {{.*}} -> <64x8>
// CHECK:       qtile.store transposed
func.func @swap_transposes_the_store(%a: !a, %b: !b) -> !out {
  %0 = qgemm.matmul %a, %b schedule <tile = [8, 64, 128], swap = true>
         : !a, !b -> !out
  return %0 : !out
}

// So few scales are gathered once, for all of K.
// CHECK-LABEL: func @k_is_cut_where_a_scale_changes
// CHECK:       qtile.gather {{.*}} <8x32xf32>
// CHECK:       scf.for
// CHECK:       %[[FIRST:.+]] = qtile.spread %{{.+}}[0 + %{{.+}}]
// CHECK:       qtile.mma {{.*}} k 0 to 64 into %{{.+}} by(%[[FIRST]] :
// CHECK:       %[[SECOND:.+]] = qtile.spread %{{.+}}[1 + %{{.+}}]
// CHECK:       qtile.mma {{.*}} k 64 to 128 into %{{.+}} by(%[[SECOND]] :
func.func @k_is_cut_where_a_scale_changes(%a: !a, %b: !b, %s: tensor<256x8xf32>) -> !out {
  %w = qgemm.dequantize %b : !b scale %s : tensor<256x8xf32> per <1 x 64>
  %0 = qgemm.matmul %a, %w schedule <tile = [64, 32, 128]>
         : !a, tensor<256x512xf32> -> !out
  return %0 : !out
}

// A shard takes one more step, and so keeps its products whole.
// CHECK-LABEL: func @tiles_follow_a_shards_blocks
// CHECK:       scf.for {{.*}} to %c5_i32
// CHECK:       qtile.mma {{.*}} k 0 to 128
func.func @tiles_follow_a_shards_blocks(%a: !a, %b: !b, %s: tensor<256x5xf32>) -> !out {
  %w = qgemm.dequantize %b : !b scale %s : tensor<256x5xf32> per <1 x 128, origin = [0, 32]>
  %0 = qgemm.matmul %a, %w schedule <tile = [64, 32, 128]>
         : !a, tensor<256x512xf32> -> !out
  return %0 : !out
}

// CHECK-LABEL: func @multicast_pairs_blocks
// CHECK-SAME:  cluster_size = 2, {{.*}} work_rows = 128, work_columns = 32
// CHECK:       qtile.copy %arg1{{.*}} align 16 partial :
// CHECK:       qtile.copy %arg2{{.*}} align 16 multicast :
func.func @multicast_pairs_blocks(%a: !a, %b: !b) -> !out {
  %0 = qgemm.matmul %a, %b schedule <tile = [64, 32, 128], multicast = b>
         : !a, !b -> !out
  return %0 : !out
}
