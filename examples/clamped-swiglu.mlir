// The gate and up projections of gpt-oss, on MXFP4 weights. Even columns are the
// gate and odd ones are up. Both are clamped, and the result is
// (up + 1) * gate * sigmoid(1.702 * gate).
//
//   qgemm-run examples/clamped-swiglu.mlir -m 64

func.func @clamped_swiglu(%a: tensor<?x512xbf16>,
                          %b: tensor<768x512xf4E2M1FN> {qgemm.constant},
                          %b_scale: tensor<768x16xf8E8M0FNU> {qgemm.constant},
                          %bias: tensor<768xbf16> {qgemm.constant})
    -> tensor<?x384xbf16> {
  %w = qgemm.dequantize %b : tensor<768x512xf4E2M1FN>
         scale %b_scale : tensor<768x16xf8E8M0FNU> per <1 x 32>
  %y = qgemm.matmul %a, %w bias %bias : tensor<768xbf16>
         : tensor<?x512xbf16>, tensor<768x512xf32> -> tensor<?x768xbf16>
  %gates, %ups = qgemm.split %y interleaved
         : tensor<?x768xbf16> -> tensor<?x384xbf16>
  %out = qgemm.map %gates, %ups
         : tensor<?x384xbf16>, tensor<?x384xbf16> -> tensor<?x384xbf16> {
  ^bb0(%raw_gate: f32, %raw_up: f32):
    %high = arith.constant 7.0 : f32
    %low = arith.constant -7.0 : f32
    %alpha = arith.constant 1.702 : f32
    %one = arith.constant 1.0 : f32
    %gate = arith.minimumf %raw_gate, %high : f32
    %capped = arith.minimumf %raw_up, %high : f32
    %up = arith.maximumf %capped, %low : f32
    %steep = arith.mulf %gate, %alpha : f32
    %sigmoid = qgemm.sigmoid %steep
    %glu = arith.mulf %gate, %sigmoid : f32
    %shifted = arith.addf %up, %one : f32
    %gated = arith.mulf %shifted, %glu : f32
    qgemm.yield %gated
  }
  return %out : tensor<?x384xbf16>
}
