// RUN: qgemm-opt %s --qgemm-tile --qgemm-place-scales --qgemm-two-level-accumulation \
// RUN:   --qgemm-split-k | qgemm-opt | FileCheck %s
// RUN: qgemm-opt %s --qgemm-to-nvvm | FileCheck %s --check-prefix=PTX

!a = tensor<?x512xsi8>
!x = tensor<?x512xf32>
!w = tensor<256x512xf32>
!tokens = tensor<?x1xf32>
!channels = tensor<256x1xf32>
!out = tensor<?x256xf16>

// CHECK-LABEL: func @integers_until_the_zero_point_is_gone
// CHECK:       qtile.mma {{.*}} -> <64x64xi32>
// CHECK:       %[[OTHER:.+]] = qtile.receive {{.*}} -> <64x64xi32>
// CHECK-NEXT:  %[[SUM:.+]] = qtile.add %{{.+}}, %[[OTHER]]
// CHECK-NEXT:  %[[REAL:.+]] = qtile.convert %[[SUM]] minus({{.*}}<64x1xi32>, {{.*}}<1x64xi32>)
// CHECK-NEXT:  qtile.scale %[[REAL]]
// PTX: m64n64k32.s32.s8.s8
func.func @integers_until_the_zero_point_is_gone(%a: !a, %z: tensor<?x1xi32>, %sa: !tokens,
                                                 %b: tensor<256x512xsi8>, %sb: !channels) -> !out {
  %x = qgemm.dequantize %a : !a zero %z : tensor<?x1xi32> per <1 x all> scale %sa : !tokens per <1 x all>
  %w = qgemm.dequantize %b : tensor<256x512xsi8> scale %sb : !channels per <1 x all>
  %0 = qgemm.matmul %x, %w schedule <tile = [64, 64, 128], swap = false, promote = 0, split_k = 2> : !x, !w -> !out
  return %0 : !out
}

// CHECK-LABEL: func @group_scales_promote_integers
// CHECK:       %[[PARTIAL:.+]] = qtile.mma {{.*}} -> <64x64xi32>
// CHECK-NEXT:  qtile.promote %[[PARTIAL]] {{.*}} : <64x64> from !qtile.fragment<64x64xi32>
func.func @group_scales_promote_integers(%a: !a, %b: tensor<256x512xsi8>, %s: tensor<256x4xf32>) -> !out {
  %w = qgemm.dequantize %b : tensor<256x512xsi8> scale %s : tensor<256x4xf32> per <1 x 128>
  %0 = qgemm.matmul %a, %w schedule <tile = [64, 64, 128]> : !a, !w -> !out
  return %0 : !out
}

// CHECK-LABEL: func @a_float_offset_meets_row_sums
// CHECK:       qtile.decode %{{.+}} k 0 as ui4 : {{.*}} -> <64x64xi8>
// CHECK:       %[[SCALED:.+]] = qtile.scale
// CHECK:       qtile.add_product %[[SCALED]], %{{.*}} <1x16>, <64x1>
func.func @a_float_offset_meets_row_sums(%a: !a, %sums: tensor<?xf16>, %b: tensor<256x512xui4>,
                                         %s: !channels, %o: !channels) -> !out {
  %w = qgemm.dequantize %b : tensor<256x512xui4> scale %s : !channels per <1 x all>
         offset %o : !channels per <1 x all>
  %0 = qgemm.matmul %a, %w row_sums %sums : tensor<?xf16>
         schedule <tile = [16, 64, 128], swap = true, promote = 0> : !a, !w -> !out
  return %0 : !out
}

// CHECK-LABEL: func @integer_factors_are_decoded
// CHECK:       qtile.decode {{.*}} scale({{.*}} : !qtile.shared<1x64xi8>) offset({{.*}} : !qtile.shared<1x64xi8>) :
// CHECK:       qtile.convert
// CHECK:       qtile.scale
func.func @integer_factors_are_decoded(%a: !a, %b: tensor<256x512xui4>, %s: tensor<256x4xui8>,
                                       %o: tensor<256x4xsi8>, %outer: !channels) -> !out {
  %w = qgemm.dequantize %b : tensor<256x512xui4> scale %s : tensor<256x4xui8> per <1 x 128>
         offset %o : tensor<256x4xsi8> per <1 x 128> outer_scale %outer : !channels per <1 x all>
  %0 = qgemm.matmul %a, %w schedule <tile = [16, 64, 128], swap = true, promote = 0> : !a, !w -> !out
  return %0 : !out
}

// CHECK-LABEL: func @fp8_meets_integers
// CHECK:       qtile.decode {{.*}} as si4 shrink 9 : {{.*}} -> <64x128xf8E4M3FN>
// CHECK:       qtile.promote {{.*}} by(
// CHECK:       qtile.splat 5.120000e+02
// PTX: m64n16k32.f32.e4m3.e5m2
func.func @fp8_meets_integers(%a: tensor<?x512xf8E5M2>, %b: tensor<256x512xsi4>, %s: tensor<256x4xbf16>) -> !out {
  %w = qgemm.dequantize %b : tensor<256x512xsi4> scale %s : tensor<256x4xbf16> per <1 x 128>
  %0 = qgemm.matmul %a, %w schedule <tile = [16, 64, 128], swap = true> : tensor<?x512xf8E5M2>, !w -> !out
  return %0 : !out
}
