// RUN: qgemm-opt %s --qgemm-select-schedule --verify-diagnostics --split-input-file

func.func @sums_that_could_wrap(%a: tensor<?x131072xsi8>, %b: tensor<8x131072xsi8>) -> tensor<?x8xf16> {
  // expected-error @+1 {{has K = 131072, but its sums are sure to fit 32 bits only up to K = 131071}}
  %0 = qgemm.matmul %a, %b : tensor<?x131072xsi8>, tensor<8x131072xsi8> -> tensor<?x8xf16>
  return %0 : tensor<?x8xf16>
}

// -----

!a = tensor<?x256xsi8>
func.func @unsigned_bytes(%a: !a, %b: tensor<8x256xui8>) -> tensor<?x8xf16> {
  // expected-error @+1 {{has s8 activations and u8 weights, but they need weights that are s8, u4 or s4}}
  %0 = qgemm.matmul %a, %b : !a, tensor<8x256xui8> -> tensor<?x8xf16>
  return %0 : tensor<?x8xf16>
}

// -----

!a = tensor<?x256xsi8>
!b = tensor<8x256xui4>
func.func @fast_integers(%a: !a, %b: !b) -> tensor<?x8xf16> {
  // expected-error @+1 {{has fast_accumulation, which only FP8 activations have}}
  %0 = qgemm.matmul %a, %b fast_accumulation : !a, !b -> tensor<?x8xf16>
  return %0 : tensor<?x8xf16>
}

// -----

!a = tensor<?x256xsi8>
!b = tensor<8x256xui4>
!w = tensor<8x256xf32>
!channels = tensor<8x1xf32>
func.func @offset_without_sums(%a: !a, %b: !b, %s: !channels) -> tensor<?x8xf16> {
  %w = qgemm.dequantize %b : !b scale %s : !channels per <1 x all> offset %s : !channels per <1 x all>
  // expected-error @+1 {{needs row_sums if, and only if, 8-bit activations meet a float offset}}
  %0 = qgemm.matmul %a, %w : !a, !w -> tensor<?x8xf16>
  return %0 : tensor<?x8xf16>
}

// -----

!a = tensor<?x256xsi8>
!b = tensor<8x256xui4>
!w = tensor<8x256xf32>
!groups = tensor<8x2xf32>
func.func @offset_in_groups(%a: !a, %b: !b, %s: !groups, %r: tensor<?xf32>) -> tensor<?x8xf16> {
  %w = qgemm.dequantize %b : !b scale %s : !groups per <1 x 128> offset %s : !groups per <1 x 128>
  // expected-error @+1 {{has row_sums, so its offset must span K}}
  %0 = qgemm.matmul %a, %w row_sums %r : tensor<?xf32> : !a, !w -> tensor<?x8xf16>
  return %0 : tensor<?x8xf16>
}

// -----

!a = tensor<?x256xsi8>
!b = tensor<8x256xui4>
!w = tensor<8x256xf32>
!groups = tensor<8x2xf32>
func.func @float_zero(%a: !a, %b: !b, %s: !groups) -> tensor<?x8xf16> {
  %w = qgemm.dequantize %b : !b zero %s : !groups per <1 x 128> scale %s : !groups per <1 x 128>
  // expected-error @+1 {{needs f16 or bf16 activations for float zero points}}
  %0 = qgemm.matmul %a, %w : !a, !w -> tensor<?x8xf16>
  return %0 : tensor<?x8xf16>
}

// -----

!a = tensor<?x256xsi8>
!w = tensor<8x256xf32>
func.func @integer_scale_on_bytes(%a: !a, %b: tensor<8x256xsi8>, %s: tensor<8x2xui8>) -> tensor<?x8xf16> {
  %w = qgemm.dequantize %b : tensor<8x256xsi8> scale %s : tensor<8x2xui8> per <1 x 128>
  // expected-error @+1 {{has an integer scale, which needs s8 activations and 4-bit weights}}
  %0 = qgemm.matmul %a, %w : !a, !w -> tensor<?x8xf16>
  return %0 : tensor<?x8xf16>
}

