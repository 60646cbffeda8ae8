// The first half of a dense MLP: the gate and up projections, SwiGLU, and FP8
// quantisation for the down projection. The three become one kernel, so neither
// %gate_up nor %h reaches memory.
//
//   qgemm-run examples/gated.mlir -m 64

func.func @gated(%a: tensor<?x1024xf8E4M3FN>, %a_scale: tensor<8x?xf32>,
                 %b: tensor<1536x1024xf8E4M3FN> {qgemm.constant},
                 %b_scale: tensor<12x8xf32> {qgemm.constant})
    -> (tensor<?x768xf8E4M3FN>, tensor<6x?xf32>) {
  %x = qgemm.dequantize %a : tensor<?x1024xf8E4M3FN>
         scale %a_scale : tensor<8x?xf32> per <1 x 128, column_major>
  %w = qgemm.dequantize %b : tensor<1536x1024xf8E4M3FN>
         scale %b_scale : tensor<12x8xf32> per <128 x 128>
  %gate_up = qgemm.matmul %x, %w
         : tensor<?x1024xf32>, tensor<1536x1024xf32> -> tensor<?x1536xbf16>
  %h = qgemm.silu_mul %gate_up round_silu
         : tensor<?x1536xbf16> -> tensor<?x768xbf16>
  %codes, %scale = qgemm.quantize %h recipe divide
         : tensor<?x768xbf16> -> tensor<?x768xf8E4M3FN>
         scale tensor<6x?xf32> per <1 x 128, column_major>
  return %codes, %scale : tensor<?x768xf8E4M3FN>, tensor<6x?xf32>
}
