// A linear layer as in DeepSeek-V3: activations have a scale for each 128
// values of a row, and weights one for each 128 x 128 block.
//
//   qgemm-run examples/fp8-block.mlir -m 64

func.func @linear(%a: tensor<?x2048xf8E4M3FN>, %a_scale: tensor<16x?xf32>,
                  %b: tensor<7168x2048xf8E4M3FN> {qgemm.constant},
                  %b_scale: tensor<56x16xf32> {qgemm.constant})
    -> tensor<?x7168xbf16> {
  %x = qgemm.dequantize %a : tensor<?x2048xf8E4M3FN>
         scale %a_scale : tensor<16x?xf32> per <1 x 128, column_major>
  %w = qgemm.dequantize %b : tensor<7168x2048xf8E4M3FN>
         scale %b_scale : tensor<56x16xf32> per <128 x 128>
  %y = qgemm.matmul %x, %w
         : tensor<?x2048xf32>, tensor<7168x2048xf32> -> tensor<?x7168xbf16>
  return %y : tensor<?x7168xbf16>
}
