// RUN: qgemm-opt %s --convert-qtile-to-qthread | FileCheck %s

!matrix = !qtile.global<?x512xbf16, align 16>
!words = !qtile.shared<4x128xi64>
!operand = !qtile.operand<64x16xbf16>

// CHECK-LABEL: func @one_subtraction_removes_bias_and_zero
// CHECK:         qthread.ldmatrix %{{.+}} : vector<1xi32>
// CHECK-COUNT-4: arith.subf {{.*}} : vector<2xbf16>
// CHECK-NOT:     arith.subf
func.func @one_subtraction_removes_bias_and_zero(%i: i32, %g: !matrix) {
  %w = qtile.alloc at 0 : !words
  %z = qtile.alloc at 4096 : !qtile.shared<1x64xi8>
  %0 = qtile.decode %w[%i] k 0 as ui4 zero(%z : !qtile.shared<1x64xi8>) : !words -> !operand
  return
}

// CHECK-LABEL: func @a_scale_of_another_type_is_applied_in_f32
// CHECK: %[[WIDE:.+]] = arith.mulf {{.*}} : vector<2xf32>
// CHECK: arith.truncf %[[WIDE]] : vector<2xf32> to vector<2xbf16>
func.func @a_scale_of_another_type_is_applied_in_f32(%i: i32, %g: !matrix) {
  %w = qtile.alloc at 0 : !words
  %s = qtile.alloc at 4096 : !qtile.shared<1x64xf16>
  %0 = qtile.decode %w[%i] k 0 as si4 scale(%s : !qtile.shared<1x64xf16>) : !words -> !operand
  return
}

// CHECK-LABEL: func @the_load_does_the_transposing
// CHECK: qthread.ldmatrix transposed %{{.+}} : vector<2xi32>
func.func @the_load_does_the_transposing(%i: i32, %g: !matrix) {
  %w = qtile.alloc at 0 : !words
  %0 = qtile.decode transposed %w[%i] k 0 as f8E4M3FN : !words -> !operand
  return
}

// CHECK-LABEL: func @one_load_looks_up_a_pair
// CHECK:         qthread.sync block
// CHECK-COUNT-4: qthread.dp2a
// CHECK-NOT:     qthread.dp2a
func.func @one_load_looks_up_a_pair(%i: i32, %g: !matrix) {
  %w = qtile.alloc at 0 : !words
  %t = qtile.alloc at 4096 : !qtile.shared<256x32xi32>
  qtile.tabulate %t with !qgemm.nf4 as bf16 : !qtile.shared<256x32xi32>
  %0 = qtile.decode %w[%i] k 0 as !qgemm.nf4 table(%t : !qtile.shared<256x32xi32>) : !words -> !operand
  return
}
