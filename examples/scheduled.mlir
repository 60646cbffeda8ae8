// A schedule given by hand, for few tokens: the weights take the tensor cores'
// 64-row side, and two blocks share each tile's K. The cost model fills in the
// knobs that are left out. docs/walkthrough.md follows this kernel.
//
//   qgemm-run examples/scheduled.mlir -m 8

func.func @decode(%a: tensor<?x1024xf8E4M3FN>, %a_scale: tensor<8x?xf32>,
                  %b: tensor<256x1024xf8E4M3FN> {qgemm.constant},
                  %b_scale: tensor<256x1xf32> {qgemm.constant})
    -> tensor<?x256xbf16> {
  %x = qgemm.dequantize %a : tensor<?x1024xf8E4M3FN>
         scale %a_scale : tensor<8x?xf32> per <1 x 128, column_major>
  %w = qgemm.dequantize %b : tensor<256x1024xf8E4M3FN>
         scale %b_scale : tensor<256x1xf32> per <1 x all>
  %y = qgemm.matmul %x, %w
         schedule <tile = [8, 64, 128], swap = true, stages = 4, split_k = 2, teams = 1,
                   occupancy = 2, store_buffers = 1>
         : tensor<?x1024xf32>, tensor<256x1024xf32> -> tensor<?x256xbf16>
  return %y : tensor<?x256xbf16>
}
