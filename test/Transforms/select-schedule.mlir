// RUN: qgemm-opt %s --qgemm-select-schedule=m=8 | FileCheck %s

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

// CHECK-LABEL: func @given_knobs_are_kept_and_the_rest_filled
// CHECK: schedule <tile = [64, 128, 256], swap = {{.*}}, stages = 3, {{.*}}, stream = {{true|false}}, wgmma = true, defer_next = {{true|false}}>
func.func @given_knobs_are_kept_and_the_rest_filled(%a: !a, %b: !b) -> !out {
  %0 = qgemm.matmul %a, %b schedule <tile = [64, 128, 256], stages = 3>
         : !a, !b -> !out
  return %0 : !out
}

// CHECK-LABEL: func @few_rows_take_the_narrow_side
// CHECK: tile = [8, {{.*}}], swap = true
func.func @few_rows_take_the_narrow_side(%a: tensor<?x4096xf8E4M3FN>, %b: tensor<4096x4096xf8E4M3FN>) -> tensor<?x4096xbf16> {
  %0 = qgemm.matmul %a, %b
         : tensor<?x4096xf8E4M3FN>, tensor<4096x4096xf8E4M3FN> -> tensor<?x4096xbf16>
  return %0 : tensor<?x4096xbf16>
}

// CHECK-LABEL: func @fixed_rows_override_the_option
// CHECK: tile = [{{[0-9][0-9][0-9]}}, {{.*}} split_k = 1
func.func @fixed_rows_override_the_option(%a: tensor<4096x4096xf8E4M3FN>, %b: tensor<4096x4096xf8E4M3FN>) -> tensor<4096x4096xbf16> {
  %0 = qgemm.matmul %a, %b
         : tensor<4096x4096xf8E4M3FN>, tensor<4096x4096xf8E4M3FN> -> tensor<4096x4096xbf16>
  return %0 : tensor<4096x4096xbf16>
}

// CHECK-LABEL: func @promotes_by_default
// CHECK: promote = 128
func.func @promotes_by_default(%a: !a, %b: !b) -> !out {
  %0 = qgemm.matmul %a, %b : !a, !b -> !out
  return %0 : !out
}

// CHECK-LABEL: func @fast_mode_does_not_promote
// CHECK: promote = 0
func.func @fast_mode_does_not_promote(%a: !a, %b: !b) -> !out {
  %0 = qgemm.matmul %a, %b fast_accumulation : !a, !b -> !out
  return %0 : !out
}
