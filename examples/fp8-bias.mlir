// One scale for each token and one for each channel, and a bias. Neither scale
// changes along K, so both are applied once, after the sum.
//
//   qgemm-run examples/fp8-bias.mlir -m 64

func.func @linear(%a: tensor<?x1024xf8E4M3FN>, %a_scale: tensor<?x1xf32>,
                  %b: tensor<768x1024xf8E4M3FN> {qgemm.constant},
                  %b_scale: tensor<768x1xf32> {qgemm.constant},
                  %bias: tensor<768xf16> {qgemm.constant})
    -> tensor<?x768xf16> {
  %x = qgemm.dequantize %a : tensor<?x1024xf8E4M3FN>
         scale %a_scale : tensor<?x1xf32> per <1 x all>
  %w = qgemm.dequantize %b : tensor<768x1024xf8E4M3FN>
         scale %b_scale : tensor<768x1xf32> per <1 x all>
  %y = qgemm.matmul %x, %w bias %bias : tensor<768xf16>
         : tensor<?x1024xf32>, tensor<768x1024xf32> -> tensor<?x768xf16>
  return %y : tensor<?x768xf16>
}
