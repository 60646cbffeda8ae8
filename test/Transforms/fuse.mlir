// RUN: qgemm-opt %s --qgemm-fuse | qgemm-opt | FileCheck %s
// RUN: qgemm-opt %s --qgemm-fuse=separate | FileCheck %s --check-prefix=SEPARATE
// RUN: qgemm-opt %s --qgemm-to-nvvm | FileCheck %s --check-prefix=NVVM --implicit-check-not=call

!x = tensor<?x256xbf16>
!w = tensor<512x256xbf16>
!y = tensor<?x512xbf16>
!q = tensor<?x256xf8E4M3FN>
!groups = tensor<?x2xf32>
!tokens = tensor<?x1xf32>

// CHECK-LABEL: func @one_kernel_is_left_alone(
// CHECK-NEXT:  qgemm.matmul
// CHECK-NEXT:  qgemm.silu_mul
// CHECK-NEXT:  qgemm.quantize
// SEPARATE-LABEL: func @one_kernel_is_left_alone(
// SEPARATE-NEXT:  call @one_kernel_is_left_alone_0
// SEPARATE-NEXT:  call @one_kernel_is_left_alone_1
// SEPARATE-NEXT:  call @one_kernel_is_left_alone_2
// NVVM: llvm.func @one_kernel_is_left_alone(
func.func @one_kernel_is_left_alone(%x: !x, %w: !w) -> (!q, !groups) {
  %y = qgemm.matmul %x, %w : !x, !w -> !y
  %h = qgemm.silu_mul %y round_silu : !y -> !x
  %q, %s = qgemm.quantize %h recipe divide : !x -> !q scale !groups per <1 x 128>
  return %q, %s : !q, !groups
}

// No block of a GEMM has a whole row.
// CHECK-LABEL: func @per_token_0(
// CHECK-SAME:  {qgemm.constant}
// CHECK-NEXT:  qgemm.matmul
// CHECK-NEXT:  qgemm.silu_mul
// CHECK-LABEL: func @per_token_1(
// CHECK-SAME:  {qgemm.alignment = 4 : i64}
// CHECK-NEXT:  qgemm.quantize
// NVVM: llvm.func @per_token_0(
// NVVM: llvm.func @per_token_1(
func.func @per_token(%x: !x, %w: !w {qgemm.constant}) -> (!q {qgemm.alignment = 4}, !tokens) {
  %y = qgemm.matmul %x, %w : !x, !w -> !y
  %h = qgemm.silu_mul %y : !y -> !x
  %q, %s = qgemm.quantize %h : !x -> !q scale !tokens per <1 x all>
  return %q, %s : !q, !tokens
}

// CHECK-LABEL: func @a_returned_value_is_stored_0(
// CHECK-NEXT:  qgemm.matmul
// CHECK-NEXT:  return
// CHECK-LABEL: func @a_returned_value_is_stored_1(
// CHECK-NEXT:  qgemm.silu_mul
// CHECK-NEXT:  qgemm.quantize
func.func @a_returned_value_is_stored(%x: !x, %w: !w) -> (!y, !q) {
  %y = qgemm.matmul %x, %w : !x, !w -> !y
  %h = qgemm.silu_mul %y : !y -> !x
  %q, %s = qgemm.quantize %h : !x -> !q scale !tokens per <1 x all>
  return %y, %q : !y, !q
}

// CHECK-LABEL: func @each_gemm_dequantizes_1(
// CHECK-NEXT:  qgemm.dequantize
// CHECK-LABEL: func @each_gemm_dequantizes_2(
// CHECK-NEXT:  qgemm.dequantize
// CHECK-LABEL: func @each_gemm_dequantizes(
// CHECK-NOT:   qgemm.dequantize
// CHECK:       return
func.func @each_gemm_dequantizes(%x: !x, %b: tensor<512x256xf8E4M3FN>) -> (!y, !y) {
  %q, %s = qgemm.quantize %x : !x -> !q scale !groups per <1 x 128>
  %a = qgemm.dequantize %q : !q scale %s : !groups per <1 x 128>
  %0 = qgemm.matmul %a, %b : tensor<?x256xf32>, tensor<512x256xf8E4M3FN> -> !y
  %1 = qgemm.matmul %a, %b : tensor<?x256xf32>, tensor<512x256xf8E4M3FN> -> !y
  return %0, %1 : !y, !y
}

// CHECK-LABEL: func @other_live_rows(
// CHECK-NEXT:  call @other_live_rows_0(%arg0, %arg1)
// CHECK-NEXT:  call @other_live_rows_1(%{{.+}}, %arg2)
func.func @other_live_rows(%y: tensor<2x?x512xf16>, %c: tensor<2xi32>, %d: tensor<2xi32>)
    -> tensor<2x?x256xsi8> {
  %h = qgemm.silu_mul %y live_rows %c : tensor<2xi32> : tensor<2x?x512xf16> -> tensor<2x?x256xf16>
  %q, %s = qgemm.quantize %h live_rows %d : tensor<2xi32> : tensor<2x?x256xf16> -> tensor<2x?x256xsi8>
             scale tensor<2x?x1xf32> per <1 x all>
  return %q : tensor<2x?x256xsi8>
}
