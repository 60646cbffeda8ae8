// RUN: qgemm-opt %s --qgemm-unfold-scales --split-input-file --verify-diagnostics | FileCheck %s

!codes = !qtile.shared<4x128xi64>
!scales = !qtile.shared<4x64xf8E8M0FNU>
!a = !qtile.shared<8x128xf8E4M3FN, swizzle 128>
!w = !qtile.operand<64x64xf8E5M2>
!sum = !qtile.fragment<64x8>

// CHECK-LABEL: func @each_block_is_promoted_alone
// CHECK:       scf.if %arg4
// CHECK-NEXT:  scf.for
// CHECK-NEXT:  %[[FIRST:.+]] = qtile.decode %arg0[%arg3] k 64 as f4E2M1FN : {{.*}} -> <64x32xf8E5M2>
// CHECK-NEXT:  %[[SCALE:.+]] = qtile.spread %arg1[2, %arg3] step 1 finite
// CHECK-NEXT:  %[[PARTIAL:.+]] = qtile.mma %[[FIRST]], %arg2 k 64 to 96
// CHECK-NEXT:  %[[TOTAL:.+]] = qtile.promote %[[PARTIAL]] {{.*}} by(%arg6, %[[SCALE]] :
// CHECK-NEXT:  qtile.decode %arg0[%arg3] k 96
// CHECK-NEXT:  qtile.spread %arg1[3, %arg3]
// CHECK-NEXT:  qtile.mma {{.*}} k 96 to 128
// CHECK-NEXT:  qtile.promote {{.*}} into %[[TOTAL]]
// CHECK:       } else {
// CHECK-NEXT:  scf.for
// CHECK-NEXT:  qtile.decode %arg0[%arg3] k 64 as f4E2M1FN scale(%arg1 : {{[^)]*}}) :
// CHECK-NEXT:  qtile.mma {{.*}} k 64 to 128
func.func @each_block_is_promoted_alone(%codes: !codes, %scales: !scales, %a: !a, %i: i32, %wide: i1,
                                        %zero: !sum, %tokens: !qtile.fragment<1x8>) -> !sum {
  %sum = scf.for %step = %i to %i step %i iter_args(%total = %zero) -> !sum : i32 {
    %w = qtile.decode %codes[%i] k 64 as f4E2M1FN scale(%scales : !scales) wide %wide : !codes -> !w
    %0 = qtile.mma %w, %a k 64 to 128 : !w, !a -> !sum
    %1 = qtile.promote %0 into %total by(%tokens : !qtile.fragment<1x8>) : !sum
    scf.yield %1 : !sum
  }
  return %sum : !sum
}

// -----

!codes = !qtile.shared<4x128xi64>
!scales = !qtile.shared<4x64xf8E8M0FNU>
!a = !qtile.shared<8x128xf8E4M3FN, swizzle 128>
!w = !qtile.operand<64x64xf8E5M2>
!sum = !qtile.fragment<64x8>

func.func @no_promotion(%codes: !codes, %scales: !scales, %a: !a, %i: i32, %wide: i1, %zero: !sum) -> !sum {
  %sum = scf.for %step = %i to %i step %i iter_args(%total = %zero) -> !sum : i32 {
    // expected-error @+1 {{may be wide, so its product must be a partial sum that is promoted}}
    %w = qtile.decode %codes[%i] k 0 as f4E2M1FN scale(%scales : !scales) wide %wide : !codes -> !w
    %0 = qtile.mma %w, %a k 0 to 64 into %total : !w, !a -> !sum
    scf.yield %0 : !sum
  }
  return %sum : !sum
}

// -----

!codes = !qtile.shared<4x128xi64>

func.func @integers(%codes: !codes, %i: i32) {
  // expected-error @+1 {{makes f8E5M2 only from f4E2M1FN}}
  %w = qtile.decode %codes[%i] k 0 as ui4 : !codes -> !qtile.operand<64x64xf8E5M2>
  return
}

// -----

!codes = !qtile.shared<4x128xi64>

func.func @no_scale(%codes: !codes, %i: i32, %wide: i1) {
  // expected-error @+1 {{can be wide only if it folds a scale into f8E5M2}}
  %w = qtile.decode %codes[%i] k 0 as f4E2M1FN wide %wide : !codes -> !qtile.operand<64x64xf8E5M2>
  return
}
