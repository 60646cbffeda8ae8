// A tensor-parallel shard that cuts a block of scales: columns 704 to 1407 of a
// layer. It begins 64 columns into block 5 and ends with block 10, so it takes
// those six blocks' scales as they are, with no requantisation.
//
//   qgemm-run examples/fp8-shard.mlir -m 64

func.func @shard(%a: tensor<?x704xf8E4M3FN>, %a_scale: tensor<?x6xf32>,
                 %b: tensor<2048x704xf8E4M3FN> {qgemm.constant},
                 %b_scale: tensor<16x6xf32> {qgemm.constant})
    -> tensor<?x2048xbf16> {
  %x = qgemm.dequantize %a : tensor<?x704xf8E4M3FN>
         scale %a_scale : tensor<?x6xf32> per <1 x 128, origin = [0, 64]>
  %w = qgemm.dequantize %b : tensor<2048x704xf8E4M3FN>
         scale %b_scale : tensor<16x6xf32> per <128 x 128, origin = [0, 64]>
  %y = qgemm.matmul %x, %w
         : tensor<?x704xf32>, tensor<2048x704xf32> -> tensor<?x2048xbf16>
  return %y : tensor<?x2048xbf16>
}
