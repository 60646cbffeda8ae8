// RUN: qgemm-opt %s --qgemm-to-nvvm=m=8 | FileCheck %s --implicit-check-not=qtile. \
// RUN:   --implicit-check-not=qthread.

// Each pass leaves text that the next one can take up.
// RUN: qgemm-opt %s --qgemm-select-schedule=m=8 | qgemm-opt --qgemm-tile \
// RUN:   | qgemm-opt --qgemm-place-scales | qgemm-opt --qgemm-two-level-accumulation \
// RUN:   | qgemm-opt --qgemm-split-k | qgemm-opt --qgemm-stage-stores | qgemm-opt --qgemm-sum-chunks \
// RUN:   | qgemm-opt --qgemm-pipeline | qgemm-opt --qgemm-warp-specialize \
// RUN:   | qgemm-opt --qgemm-overlap-mma | qgemm-opt --qgemm-look-ahead | qgemm-opt --qgemm-pace-stores \
// RUN:   | qgemm-opt --qgemm-plan-shared-memory | qgemm-opt --convert-qtile-to-qthread \
// RUN:   | qgemm-opt --convert-qthread-to-nvvm | FileCheck %s

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

// CHECK-LABEL: llvm.func @split(
// CHECK-SAME:  nvvm.cluster_dim = array<i32: 2, 1, 1>, nvvm.kernel
// CHECK:       wgmma.mma_async.sync.aligned.m64n8k32
// CHECK:       st.async
func.func @split(%a: !a, %b: !b, %s: tensor<2x4xf32>) -> !out {
  %w = qgemm.dequantize %b : !b scale %s : tensor<2x4xf32> per <128 x 128>
  %0 = qgemm.matmul %a, %w schedule <swap = true, split_k = 2>
         : !a, tensor<256x512xf32> -> !out
  return %0 : !out
}

// CHECK-LABEL: llvm.func @fast(
// CHECK:       wgmma.wait_group.sync.aligned 1;
func.func @fast(%a: !a, %b: !b) -> !out {
  %0 = qgemm.matmul %a, %b fast_accumulation schedule <tile = [64, 64, 128]> : !a, !b -> !out
  return %0 : !out
}
