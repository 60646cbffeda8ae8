// A weight-only layer: symmetric int4 weights with a scale for each 128 values
// of a row, and bf16 activations.
//
//   qgemm-run examples/w4a16.mlir -m 16

func.func @linear(%a: tensor<?x4096xbf16>,
                  %b: tensor<4096x4096xsi4> {qgemm.constant},
                  %b_scale: tensor<4096x32xbf16> {qgemm.constant})
    -> tensor<?x4096xbf16> {
  %w = qgemm.dequantize %b : tensor<4096x4096xsi4>
         scale %b_scale : tensor<4096x32xbf16> per <1 x 128>
  %y = qgemm.matmul %a, %w
         : tensor<?x4096xbf16>, tensor<4096x4096xf32> -> tensor<?x4096xbf16>
  return %y : tensor<?x4096xbf16>
}
