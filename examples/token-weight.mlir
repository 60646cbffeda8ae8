// An expert's down projection, with each token's row weighted as the MoE router
// says. The epilogue is an elementwise `linalg.generic`.
//
//   qgemm-run examples/token-weight.mlir -m 64

#element = affine_map<(m, n) -> (m, n)>
#row = affine_map<(m, n) -> (m)>

func.func @weighted(%a: tensor<?x512xsi8>, %a_scale: tensor<?x1xf32>,
                    %b: tensor<768x512xsi8> {qgemm.constant},
                    %b_scale: tensor<768x1xf32> {qgemm.constant},
                    %token_weight: tensor<?xf32>)
    -> tensor<?x768xbf16> {
  %x = qgemm.dequantize %a : tensor<?x512xsi8>
         scale %a_scale : tensor<?x1xf32> per <1 x all>
  %w = qgemm.dequantize %b : tensor<768x512xsi8>
         scale %b_scale : tensor<768x1xf32> per <1 x all>
  %y = qgemm.matmul %x, %w
         : tensor<?x512xf32>, tensor<768x512xf32> -> tensor<?x768xbf16>
  %out = linalg.generic {indexing_maps = [#row, #element],
                         iterator_types = ["parallel", "parallel"]}
         ins(%token_weight : tensor<?xf32>) outs(%y : tensor<?x768xbf16>) {
  ^bb0(%weight: f32, %value: bf16):
    %wide = arith.extf %value : bf16 to f32
    %weighted = arith.mulf %wide, %weight : f32
    %narrow = arith.truncf %weighted : f32 to bf16
    linalg.yield %narrow : bf16
  } -> tensor<?x768xbf16>
  return %out : tensor<?x768xbf16>
}
