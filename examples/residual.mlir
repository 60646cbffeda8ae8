// An output projection that is added to the residual stream. The epilogue is an
// upstream `arith` op on tensors, which `qgemm-form-maps` turns into a map.
//
//   qgemm-run examples/residual.mlir -m 64

func.func @linear_residual(%a: tensor<?x512xf8E4M3FN>, %a_scale: tensor<4x?xf32>,
                           %b: tensor<768x512xf8E4M3FN> {qgemm.constant},
                           %b_scale: tensor<6x4xf32> {qgemm.constant},
                           %residual: tensor<?x768xbf16>)
    -> tensor<?x768xbf16> {
  %x = qgemm.dequantize %a : tensor<?x512xf8E4M3FN>
         scale %a_scale : tensor<4x?xf32> per <1 x 128, column_major>
  %w = qgemm.dequantize %b : tensor<768x512xf8E4M3FN>
         scale %b_scale : tensor<6x4xf32> per <128 x 128>
  %y = qgemm.matmul %x, %w
         : tensor<?x512xf32>, tensor<768x512xf32> -> tensor<?x768xbf16>
  %out = arith.addf %y, %residual : tensor<?x768xbf16>
  return %out : tensor<?x768xbf16>
}
