// The experts of one MoE layer, as in DeepSeek-V3 but small: four, each with
// room for M rows, of which `live` counts those in use. It compiles to three
// kernels, as SwiGLU and its quantiser join the grouped GEMM before them.
//
//   qgemm-run examples/moe.mlir -m 64 --live-rows 40,0,64,7

!live = tensor<4xi32>

!x = tensor<4x?x512xbf16>
!x_codes = tensor<4x?x512xf8E4M3FN>
!x_scale = tensor<4x4x?xf32>
!x_real = tensor<4x?x512xf32>

// The gate projection's 256 rows, then the up projection's.
!up_codes = tensor<4x512x512xf8E4M3FN>
!up_scale = tensor<4x4x4xf32>
!up_real = tensor<4x512x512xf32>
!gate_up = tensor<4x?x512xbf16>

!h = tensor<4x?x256xbf16>
!h_codes = tensor<4x?x256xf8E4M3FN>
!h_scale = tensor<4x2x?xf32>
!h_real = tensor<4x?x256xf32>

!down_codes = tensor<4x512x256xf8E4M3FN>
!down_scale = tensor<4x4x2xf32>
!down_real = tensor<4x512x256xf32>

func.func @experts(%x: !x, %live: !live,
                   %up_codes: !up_codes {qgemm.constant},
                   %up_scale: !up_scale {qgemm.constant},
                   %down_codes: !down_codes {qgemm.constant},
                   %down_scale: !down_scale {qgemm.constant}) -> !x {
  %x_codes, %x_scale = qgemm.quantize %x live_rows %live : !live
         : !x -> !x_codes scale !x_scale per <1 x 128, column_major>

  %x_real = qgemm.dequantize %x_codes : !x_codes
         scale %x_scale : !x_scale per <1 x 128, column_major>
  %up = qgemm.dequantize %up_codes : !up_codes
         scale %up_scale : !up_scale per <128 x 128>
  %gate_up = qgemm.matmul %x_real, %up live_rows %live : !live
         : !x_real, !up_real -> !gate_up
  %h = qgemm.silu_mul %gate_up round_silu live_rows %live : !live : !gate_up -> !h
  %h_codes, %h_scale = qgemm.quantize %h recipe divide live_rows %live : !live
         : !h -> !h_codes scale !h_scale per <1 x 128, column_major>

  %h_real = qgemm.dequantize %h_codes : !h_codes
         scale %h_scale : !h_scale per <1 x 128, column_major>
  %down = qgemm.dequantize %down_codes : !down_codes
         scale %down_scale : !down_scale per <128 x 128>
  %y = qgemm.matmul %h_real, %down live_rows %live : !live
         : !h_real, !down_real -> !x
  return %y : !x
}
