// RMSNorm with no kernel of its own. The first GEMM adds the residual, applies
// the norm's weight, and sums the squares of each 64 columns. The second adds up
// those sums, and scales its rows by the inverse RMS before SwiGLU.
//
//   qgemm-run examples/norm-in-gemms.mlir -m 16

!rows = tensor<?x512xbf16>
!squares = tensor<?x512xf32>
!partial_sums = tensor<?x8xf32>
!per_row = tensor<?x1xf32>
!wide = tensor<?x1024xbf16>

func.func @norm_in_gemms(%x: !rows, %residual: !rows,
                         %o: tensor<512x512xbf16> {qgemm.constant},
                         %gain: tensor<512xbf16> {qgemm.constant},
                         %gate_up: tensor<1024x512xbf16> {qgemm.constant})
    -> (!rows, !rows) {
  %y = qgemm.matmul %x, %o : !rows, tensor<512x512xbf16> -> !rows
  %h = arith.addf %y, %residual : !rows
  %scaled = qgemm.map %h, %gain : !rows, tensor<512xbf16> -> !rows {
  ^bb0(%value: f32, %factor: f32):
    %product = arith.mulf %value, %factor : f32
    qgemm.yield %product
  }
  %squares = qgemm.map %h : !rows -> !squares {
  ^bb0(%value: f32):
    %square = arith.mulf %value, %value : f32
    qgemm.yield %square
  }
  %partial_sums = qgemm.reduce add %squares : !squares -> !partial_sums

  %z = qgemm.matmul %scaled, %gate_up : !rows, tensor<1024x512xbf16> -> !wide
  %sums = qgemm.reduce add %partial_sums : !partial_sums -> !per_row
  %normed = qgemm.map %z, %sums : !wide, !per_row -> !wide {
  ^bb0(%value: f32, %sum: f32):
    %share = arith.constant 0.001953125 : f32 // 1 / 512
    %epsilon = arith.constant 1.0e-6 : f32
    %variance = math.fma %sum, %share, %epsilon : f32
    %factor = math.rsqrt %variance : f32
    %product = arith.mulf %value, %factor : f32
    qgemm.yield %product
  }
  %inner = qgemm.silu_mul %normed : !wide -> !rows
  return %inner, %h : !rows, !rows
}
