func.func @two(%few: tensor<4x256xbf16>, %many: tensor<?x256xbf16>, %w: tensor<512x256xbf16>)
    -> (tensor<4x512xbf16>, tensor<?x512xbf16>) {
  %first = qgemm.matmul %few, %w : tensor<4x256xbf16>, tensor<512x256xbf16> -> tensor<4x512xbf16>
  %second = qgemm.matmul %many, %w : tensor<?x256xbf16>, tensor<512x256xbf16> -> tensor<?x512xbf16>
  return %first, %second : tensor<4x512xbf16>, tensor<?x512xbf16>
}
