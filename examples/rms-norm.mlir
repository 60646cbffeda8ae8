// What stands between two GEMMs of a decoder: a residual add, RMSNorm, and FP8
// quantisation for the next GEMM. They become one row kernel, which reads each
// input once and also returns the new residual.
//
//   qgemm-run examples/rms-norm.mlir -m 64

!rows = tensor<?x1024xbf16>
!squares = tensor<?x1024xf32>
!per_row = tensor<?x1xf32>
!codes = tensor<?x1024xf8E4M3FN>
!scale = tensor<8x?xf32>

func.func @add_norm_quantize(%x: !rows, %residual: !rows,
                             %weight: tensor<1024xbf16> {qgemm.constant})
    -> (!codes, !scale, !rows) {
  %h = arith.addf %x, %residual : !rows
  %squares = qgemm.map %h : !rows -> !squares {
  ^bb0(%value: f32):
    %square = arith.mulf %value, %value : f32
    qgemm.yield %square
  }
  %sums = qgemm.reduce add %squares : !squares -> !per_row
  %normed = qgemm.map %h, %sums, %weight
         : !rows, !per_row, tensor<1024xbf16> -> !rows {
  ^bb0(%value: f32, %sum: f32, %gain: f32):
    %share = arith.constant 0.0009765625 : f32 // 1 / 1024
    %epsilon = arith.constant 1.0e-6 : f32
    %variance = math.fma %sum, %share, %epsilon : f32
    %factor = math.rsqrt %variance : f32
    %unit = arith.mulf %value, %factor : f32
    %scaled = arith.mulf %unit, %gain : f32
    qgemm.yield %scaled
  }
  %codes, %scale = qgemm.quantize %normed recipe divide
         : !rows -> !codes scale !scale per <1 x 128, column_major>
  return %codes, %scale, %h : !codes, !scale, !rows
}
