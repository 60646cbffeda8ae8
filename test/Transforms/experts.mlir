// RUN: qgemm-opt %s --qgemm-tile | qgemm-opt | FileCheck %s
// RUN: qgemm-opt %s --qgemm-tile --qgemm-pipeline --qgemm-warp-specialize | FileCheck %s --check-prefix=WARPS
// RUN: qgemm-opt %s --qgemm-to-nvvm | FileCheck %s --check-prefix=NVVM

!b = tensor<40x256x128xbf16>

// CHECK-LABEL: func @masked
// CHECK:       qthread.grid.wait
// CHECK:       qtile.count_tiles %arg3 per 64
// CHECK:       scf.for
// CHECK:       %[[EXPERT:[a-z]+]], %{{.+}}, %{{.+}} = qtile.find_tile %arg3[
// CHECK-NEXT:  %[[A:.+]] = qtile.select %arg1[%[[EXPERT]]]
// CHECK-NEXT:  %[[B:.+]] = qtile.select %arg2[%[[EXPERT]]]
// CHECK:       qtile.copy %[[A]]
// CHECK:       qtile.copy %[[B]]

// Even the warp that loads constant weights waits for the counts.
// WARPS-LABEL: func @masked
// WARPS:       } else {
// WARPS:       qthread.grid.wait
// WARPS-NEXT:  qtile.count_tiles
// WARPS:       qtile.copy {{.*}}constant

// NVVM-LABEL: llvm.func @masked
// NVVM:       nvvm.redux.sync
// NVVM:       nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} box[%{{[0-9]+}}, %{{[0-9]+}}, %{{[0-9]+}}]
func.func @masked(%a: tensor<40x?x128xbf16>, %b: !b {qgemm.constant}, %counts: tensor<40xi32>)
    -> tensor<40x?x256xbf16> {
  %0 = qgemm.matmul %a, %b live_rows %counts : tensor<40xi32> schedule <tile = [64, 64, 64], promote = 0>
         : tensor<40x?x128xbf16>, !b -> tensor<40x?x256xbf16>
  return %0 : tensor<40x?x256xbf16>
}

// CHECK-LABEL: func @contiguous
// CHECK:       %[[EXPERT:.+]], %[[LIVE:.+]], %[[MIXED:.+]] = qtile.find_expert %arg3[{{.*}}] height 64 of 40
// CHECK:       %[[TRIPS:.+]] = arith.extui %[[LIVE]]
// CHECK:       scf.for {{.*}} to %[[TRIPS]]
// CHECK-NEXT:  qtile.select %arg2[%[[EXPERT]]]
// CHECK:       qtile.copy %arg1
// CHECK:       %[[SAFE:.+]] = qtile.poison {{.*}} is not %[[EXPERT]] if %[[MIXED]]
// CHECK:       qtile.store {{.*}}%[[SAFE]]
func.func @contiguous(%a: tensor<?x128xbf16>, %b: !b, %experts: tensor<?xi32>) -> tensor<?x256xbf16> {
  %0 = qgemm.matmul %a, %b row_experts %experts : tensor<?xi32> schedule <tile = [64, 64, 64], promote = 0>
         : tensor<?x128xbf16>, !b -> tensor<?x256xbf16>
  return %0 : tensor<?x256xbf16>
}
