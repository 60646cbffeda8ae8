// RUN: qgemm-opt %s --qgemm-select-schedule --split-input-file --verify-diagnostics

// Functions that verify, but are not a GEMM that the compiler can read.

!a = tensor<?x512xf8E4M3FN>
!out = tensor<?x256xbf16>

// expected-error @below {{b is 'f32', but kernels are generated only for}}
func.func @codes(%a: !a, %b: tensor<256x512xf32>) -> !out {
  %0 = qgemm.matmul %a, %b : !a, tensor<256x512xf32> -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

// expected-error @below {{a_scale is 'ui8', but kernels are generated only for}}
func.func @scale(%a: !a, %b: !b, %s: tensor<?x1xui8>) -> !out {
  %x = qgemm.dequantize %a : !a scale %s : tensor<?x1xui8> per <1 x all>
  %0 = qgemm.matmul %x, %b : tensor<?x512xf32>, !b -> !out
  return %0 : !out
}

// -----

!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

// expected-error @below {{a has an encoding, which is not supported}}
func.func @encoding(%a: tensor<?x512xf8E4M3FN, "packed">, %b: !b) -> !out {
  %0 = qgemm.matmul %a, %b
         : tensor<?x512xf8E4M3FN, "packed">, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @alignment(%a: !a, %b: !b) -> (!out {qgemm.alignment = 1}) {
  // expected-error @below {{out has an alignment of 1, less than one element}}
  %0 = qgemm.matmul %a, %b : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @computed_scale(%a: !a, %b: !b, %c: tensor<1x1xf8E4M3FN>, %s: tensor<1x1xf32>) -> !out {
  // expected-error @below {{is not part of the kernel whose results are returned}}
  %t = qgemm.dequantize %c : tensor<1x1xf8E4M3FN> scale %s : tensor<1x1xf32> per <all x all>
  %w = qgemm.dequantize %b : !b scale %t : tensor<1x1xf32> per <all x all>
  %0 = qgemm.matmul %a, %w : !a, tensor<256x512xf32> -> !out
  return %0 : !out
}

// -----

func.func @operand_as_scale(%c: tensor<8x32xf8E4M3FN>, %s: tensor<1x1xf32>) -> tensor<8x8xf32> {
  // expected-error @below {{is not part of the kernel whose results are returned}}
  %x = qgemm.dequantize %c : tensor<8x32xf8E4M3FN> scale %s : tensor<1x1xf32> per <all x all>
  %w = qgemm.dequantize %c : tensor<8x32xf8E4M3FN> scale %x : tensor<8x32xf32> per <1 x 1>
  %0 = qgemm.matmul %x, %w : tensor<8x32xf32>, tensor<8x32xf32> -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}

// -----

!x = tensor<2x?x64xf16>
!w = tensor<2x64x64xf16>

func.func @computed_bias(%x: !x, %w: !w, %live: tensor<2xi32>, %c: tensor<2x64xsi8>, %s: tensor<1x1xf32>) -> !x {
  // expected-error @below {{bias must be an argument of the function}}
  %bias = qgemm.dequantize %c : tensor<2x64xsi8> scale %s : tensor<1x1xf32> per <all x all>
  %0 = qgemm.matmul %x, %w bias %bias : tensor<2x64xf32> live_rows %live : tensor<2xi32> : !x, !w -> !x
  return %0 : !x
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

// expected-error @below {{must return what qgemm's ops compute to be one kernel}}
func.func @no_result(%a: !a, %b: !b) {
  %0 = qgemm.matmul %a, %b : !a, !b -> !out
  return
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

// expected-error @below {{argument 2 is never used}}
func.func @unused(%a: !a, %b: !b, %c: i32) -> !out {
  %0 = qgemm.matmul %a, %b : !a, !b -> !out
  return %0 : !out
}

// -----

func.func @mixed(%a: tensor<?x256xf8E4M3FN>, %b: tensor<256x256xsi8>,
    %s: tensor<256x2xf32>) -> tensor<?x256xf32> {
  %w = qgemm.dequantize %b : tensor<256x256xsi8>
         scale %s : tensor<256x2xf32> per <1 x 128>
  // expected-error @below {{has e4m3 activations and s8 weights}}
  %0 = qgemm.matmul %a, %w
         : tensor<?x256xf8E4M3FN>, tensor<256x256xf32> -> tensor<?x256xf32>
  return %0 : tensor<?x256xf32>
}

// -----

func.func @other_zeros(%a: tensor<?x256xbf16>, %b: tensor<256x256xui4>,
    %s: tensor<256x2xf32>, %z: tensor<256x2xui8>) -> tensor<?x256xf32> {
  %w = qgemm.dequantize %b : tensor<256x256xui4> zero %z : tensor<256x2xui8> per <1 x 128>
         scale %s : tensor<256x2xf32> per <1 x 128>
  // expected-error @below {{has u8 zero points, but they must be floats or u4}}
  %0 = qgemm.matmul %a, %w
         : tensor<?x256xbf16>, tensor<256x256xf32> -> tensor<?x256xf32>
  return %0 : tensor<?x256xf32>
}

// -----

func.func @transposed_fp8(%a: tensor<?x256xf8E4M3FN>, %b: tensor<256x256xf8E4M3FN>,
    %s: tensor<256x2xf32>) -> tensor<?x256xf32> {
  %w = qgemm.dequantize %b : tensor<256x256xf8E4M3FN>
         scale %s : tensor<256x2xf32> per <1 x 128>
  // expected-error @below {{needs f16 or bf16 activations for a group_index or transposed weights}}
  %0 = qgemm.matmul %a, %w transposed
         : tensor<?x256xf8E4M3FN>, tensor<256x256xf32> -> tensor<?x256xf32>
  return %0 : tensor<?x256xf32>
}

// -----

func.func @fast_halves(%a: tensor<?x64xf16>, %b: tensor<64x64xf16>) -> tensor<?x64xf16> {
  // expected-error @below {{has fast_accumulation, which only FP8 activations have}}
  %0 = qgemm.matmul %a, %b fast_accumulation : tensor<?x64xf16>, tensor<64x64xf16> -> tensor<?x64xf16>
  return %0 : tensor<?x64xf16>
}
