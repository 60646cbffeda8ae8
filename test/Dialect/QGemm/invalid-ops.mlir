// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

func.func @dynamic_k(%c: tensor<8x?xsi8>, %s: tensor<1x1xf32>) {
  // expected-error @below {{has K = ?, but needs a fixed K of 1 to 16777216}}
  %0 = qgemm.dequantize %c : tensor<8x?xsi8>
         scale %s : tensor<1x1xf32> per <all x all>
  return
}

// -----

func.func @too_many_rows(%c: tensor<16777217x8xsi8>, %s: tensor<1x1xf32>) {
  // expected-error @below {{has 16777217 rows, but the limit is 16777216}}
  %0 = qgemm.dequantize %c : tensor<16777217x8xsi8>
         scale %s : tensor<1x1xf32> per <all x all>
  return
}

// -----

func.func @wide_codes(%c: tensor<8x8xi32>, %s: tensor<1x1xf32>) {
  // expected-error @below {{'codes' must be 2D/3D tensor of}}
  %0 = qgemm.dequantize %c : tensor<8x8xi32>
         scale %s : tensor<1x1xf32> per <all x all>
  return
}

// -----

func.func @blocks_along_k(%c: tensor<8x256xsi8>, %s: tensor<8x4xf32>) {
  // expected-error @below {{scale has 4 blocks along K, but #qgemm.block<1 x 128> on 256 needs 2}}
  %0 = qgemm.dequantize %c : tensor<8x256xsi8>
         scale %s : tensor<8x4xf32> per <1 x 128>
  return
}

// -----

func.func @origin_adds_a_block(%c: tensor<8x256xsi8>, %s: tensor<8x2xf32>) {
  // expected-error @below {{on 256 needs 3}}
  %0 = qgemm.dequantize %c : tensor<8x256xsi8>
         scale %s : tensor<8x2xf32> per <1 x 128, origin = [0, 1]>
  return
}

// -----

func.func @not_transposed(%c: tensor<8x256xsi8>, %s: tensor<8x2xf32>) {
  // expected-error @below {{scale has 2 blocks along the rows}}
  %0 = qgemm.dequantize %c : tensor<8x256xsi8>
         scale %s : tensor<8x2xf32> per <1 x 128, column_major>
  return
}

// -----

func.func @fixed_scales_of_dynamic_rows(%c: tensor<?x256xsi8>, %s: tensor<8x2xf32>) {
  // expected-error @below {{on ? needs ?}}
  %0 = qgemm.dequantize %c : tensor<?x256xsi8>
         scale %s : tensor<8x2xf32> per <1 x 128>
  return
}

// -----

func.func @zero_blocks(%c: tensor<8x256xsi8>, %s: tensor<8x2xf32>, %z: tensor<8x1xsi8>) {
  // expected-error @below {{zero has 1 blocks along K}}
  %0 = qgemm.dequantize %c : tensor<8x256xsi8> zero %z : tensor<8x1xsi8> per <1 x 128>
         scale %s : tensor<8x2xf32> per <1 x 128>
  return
}

// -----

func.func @outer_blocks(%c: tensor<8x256xsi8>, %s: tensor<8x2xf32>, %o: tensor<2x1xf32>) {
  // expected-error @below {{outer_scale has 2 blocks along the rows}}
  %0 = qgemm.dequantize %c : tensor<8x256xsi8>
         scale %s : tensor<8x2xf32> per <1 x 128>
         outer_scale %o : tensor<2x1xf32> per <all x all>
  return
}

// -----

