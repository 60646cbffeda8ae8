// RUN: qgemm-opt %s --qgemm-select-schedule --qgemm-tile --qgemm-pipeline --qgemm-warp-specialize \
// RUN:   | qgemm-opt | FileCheck %s

// The tensor cores read what threads wrote. TMA takes one warp for the weights,
// and the other three gather A.
// CHECK:      qtile.ring.wait
// CHECK-NEXT: qthread.fence async_proxy
// CHECK:      } else {
// CHECK:      arith.cmpi eq, %[[WARP:.+]], %c4_i32
// CHECK:      qtile.copy
// CHECK:      arith.cmpi uge, %[[WARP]], %c5_i32
// CHECK:      qthread.grid.wait
// CHECK:      qtile.copy %arg1{{.*}} tokens(%arg{{[0-9]+}}
// CHECK-NEXT: } {warps = 3 : i32}
func.func @gather(%x: tensor<?x128xbf16>, %w: tensor<4x64x128xbf16> {qgemm.constant},
                  %counts: tensor<4xi32>, %tokens: tensor<?x2xi32>) -> tensor<?x64xbf16> {
  %y = qgemm.matmul %x, %w live_rows %counts : tensor<4xi32> row_tokens %tokens : tensor<?x2xi32>
         schedule <tile = [64, 64, 64], warpgroups = 1, split_k = 1>
         : tensor<?x128xbf16>, tensor<4x64x128xbf16> -> tensor<?x64xbf16>
  return %y : tensor<?x64xbf16>
}
