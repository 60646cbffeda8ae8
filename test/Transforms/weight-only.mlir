// RUN: qgemm-opt %s --qgemm-tile | FileCheck %s --check-prefix=TILE
// RUN: qgemm-opt %s --qgemm-tile --qgemm-two-level-accumulation --qgemm-pipeline \
// RUN:   --qgemm-warp-specialize --qgemm-overlap-mma | FileCheck %s --check-prefix=OVERLAP

!a = tensor<?x512xbf16>
!b = tensor<512x512xsi4>
!w = tensor<512x512xf32>
!groups = tensor<512x4xbf16>

// Codes are packed words, and scales are column-major whatever the source says.
// TILE-LABEL: func @decoded_scales
// TILE-SAME:  !qtile.global<32x512xi64, align 16>{{.*}}!qtile.global<4x512xbf16, align 16>
// TILE:       %[[W:.+]] = qtile.decode %{{.+}} k 0 as si4 scale(
// TILE-NEXT:  qtile.mma %[[W]], %{{.+}} k 0 to 64 into

// More than two operands to a trip are finished within it.
// OVERLAP-LABEL:   func @decoded_scales
// OVERLAP-COUNT-2: qtile.mma.wait 1
// OVERLAP:         qtile.mma.issue
// OVERLAP-NEXT:    qthread.fence async_proxy
// OVERLAP-NEXT:    qtile.mma.wait 0
// OVERLAP-NEXT:    qtile.ring.release
func.func @decoded_scales(%a: !a, %b: !b, %s: !groups) -> !a {
  %w = qgemm.dequantize %b : !b scale %s : !groups per <1 x 128>
  %0 = qgemm.matmul %a, %w schedule <tile = [16, 64, 256], swap = true, promote = 0> : !a, !w -> !a
  return %0 : !a
}

// TILE-LABEL: func @promoted_scales
// TILE:       %[[S:.+]] = qtile.spread
// TILE-NEXT:  %[[W:.+]] = qtile.decode %{{.+}} k 0 as si4 :
// TILE-NEXT:  qtile.mma %[[W]], {{.*}} by(%[[S]]

// OVERLAP-LABEL: func @promoted_scales
// OVERLAP:       qtile.mma.issue
// OVERLAP-NEXT:  qtile.decode %{{.+}} k 128
// OVERLAP:       qtile.mma.wait 0
func.func @promoted_scales(%a: !a, %b: !b, %s: !groups) -> !a {
  %w = qgemm.dequantize %b : !b scale %s : !groups per <1 x 128>
  %0 = qgemm.matmul %a, %w schedule <tile = [16, 64, 256], swap = true, promote = 128> : !a, !w -> !a
  return %0 : !a
}

// The scale changes with every value of K, so it cannot be promoted.
// TILE-LABEL: func @transposed
// TILE-SAME:  !qtile.global<32x512xi64, align 16>{{.*}}!qtile.global<4x512xbf16, align 16>
// TILE:       qtile.decode transposed {{.*}} scale(
func.func @transposed(%a: !a, %b: !b, %s: !groups) -> !a {
  %w = qgemm.dequantize %b : !b scale %s : !groups per <1 x 128>
  %0 = qgemm.matmul %a, %w transposed schedule <tile = [16, 64, 256], swap = true, promote = 128> : !a, !w -> !a
  return %0 : !a
}

// TILE-LABEL: func @act_order_gathers_a
// TILE:       qtile.reorder %arg1 by %arg4 to %arg5
// TILE:       qtile.copy %arg5{{.*}} align 16
func.func @act_order_gathers_a(%a: !a, %b: !b, %s: !groups, %g: tensor<512xi32>) -> !a {
  %w = qgemm.dequantize %b : !b scale %s : !groups per <1 x 128> group_index %g : tensor<512xi32>
  %0 = qgemm.matmul %a, %w schedule <tile = [16, 64, 256], swap = true> : !a, !w -> !a
  return %0 : !a
}

// Each of 8 groups may end in 16 gaps, and each square has a scale.
// TILE-LABEL: func @uneven_groups_widen_the_sum
// TILE-SAME:  !qtile.global<?x512xbf16, align 16>{{.*}}!qtile.global<32x640xi64, align 16>{{.*}}!qtile.global<40x512xbf16, align 16>
// TILE:       qtile.reorder {{.*}} : <?x512xbf16, {{.*}}<1x640xi32, {{.*}}<?x640xbf16
func.func @uneven_groups_widen_the_sum(%a: !a, %b: !b, %s: tensor<512x8xbf16>, %g: tensor<512xi32>) -> !a {
  %w = qgemm.dequantize %b : !b scale %s : tensor<512x8xbf16> per <1 x 128> group_index %g : tensor<512xi32>
  %0 = qgemm.matmul %a, %w schedule <tile = [16, 64, 256], swap = true> : !a, !w -> !a
  return %0 : !a
}

// TILE-LABEL: func @transposed_act_order_scatters_the_output
// TILE:       qtile.gather %arg5{{.*}} order(%arg4
// TILE:       qtile.store transposed {{.*}} order(%arg4
func.func @transposed_act_order_scatters_the_output(%a: !a, %b: !b, %s: !groups, %g: tensor<512xi32>,
                                                    %bias: tensor<512xf32> {qgemm.alignment = 16}) -> !a {
  %w = qgemm.dequantize %b : !b scale %s : !groups per <1 x 128> group_index %g : tensor<512xi32>
  %0 = qgemm.matmul %a, %w transposed bias %bias : tensor<512xf32>
         schedule <tile = [16, 64, 256], swap = true> : !a, !w -> !a
  return %0 : !a
}

// TILE-LABEL: func @the_epilogue_undoes_a_shrink
// TILE:       qtile.decode {{.*}} as f4E2M1FN shrink 7
// TILE:       %[[UNDO:.+]] = qtile.splat 1.280000e+02
// TILE-NEXT:  qtile.scale %{{.+}} by(%[[UNDO]]
func.func @the_epilogue_undoes_a_shrink(%a: !a, %b: tensor<512x512xf4E2M1FN>, %s: tensor<512x32xf8E4M3FN>) -> !a {
  %w = qgemm.dequantize %b : tensor<512x512xf4E2M1FN> scale %s : tensor<512x32xf8E4M3FN> per <1 x 16>
  %0 = qgemm.matmul %a, %w schedule <tile = [16, 64, 256], swap = true, promote = 0> : !a, !w -> !a
  return %0 : !a
}