func.func @block_alone(%c: tensor<8x256xsi8>, %s: tensor<8x2xf32>) {
  // expected-error @below {{needs zero and its block together}}
  %0 = qgemm.dequantize %c : tensor<8x256xsi8>
         scale %s : tensor<8x2xf32> per <1 x 128> {zeroBlock = #qgemm.block<1 x 128>}
  return
}

// -----

func.func @float_zero(%c: tensor<8x256xf8E4M3FN>, %s: tensor<8x2xf32>, %z: tensor<8x2xsi8>) {
  // expected-error @below {{has zero points, but its codes are 'f8E4M3FN', not integers}}
  %0 = qgemm.dequantize %c : tensor<8x256xf8E4M3FN> zero %z : tensor<8x2xsi8> per <1 x 128>
         scale %s : tensor<8x2xf32> per <1 x 128>
  return
}

// -----

func.func @outer_cuts(%c: tensor<8x256xsi8>, %s: tensor<8x2xf32>, %o: tensor<8x2xf32>) {
  // expected-error @below {{outer_scale's #qgemm.block<1 x 192> cuts through scale's #qgemm.block<1 x 128>}}
  %0 = qgemm.dequantize %c : tensor<8x256xsi8>
         scale %s : tensor<8x2xf32> per <1 x 128>
         outer_scale %o : tensor<8x2xf32> per <1 x 192>
  return
}

// -----

func.func @outer_is_offset(%c: tensor<8x256xsi8>, %s: tensor<8x2xf32>, %o: tensor<8x2xf32>) {
  // expected-error @below {{cuts through}}
  %0 = qgemm.dequantize %c : tensor<8x256xsi8>
         scale %s : tensor<8x2xf32> per <1 x 128>
         outer_scale %o : tensor<8x2xf32> per <1 x 256, origin = [0, 64]>
  return
}

// -----

func.func @empty_k(%a: tensor<4x0xf16>, %b: tensor<8x0xf16>) {
  // expected-error @below {{has K = 0, but needs a fixed K}}
  %0 = qgemm.matmul %a, %b : tensor<4x0xf16>, tensor<8x0xf16> -> tensor<4x8xf16>
  return
}

// -----

func.func @different_k(%a: tensor<4x32xf16>, %b: tensor<8x64xf16>) {
  // expected-error @below {{has K = 32 in a, but K = 64 in b}}
  %0 = qgemm.matmul %a, %b : tensor<4x32xf16>, tensor<8x64xf16> -> tensor<4x8xf16>
  return
}

// -----

func.func @dynamic_n(%a: tensor<4x32xf16>, %b: tensor<?x32xf16>) {
  // expected-error @below {{has N = ?, but needs a fixed N of at least 1}}
  %0 = qgemm.matmul %a, %b : tensor<4x32xf16>, tensor<?x32xf16> -> tensor<4x?xf16>
  return
}

// -----

func.func @wrong_result(%a: tensor<?x32xf16>, %b: tensor<8x32xf16>) {
  // expected-error @below {{but the GEMM is ? x 8}}
  %0 = qgemm.matmul %a, %b : tensor<?x32xf16>, tensor<8x32xf16> -> tensor<4x8xf16>
  return
}

// -----

func.func @short_bias(%a: tensor<4x32xf16>, %b: tensor<8x32xf16>, %bias: tensor<4xf16>) {
  // expected-error @below {{has a bias of 4 values, but N = 8}}
  %0 = qgemm.matmul %a, %b bias %bias : tensor<4xf16> : tensor<4x32xf16>, tensor<8x32xf16> -> tensor<4x8xf16>
  return
}

// -----

func.func @fast_with_block_scales(%c: tensor<8x256xsi8>, %s: tensor<8x2xf32>) {
  // expected-note @below {{scaled per #qgemm.block<1 x 128> here}}
  %0 = qgemm.dequantize %c : tensor<8x256xsi8> scale %s : tensor<8x2xf32> per <1 x 128>
  // expected-error @below {{cannot use fast_accumulation: scales that change along K}}
  %1 = qgemm.matmul %0, %0 fast_accumulation
         : tensor<8x256xf32>, tensor<8x256xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @short_index(%a: tensor<?x256xbf16>, %b: tensor<256x256xsi4>,
    %s: tensor<256x2xf32>, %g: tensor<128xi32>) -> tensor<?x256xf32> {
  // expected-error @below {{has a group_index of 128 values, but K = 256}}
  %w = qgemm.dequantize %b : tensor<256x256xsi4>
         scale %s : tensor<256x2xf32> per <1 x 128> group_index %g : tensor<128xi32>
  %0 = qgemm.matmul %a, %w
         : tensor<?x256xbf16>, tensor<256x256xf32> -> tensor<?x256xf32>
  return %0 : tensor<?x256xf32>
}

// -----

func.func @fewer_zeros_than_uneven_groups(%b: tensor<256x256xui4>, %s: tensor<256x8xf32>,
    %z: tensor<256x2xui4>, %g: tensor<256xi32>) {
  // expected-error @below {{zero has 2 blocks along K}}
  %w = qgemm.dequantize %b : tensor<256x256xui4> zero %z : tensor<256x2xui4> per <1 x 128>
         scale %s : tensor<256x8xf32> per <1 x 128> group_index %g : tensor<256xi32>
  return
}

// -----

func.func @two_groupings(%a: tensor<?x256xbf16>, %b: tensor<256x256xui4>,
    %s: tensor<256x2xf32>, %z: tensor<256x4xui4>, %g: tensor<256xi32>) -> tensor<?x256xf32> {
  // expected-error @below {{must span K or have the scale's groups}}
  %w = qgemm.dequantize %b : tensor<256x256xui4> zero %z : tensor<256x4xui4> per <1 x 64>
         scale %s : tensor<256x2xf32> per <1 x 128> group_index %g : tensor<256xi32>
  %0 = qgemm.matmul %a, %w
         : tensor<?x256xbf16>, tensor<256x256xf32> -> tensor<?x256xf32>
  return %0 : tensor<?x256xf32>
}
