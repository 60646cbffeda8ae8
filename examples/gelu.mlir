// A weight-only layer with a bias, and GELU as its epilogue. %y is rounded to
// bf16 as if it were stored, but it never reaches memory.
//
//   qgemm-run examples/gelu.mlir -m 64

func.func @linear_gelu(%a: tensor<?x512xbf16>,
                       %b: tensor<768x512xsi4> {qgemm.constant},
                       %b_scale: tensor<768x4xbf16> {qgemm.constant},
                       %bias: tensor<768xbf16> {qgemm.constant})
    -> tensor<?x768xbf16> {
  %w = qgemm.dequantize %b : tensor<768x512xsi4>
         scale %b_scale : tensor<768x4xbf16> per <1 x 128>
  %y = qgemm.matmul %a, %w bias %bias : tensor<768xbf16>
         : tensor<?x512xbf16>, tensor<768x512xf32> -> tensor<?x768xbf16>
  %out = qgemm.map %y : tensor<?x768xbf16> -> tensor<?x768xbf16> {
  ^bb0(%value: f32):
    %activated = qgemm.gelu %value
    qgemm.yield %activated
  }
  return %out : tensor<?x768xbf16>
}
