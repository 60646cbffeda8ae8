// RUN: qgemm-opt %s | qgemm-opt | FileCheck %s
// RUN: qgemm-opt %s --mlir-print-op-generic | qgemm-opt | FileCheck %s

// CHECK: #qgemm.block<all x all>
func.func private @tensor() attributes {test = #qgemm.block<all x all>}
// CHECK: #qgemm.block<128 x 64, origin = [96, 32], column_major>
func.func private @shard() attributes {test = #qgemm.block<128 x 64, origin = [96, 32], column_major>}
// CHECK: #qgemm.schedule<tile = [64, 128, 256], swap = true, warpgroups = 2, stages = 3, promote = 64, partials = 2, split_k = 1, multicast = a, band = 4, occupancy = 1, store_buffers = 0, stream = false, wgmma = true, defer_next = true>
func.func private @every_knob() attributes {test = #qgemm.schedule<tile = [64, 128, 256], swap = true, warpgroups = 2, stages = 3, promote = 64, partials = 2, split_k = 1, multicast = a, band = 4, occupancy = 1, store_buffers = 0, stream = false, wgmma = true, defer_next = true>}
// CHECK: @memory(tensor<8x8xf32> {qgemm.alignment = 16 : i64, qgemm.constant})
func.func private @memory(tensor<8x8xf32> {qgemm.alignment = 16 : i64, qgemm.constant})

// CHECK-LABEL: func @dequantize
func.func @dequantize(
    %c: tensor<8x64xui4>,
    %z: tensor<8x2xui4>,
    %s: tensor<8x2xf16>,
    %o: tensor<1x1xf32>) {
  // CHECK: qgemm.dequantize %{{.+}} : tensor<8x64xui4> scale %{{.+}} : tensor<8x2xf16> per <1 x 32>
  %0 = qgemm.dequantize %c : tensor<8x64xui4> scale %s : tensor<8x2xf16> per <1 x 32>
  // CHECK: qgemm.dequantize %{{.+}} : tensor<8x64xui4> zero %{{.+}} : tensor<8x2xui4> per <1 x 32> scale %{{.+}} : tensor<8x2xf16> per <1 x 32> outer_scale %{{.+}} : tensor<1x1xf32> per <all x all>
  %1 = qgemm.dequantize %c : tensor<8x64xui4> zero %z : tensor<8x2xui4> per <1 x 32> scale %s : tensor<8x2xf16> per <1 x 32> outer_scale %o : tensor<1x1xf32> per <all x all>
  return
}

// CHECK-LABEL: func @matmul
func.func @matmul(%a: tensor<?x64xf32>, %b: tensor<8x64xf32>, %bias: tensor<8xf16>) {
  // CHECK: qgemm.matmul %{{.+}}, %{{.+}} : tensor<?x64xf32>, tensor<8x64xf32> -> tensor<?x8xbf16>
  %0 = qgemm.matmul %a, %b : tensor<?x64xf32>, tensor<8x64xf32> -> tensor<?x8xbf16>
  // CHECK: qgemm.matmul %{{.+}}, %{{.+}} bias %{{.+}} : tensor<8xf16> fast_accumulation schedule <stages = 3> : tensor<?x64xf32>, tensor<8x64xf32> -> tensor<?x8xf16>
  %1 = qgemm.matmul %a, %b bias %bias : tensor<8xf16> fast_accumulation schedule <stages = 3> : tensor<?x64xf32>, tensor<8x64xf32> -> tensor<?x8xf16>
  return
}
