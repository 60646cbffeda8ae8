// A whole MoE layer, from tokens and their top-2 ids to the summed output, with
// eight experts in block FP8. It compiles to five kernels.
//
//   qgemm-run examples/routed.mlir -m 20

!ids = tensor<?x2xi32>
!weights = tensor<?x2xf32>
!counts = tensor<8xi32>

!x = tensor<?x512xbf16>
!x_codes = tensor<?x512xf8E4M3FN>
!x_scale = tensor<4x?xf32>
!x_real = tensor<?x512xf32>

// The gate projection's 256 rows, then the up projection's.
!up_codes = tensor<8x512x512xf8E4M3FN>
!up_scale = tensor<8x4x4xf32>
!up_real = tensor<8x512x512xf32>
!gate_up = tensor<?x512xbf16>

!h = tensor<?x256xbf16>
!h_codes = tensor<?x256xf8E4M3FN>
!h_scale = tensor<2x?xf32>
!h_real = tensor<?x256xf32>

!down_codes = tensor<8x512x256xf8E4M3FN>
!down_scale = tensor<8x4x2xf32>
!down_real = tensor<8x512x256xf32>

func.func @moe(%x: !x, %ids: !ids, %weights: !weights,
               %up_codes: !up_codes {qgemm.constant},
               %up_scale: !up_scale {qgemm.constant},
               %down_codes: !down_codes {qgemm.constant},
               %down_scale: !down_scale {qgemm.constant}) -> !x {
  %counts, %places = qgemm.route %ids : !ids -> !counts, !ids

  // From here to the combine, there is a row for each slot.
  %rows = qgemm.dispatch %x by %places live_rows %counts : !counts : !x, !ids -> !x
  %x_codes, %x_scale = qgemm.quantize %rows
         : !x -> !x_codes scale !x_scale per <1 x 128, column_major>

  %x_real = qgemm.dequantize %x_codes : !x_codes
         scale %x_scale : !x_scale per <1 x 128, column_major>
  %up = qgemm.dequantize %up_codes : !up_codes
         scale %up_scale : !up_scale per <128 x 128>
  %gate_up = qgemm.matmul %x_real, %up live_rows %counts : !counts
         : !x_real, !up_real -> !gate_up
  %h = qgemm.silu_mul %gate_up : !gate_up -> !h
  %h_codes, %h_scale = qgemm.quantize %h
         : !h -> !h_codes scale !h_scale per <1 x 128, column_major>

  %h_real = qgemm.dequantize %h_codes : !h_codes
         scale %h_scale : !h_scale per <1 x 128, column_major>
  %down = qgemm.dequantize %down_codes : !down_codes
         scale %down_scale : !down_scale per <128 x 128>
  %y = qgemm.matmul %h_real, %down live_rows %counts : !counts
         : !h_real, !down_real -> !x

  %out = qgemm.combine %y by %places weights %weights : !weights : !x, !ids -> !x
  return %out : !x
}
