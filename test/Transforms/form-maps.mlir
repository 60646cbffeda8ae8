// RUN: qgemm-opt %s --qgemm-form-maps | qgemm-opt | FileCheck %s --implicit-check-not=linalg

!y = tensor<?x64xbf16>
!rows = tensor<?x1xf32>
#element = affine_map<(m, n) -> (m, n)>
#row = affine_map<(m, n) -> (m)>
#column = affine_map<(m, n) -> (n)>

// CHECK-LABEL: func @each_op_keeps_its_rounding
// CHECK-NEXT:  %[[TANH:.+]] = qgemm.map %arg0 : tensor<?x64xbf16> -> tensor<?x64xbf16>
// CHECK:       math.tanh %{{.+}} : f32
// CHECK:       %[[SUM:.+]] = qgemm.map %[[TANH]], %arg1 : {{.*}} -> tensor<?x64xbf16>
// CHECK:       arith.addf %{{.+}} : f32
// CHECK:       return %[[SUM]]
func.func @each_op_keeps_its_rounding(%y: !y, %r: !y) -> !y {
  %0 = math.tanh %y : !y
  %1 = arith.addf %0, %r : !y
  return %1 : !y
}

// CHECK-LABEL: func @conditions_and_constants_move_in
// CHECK-NEXT:  qgemm.map %arg0 : tensor<8x64xf16> -> tensor<8x64xf16>
// CHECK-NEXT:  ^bb0(%[[X:.+]]: f32):
// CHECK-NEXT:  %[[TOP:.+]] = arith.constant 7.000000e+00 : f32
// CHECK-NEXT:  %[[LESS:.+]] = arith.cmpf olt, %[[X]], %[[TOP]] : f32
// CHECK-NEXT:  arith.select %[[LESS]], %[[X]], %[[TOP]] : f32
func.func @conditions_and_constants_move_in(%y: tensor<8x64xf16>) -> tensor<8x64xf16> {
  %top = arith.constant dense<7.0> : tensor<8x64xf16>
  %less = arith.cmpf olt, %y, %top : tensor<8x64xf16>
  %0 = arith.select %less, %y, %top : tensor<8x64xi1>, tensor<8x64xf16>
  return %0 : tensor<8x64xf16>
}

// CHECK-LABEL: func @a_generic_rounds_its_scalars
// CHECK-NEXT:  qgemm.map %arg0, %arg1, %arg2 : tensor<?x64xbf16>, tensor<?xbf16>, tensor<64xbf16> -> tensor<?x64xbf16>
// CHECK-NEXT:  ^bb0(%[[X:.+]]: f32, %[[ROW:.+]]: f32, %[[COLUMN:.+]]: f32):
// CHECK-NEXT:  %[[SCALED:.+]] = arith.mulf %[[X]], %[[ROW]] : f32
// CHECK-NEXT:  %[[ROUNDED:.+]] = qgemm.round %[[SCALED]] to bf16
// CHECK-NEXT:  arith.addf %[[ROUNDED]], %[[COLUMN]] : f32
// CHECK-NOT:   tensor.
// CHECK:       return
func.func @a_generic_rounds_its_scalars(%y: !y, %rows: tensor<?xbf16>, %columns: tensor<64xbf16>) -> !y {
  %first = arith.constant 0 : index
  %m = tensor.dim %y, %first : !y
  %empty = tensor.empty(%m) : !y
  %0 = linalg.generic {indexing_maps = [#element, #row, #column, #element],
                       iterator_types = ["parallel", "parallel"]}
         ins(%y, %rows, %columns : !y, tensor<?xbf16>, tensor<64xbf16>) outs(%empty : !y) {
  ^bb0(%x: bf16, %row: bf16, %column: bf16, %unused: bf16):
    %scaled = arith.mulf %x, %row : bf16
    %sum = arith.addf %scaled, %column : bf16
    linalg.yield %sum : bf16
  } -> !y
  return %0 : !y
}

// CHECK-LABEL: func @a_repeated_map_joins_its_user
// CHECK-NEXT:  qgemm.map %arg1, %arg0 : tensor<?x1xf32>, tensor<?x64xbf16> -> tensor<?x64xbf16>
// CHECK-NEXT:  ^bb0(%[[SUM:.+]]: f32, %[[X:.+]]: f32):
// CHECK-NEXT:  %[[FACTOR:.+]] = math.rsqrt %[[SUM]]
// CHECK-NEXT:  arith.mulf %[[X]], %[[FACTOR]]
func.func @a_repeated_map_joins_its_user(%y: !y, %sums: !rows) -> !y {
  %factors = math.rsqrt %sums : !rows
  %0 = qgemm.map %y, %factors : !y, !rows -> !y {
  ^bb0(%x: f32, %factor: f32):
    %scaled = arith.mulf %x, %factor : f32
    qgemm.yield %scaled
  }
  return %0 : !y
}

// CHECK-LABEL: func @live_rows_pass_on
// CHECK:       qgemm.map %{{.+}} live_rows %arg2
// CHECK:       qgemm.reduce max %{{.+}} live_rows %arg2
func.func @live_rows_pass_on(%x: tensor<2x?x64xf16>, %w: tensor<2x64x64xf16>, %live: tensor<2xi32>)
    -> tensor<2x?x1xf32> {
  %y = qgemm.matmul %x, %w live_rows %live : tensor<2xi32>
         : tensor<2x?x64xf16>, tensor<2x64x64xf16> -> tensor<2x?x64xf16>
  %sizes = math.absf %y : tensor<2x?x64xf16>
  %0 = qgemm.reduce max %sizes : tensor<2x?x64xf16> -> tensor<2x?x1xf32>
  return %0 : tensor<2x?x1xf32>
}
