func.func @linear(%a: tensor<5x128xf8E4M3FN>, %a_scale: tensor<5x1xf32>,
                  %b: tensor<64x128xf8E4M3FN>, %b_scale: tensor<1x1xf32>)
    -> tensor<5x64xf16> {
  %x = qgemm.dequantize %a : tensor<5x128xf8E4M3FN>
         scale %a_scale : tensor<5x1xf32> per <1 x all>
  %w = qgemm.dequantize %b : tensor<64x128xf8E4M3FN>
         scale %b_scale : tensor<1x1xf32> per <all x all>
  %y = qgemm.matmul %x, %w
         : tensor<5x128xf32>, tensor<64x128xf32> -> tensor<5x64xf16>
  return %y : tensor<5x64xf16>
}
