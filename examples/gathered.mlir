// A whole MoE layer with eight experts in BF16. Its first GEMM gathers each
// expert's tokens, so it compiles to four kernels.
//
//   qgemm-run examples/gathered.mlir -m 20

!ids = tensor<?x2xi32>
!weights = tensor<?x2xf32>
!counts = tensor<8xi32>

!x = tensor<?x256xbf16>
// The gate projection's 128 rows, then the up projection's.
!up = tensor<8x256x256xbf16>
!gate_up = tensor<?x256xbf16>
!h = tensor<?x128xbf16>
!down = tensor<8x256x128xbf16>

func.func @moe(%x: !x, %ids: !ids, %weights: !weights,
               %up: !up {qgemm.constant}, %down: !down {qgemm.constant}) -> !x {
  %counts, %places, %tokens = qgemm.route %ids : !ids -> !counts, !ids, !ids

  // %x has a row for each token, and each product one for each slot.
  %gate_up = qgemm.matmul %x, %up live_rows %counts : !counts
         row_tokens %tokens : !ids : !x, !up -> !gate_up
  %h = qgemm.silu_mul %gate_up : !gate_up -> !h
  %y = qgemm.matmul %h, %down live_rows %counts : !counts : !h, !down -> !x

  %out = qgemm.combine %y by %places weights %weights : !weights : !x, !ids -> !x
  return %out : !x
}
