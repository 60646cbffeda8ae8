// The gate puts off the first product's launch until after the second's.
func.func @two(%a: tensor<?x512xbf16>, %first: tensor<256x512xbf16>,
               %codes: tensor<128x512xsi4> {qgemm.constant},
               %scales: tensor<128x4xbf16> {qgemm.constant})
    -> (tensor<?x128xbf16>, tensor<?x128xbf16>) {
  %wide = qgemm.matmul %a, %first : tensor<?x512xbf16>, tensor<256x512xbf16> -> tensor<?x256xbf16>
  %second = qgemm.dequantize %codes : tensor<128x512xsi4> scale %scales : tensor<128x4xbf16> per <1 x 128>
  %plain = qgemm.matmul %a, %second : tensor<?x512xbf16>, tensor<128x512xf32> -> tensor<?x128xbf16>
  %gated = qgemm.silu_mul %wide : tensor<?x256xbf16> -> tensor<?x128xbf16>
  return %gated, %plain : tensor<?x128xbf16>, tensor<?x128xbf16>
}
