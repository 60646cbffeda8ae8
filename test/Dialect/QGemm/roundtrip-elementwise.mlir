// RUN: qgemm-opt %s | qgemm-opt | FileCheck %s
// RUN: qgemm-opt %s --mlir-print-op-generic | qgemm-opt | FileCheck %s

!y = tensor<?x64xbf16>
!stack = tensor<4x?x64xf16>
!live = tensor<4xi32>

// CHECK-LABEL: func @activations
// CHECK-NEXT:  qgemm.map %arg0 : tensor<?x64xbf16> -> tensor<?x64xf32> {
// CHECK-NEXT:  ^bb0(%[[X:.+]]: f32):
// CHECK-NEXT:  %[[A:.+]] = qgemm.sigmoid %[[X]]
// CHECK-NEXT:  %[[B:.+]] = qgemm.silu %[[A]]
// CHECK-NEXT:  %[[C:.+]] = qgemm.gelu %[[B]]
// CHECK-NEXT:  %[[D:.+]] = qgemm.round %[[C]] to f16
// CHECK-NEXT:  qgemm.yield %[[D]]
func.func @activations(%y: !y) {
  %0 = qgemm.map %y : !y -> tensor<?x64xf32> {
  ^bb0(%x: f32):
    %a = qgemm.sigmoid %x
    %b = qgemm.silu %a
    %c = qgemm.gelu %b
    %d = qgemm.round %c to f16
    qgemm.yield %d
  }
  return
}

// CHECK-LABEL: func @every_broadcast
// CHECK-NEXT:  qgemm.map {{.*}} : tensor<?x1xf32>, tensor<?xf32>, tensor<1x64xf16>, tensor<64xf16>, tensor<1x1xf32>, tensor<1xf32>, tensor<f32> -> tensor<?x64xbf16>
func.func @every_broadcast(%a: tensor<?x1xf32>, %b: tensor<?xf32>, %c: tensor<1x64xf16>, %d: tensor<64xf16>,
                           %e: tensor<1x1xf32>, %f: tensor<1xf32>, %g: tensor<f32>) {
  %0 = qgemm.map %a, %b, %c, %d, %e, %f, %g : tensor<?x1xf32>, tensor<?xf32>, tensor<1x64xf16>, tensor<64xf16>,
         tensor<1x1xf32>, tensor<1xf32>, tensor<f32> -> !y {
  ^bb0(%1: f32, %2: f32, %3: f32, %4: f32, %5: f32, %6: f32, %7: f32):
    qgemm.yield %1
  }
  return
}

// CHECK-LABEL: func @rows
// CHECK-NEXT:  qgemm.split %arg0 : tensor<?x64xbf16> -> tensor<?x32xbf16>
// CHECK-NEXT:  qgemm.split %arg0 interleaved : tensor<?x64xbf16> -> tensor<?x32xbf16>
// CHECK-NEXT:  qgemm.reduce add %arg0 : tensor<?x64xbf16> -> tensor<?x1xf32>
// CHECK-NEXT:  qgemm.reduce max %arg0 : tensor<?x64xbf16> -> tensor<?x1xf32>
func.func @rows(%y: !y) {
  %0:2 = qgemm.split %y : !y -> tensor<?x32xbf16>
  %1:2 = qgemm.split %y interleaved : !y -> tensor<?x32xbf16>
  %2 = qgemm.reduce add %y : !y -> tensor<?x1xf32>
  %3 = qgemm.reduce max %y : !y -> tensor<?x1xf32>
  return
}

// CHECK-LABEL: func @masked
// CHECK-NEXT:  qgemm.split %arg0 interleaved live_rows %arg1 : tensor<4xi32> : tensor<4x?x64xf16> -> tensor<4x?x32xf16>
// CHECK-NEXT:  qgemm.reduce add %arg0 live_rows %arg1 : tensor<4xi32> : tensor<4x?x64xf16> -> tensor<4x?x1xf32>
// CHECK-NEXT:  qgemm.map %arg0, %arg2 live_rows %arg1 : tensor<4xi32> : tensor<4x?x64xf16>, tensor<4x1x64xf32> -> tensor<4x?x64xf16>
func.func @masked(%y: !stack, %live: !live, %gains: tensor<4x1x64xf32>) {
  %0:2 = qgemm.split %y interleaved live_rows %live : !live : !stack -> tensor<4x?x32xf16>
  %1 = qgemm.reduce add %y live_rows %live : !live : !stack -> tensor<4x?x1xf32>
  %2 = qgemm.map %y, %gains live_rows %live : !live : !stack, tensor<4x1x64xf32> -> !stack {
  ^bb0(%x: f32, %gain: f32):
    %scaled = arith.mulf %x, %gain : f32
    qgemm.yield %scaled
  }
  return
}