// -----

!a = tensor<?x256xsi8>
!b = tensor<8x256xui4>
!w = tensor<8x256xf32>
!groups = tensor<8x2xf32>
func.func @integer_offset(%a: !a, %b: !b, %s: !groups, %o: tensor<8x2xsi8>) -> tensor<?x8xf16> {
  %w = qgemm.dequantize %b : !b scale %s : !groups per <1 x 128> offset %o : tensor<8x2xsi8> per <1 x 128>
  // expected-error @+1 {{has an integer offset, which needs an integer scale}}
  %0 = qgemm.matmul %a, %w : !a, !w -> tensor<?x8xf16>
  return %0 : tensor<?x8xf16>
}

// -----

!a = tensor<?x256xsi8>
!b = tensor<8x256xui4>
!w = tensor<8x256xf32>
!groups = tensor<8x2xf32>
func.func @zero_under_groups(%a: !a, %z: tensor<1x1xsi8>, %t: tensor<1x1xf32>, %b: !b, %s: !groups) -> tensor<?x8xf16> {
  %x = qgemm.dequantize %a : !a zero %z : tensor<1x1xsi8> per <all x all> scale %t : tensor<1x1xf32> per <all x all>
  %w = qgemm.dequantize %b : !b scale %s : !groups per <1 x 128>
  // expected-error @+1 {{has a zero point on activations, which must span K, as must every float scale}}
  %0 = qgemm.matmul %x, %w : tensor<?x256xf32>, !w -> tensor<?x8xf16>
  return %0 : tensor<?x8xf16>
}

// -----

!a = tensor<?x256xsi8>
!b = tensor<8x256xui4>
func.func @promoted(%a: !a, %b: !b) -> tensor<?x8xf16> {
  // expected-error @+1 {{promote is 128, but must be 0, as the sums are exact}}
  %0 = qgemm.matmul %a, %b schedule <promote = 128> : !a, !b -> tensor<?x8xf16>
  return %0 : tensor<?x8xf16>
}

// -----

!a = tensor<?x256xsi8>
!b = tensor<8x256xui4>
func.func @odd_width(%a: !a, %b: !b) -> tensor<?x8xf16> {
  // expected-error @+1 {{the tile's M is 40, but above 32 integers need a multiple of 16}}
  %0 = qgemm.matmul %a, %b schedule <tile = [40, 64, 128]> : !a, !b -> tensor<?x8xf16>
  return %0 : tensor<?x8xf16>
}

// -----

!a = tensor<?x256xf8E4M3FN>
!b = tensor<8x256xf4E2M1FN>
func.func @nvfp4(%a: !a, %b: !b, %s: tensor<8x16xf8E4M3FN>) -> tensor<?x8xf16> {
  %w = qgemm.dequantize %b : !b scale %s : tensor<8x16xf8E4M3FN> per <1 x 16>
  // expected-error @+1 {{their one factor must be an e8m0 scale per 1 x 32}}
  %0 = qgemm.matmul %a, %w : !a, tensor<8x256xf32> -> tensor<?x8xf16>
  return %0 : tensor<?x8xf16>
}

// -----

!a = tensor<?x200xf8E4M3FN>
func.func @only_activations_are_cut(%a: !a, %s: tensor<?x2xf32>, %b: tensor<8x200xsi4>) -> tensor<?x8xf16> {
  %x = qgemm.dequantize %a : !a scale %s : tensor<?x2xf32> per <1 x 128, origin = [0, 16]>
  // expected-error @+1 {{a scale's origin along K must be a multiple of 32, unless the packed weight's groups share it}}
  %0 = qgemm.matmul %x, %b : tensor<?x200xf32>, tensor<8x200xsi4> -> tensor<?x8xf16>
  return %0 : tensor<?x8xf16>
}
