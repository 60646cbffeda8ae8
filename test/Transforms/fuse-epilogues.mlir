// RUN: qgemm-opt %s --qgemm-fuse | qgemm-opt | FileCheck %s
// RUN: qgemm-opt %s --qgemm-fuse=bare-gemms | FileCheck %s --check-prefix=BARE
// RUN: qgemm-opt %s --qgemm-to-nvvm=m=8 | FileCheck %s --check-prefix=NVVM

!x = tensor<?x256xbf16>
!w = tensor<256x256xbf16>
!squares = tensor<?x256xf32>
!rows = tensor<?x1xf32>

// CHECK-LABEL: func @a_residual_joins(
// CHECK-NEXT:  qgemm.matmul
// CHECK-NEXT:  qgemm.map
// BARE-LABEL:  func @a_residual_joins(
// BARE-NEXT:   call @a_residual_joins_0(%arg0, %arg1)
// BARE-NEXT:   call @a_residual_joins_1(%{{.+}}, %arg2)
// NVVM: llvm.func @a_residual_joins(
func.func @a_residual_joins(%x: !x, %w: !w, %r: !x) -> !x {
  %y = qgemm.matmul %x, %w : !x, !w -> !x
  %h = arith.addf %y, %r : !x
  return %h : !x
}

// The squares would be twice the bytes of what they are made from.
// CHECK-LABEL: func @squares_stay_with_their_norm_0(
// CHECK-NEXT:  qgemm.matmul
// CHECK:       arith.addf
// CHECK-NOT:   arith.mulf
// CHECK-LABEL: func @squares_stay_with_their_norm_1(
// CHECK-SAME:  %arg0: tensor<?x256xbf16>)
// CHECK:       arith.mulf
// CHECK:       qgemm.reduce add
// CHECK:       math.rsqrt
// CHECK-LABEL: func @squares_stay_with_their_norm(
// CHECK-NEXT:  %[[H:.+]] = call @squares_stay_with_their_norm_0
// CHECK-NEXT:  %[[NORMED:.+]] = call @squares_stay_with_their_norm_1(%[[H]])
// CHECK-NEXT:  return %[[NORMED]], %[[H]]
// NVVM: llvm.func @squares_stay_with_their_norm_0(
// NVVM: llvm.func @squares_stay_with_their_norm_1(
func.func @squares_stay_with_their_norm(%x: !x, %w: !w, %r: !x) -> (!x, !x) {
  %y = qgemm.matmul %x, %w : !x, !w -> !x
  %h = arith.addf %y, %r : !x
  %squares = qgemm.map %h : !x -> !squares {
  ^bb0(%value: f32):
    %square = arith.mulf %value, %value : f32
    qgemm.yield %square
  }
  %sums = qgemm.reduce add %squares : !squares -> !rows
  %normed = qgemm.map %h, %sums : !x, !rows -> !x {
  ^bb0(%value: f32, %sum: f32):
    %factor = math.rsqrt %sum : f32
    %scaled = arith.mulf %value, %factor : f32
    qgemm.yield %scaled
  }
  return %normed, %h : !x, !x
}

// CHECK-LABEL: func @one_kernel_stores_two_results(
// CHECK-NEXT:  qgemm.matmul
// CHECK-NEXT:  qgemm.map
// NVVM: llvm.func @one_kernel_stores_two_results(
func.func @one_kernel_stores_two_results(%x: !x, %w: !w) -> (!x, !x) {
  %y = qgemm.matmul %x, %w : !x, !w -> !x
  %h = math.tanh %y : !x
  return %y, %h : !x, !x
}

// CHECK-LABEL: func @the_later_gemm_adds_0(
// CHECK-NEXT:  qgemm.matmul
// CHECK-NEXT:  return
// CHECK-LABEL: func @the_later_gemm_adds_1(
// CHECK-NEXT:  qgemm.matmul
// CHECK-NEXT:  qgemm.map
func.func @the_later_gemm_adds(%x: !x, %v: !w, %w: !w) -> !x {
  %0 = qgemm.matmul %x, %v : !x, !w -> !x
  %1 = qgemm.matmul %x, %w : !x, !w -> !x
  %2 = arith.addf %0, %1 : !x
  return %2 : !x
}

// CHECK-LABEL: func @no_prologue_0(
// CHECK-NEXT:  qgemm.map
// CHECK-LABEL: func @no_prologue_1(
// CHECK-NEXT:  qgemm.matmul
func.func @no_prologue(%x: !x, %w: !w) -> !x {
  %0 = math.tanh %x : !x
  %1 = qgemm.matmul %0, %w : !x, !w -> !x
  return %1 : !x
}
