// A fused tile holds 128 outputs, and so 256 rows of the weight. At M = 128 that leaves too few tiles.

// RUN: qgemm-opt %s --qgemm-fuse=m=128 | FileCheck %s --check-prefix=APART
// RUN: qgemm-opt %s --qgemm-fuse=m=4096 | FileCheck %s --check-prefix=FUSED
// RUN: qgemm-opt %s --qgemm-fuse | FileCheck %s --check-prefix=FUSED
// RUN: qgemm-compile %s -m 128 --arch sm_90a | grep '\.entry' | count 2
// RUN: qgemm-compile %s -m 4096 --arch sm_90a | grep '\.entry' | count 1

// A given knob keeps the epilogue fused.
// RUN: qgemm-compile %s -m 128 --arch sm_90a --schedule 'split_k = 1' | grep '\.entry' | count 1

// APART-LABEL: func @gate_up_0(
// APART:       qgemm.matmul
// APART-NEXT:  return
// APART-LABEL: func @gate_up_1(
// APART-NEXT:  qgemm.silu_mul
// APART-NEXT:  qgemm.quantize

// FUSED-LABEL: func @gate_up(
// FUSED:       qgemm.matmul
// FUSED-NEXT:  qgemm.silu_mul
// FUSED-NEXT:  qgemm.quantize
func.func @gate_up(%a: tensor<?x7168xf8E4M3FN>, %a_scale: tensor<56x?xf32>,
                   %b: tensor<4096x7168xf8E4M3FN> {qgemm.constant},
                   %b_scale: tensor<32x56xf32> {qgemm.constant})
    -> (tensor<?x2048xf8E4M3FN>, tensor<?x16xf32>) {
  %x = qgemm.dequantize %a : tensor<?x7168xf8E4M3FN> scale %a_scale : tensor<56x?xf32> per <1 x 128, column_major>
  %w = qgemm.dequantize %b : tensor<4096x7168xf8E4M3FN> scale %b_scale : tensor<32x56xf32> per <128 x 128>
  %y = qgemm.matmul %x, %w : tensor<?x7168xf32>, tensor<4096x7168xf32> -> tensor<?x4096xbf16>
  %h = qgemm.silu_mul %y round_silu : tensor<?x4096xbf16> -> tensor<?x2048xbf16>
  %q, %s = qgemm.quantize %h recipe divide : tensor<?x2048xbf16> -> tensor<?x2048xf8E4M3FN>
             scale tensor<?x16xf32> per <1 x 128>
  return %q, %s : tensor<?x2048xf8E4M3FN>, tensor<?x16xf32>
}
