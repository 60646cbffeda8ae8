// RUN: qgemm-opt %s --pass-pipeline="builtin.module(qgemm-fuse, func.func(qgemm-select-schedule))" --split-input-file --verify-diagnostics

!x = tensor<?x256xbf16>
!q = tensor<?x256xf8E4M3FN>
func.func @odd_block(%x: !x) -> !q {
  // expected-error @below {{needs blocks with no origin that are whole rows}}
  %0, %s = qgemm.quantize %x : !x -> !q scale tensor<?x3xf32> per <1 x 96>
  return %0 : !q
}

// -----

func.func @long_row(%x: tensor<?x262145xf16>) -> tensor<?x262145xsi8> {
  // expected-error @below {{has rows of 262145 values, but a scale or a sum can span at most 262144}}
  %0, %s = qgemm.quantize %x : tensor<?x262145xf16> -> tensor<?x262145xsi8> scale tensor<?x1xf32> per <1 x all>
  return %0 : tensor<?x262145xsi8>
}

// -----

!x = tensor<?x256xbf16>
func.func @unused(%x: tensor<?x512xbf16>) -> !x {
  // expected-error @below {{is never used}}
  %1 = qgemm.silu_mul %x : tensor<?x512xbf16> -> !x
  %0 = qgemm.silu_mul %x : tensor<?x512xbf16> -> !x
  return %0 : !x
}

// -----

!x = tensor<?x256xbf16>
!q = tensor<?x256xf8E4M3FN>
!groups = tensor<?x2xf32>
func.func @stored_dequantize(%x: !x) -> tensor<?x256xf32> {
  %q, %s = qgemm.quantize %x : !x -> !q scale !groups per <1 x 128>
  // expected-error @below {{must only be multiplied}}
  %0 = qgemm.dequantize %q : !q scale %s : !groups per <1 x 128>
  return %0 : tensor<?x256xf32>
}

// -----

!x = tensor<?x256xbf16>
!weights = tensor<4x256x256xbf16>
func.func @two_experts_in_a_tile(%x: !x, %w: !weights, %e: tensor<?xi32>) -> !x {
  // expected-error @below {{192 rows share a weight, but must divide the 128 that share an expert}}
  %0 = qgemm.matmul %x, %w row_experts %e : tensor<?xi32> schedule <tile = [192, 64, 64]> : !x, !weights -> !x
  return %0 : !x
}

// -----

!x = tensor<?x256xbf16>
!q = tensor<?x256xf8E4M3FN>
func.func @padding_in_a_block(%x: !x, %w: tensor<4x256x256xbf16>, %e: tensor<?xi32>) -> !q {
  %y = qgemm.matmul %x, %w row_experts %e : tensor<?xi32> : !x, tensor<4x256x256xbf16> -> !x
  // expected-error @below {{would take in other experts' rows, or the padding between them}}
  %q, %s = qgemm.quantize %y : !x -> !q scale tensor<?x2xf32> per <128 x 128>
  return %q : !q
}
