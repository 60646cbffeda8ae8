// RUN: qgemm-opt %s --qgemm-select-schedule | FileCheck %s
// RUN: qgemm-opt %s --qgemm-select-schedule --qgemm-tile --cse | FileCheck %s --check-prefix=PACE

// Eight slots of 8 KiB are loading while one is read, though more would fit.
// CHECK: stages = 9,

// The weights are paced only if one wave covers the live tiles.
// PACE: %[[CLUSTERS:.+]] = qthread.read cluster_count
// PACE: scf.for %{{.+}} to %[[ITEMS:.+]] step %[[CLUSTERS]]
// PACE: %[[FITS:.+]] = arith.cmpi uge, %[[CLUSTERS]], %[[ITEMS]]
// PACE: %[[STREAMS:.+]] = arith.select %[[FITS]], %[[ITEMS]], %c0_i32
// PACE: qtile.copy {{.*}} stream among %[[STREAMS]]
func.func @gather(%x: tensor<?x2048xbf16>, %codes: tensor<128x512x2048xsi4> {qgemm.constant},
                  %scales: tensor<128x512x16xbf16> {qgemm.constant},
                  %counts: tensor<128xi32>, %tokens: tensor<?x8xi32>) -> tensor<?x512xbf16> {
  %w = qgemm.dequantize %codes : tensor<128x512x2048xsi4>
         scale %scales : tensor<128x512x16xbf16> per <1 x 128>
  %y = qgemm.matmul %x, %w live_rows %counts : tensor<128xi32> row_tokens %tokens : tensor<?x8xi32>
         schedule <tile = [8, 64, 256], split_k = 1, stream = true>
         : tensor<?x2048xbf16>, tensor<128x512x2048xf32> -> tensor<?x512xbf16>
  return %y : tensor<?x512xbf16>
}
