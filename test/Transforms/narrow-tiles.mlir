// RUN: qgemm-opt %s --qgemm-narrow-tiles --split-input-file --verify-diagnostics | FileCheck %s

!tall = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!wide = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>

// CHECK-LABEL: func @the_narrowest_that_holds_the_rows
// CHECK:       %[[LIVE:.+]] = qthread.uniform %arg4
// CHECK:       arith.cmpi sle, %[[LIVE]], %c32
// CHECK-NEXT:  scf.if
// CHECK-NEXT:  qtile.zero : <64x32>
// CHECK-NEXT:  scf.for
// CHECK-NEXT:  qtile.spread {{.*}} -> <1x32>
// CHECK-NEXT:  qtile.spread {{.*}} -> <64x1>
// CHECK-NEXT:  qtile.mma {{.*}} -> <64x32>
// CHECK:       qtile.pad {{.*}} : <64x32> -> <64x64>
// CHECK:       arith.cmpi sle, %[[LIVE]], %c48
// CHECK:       qtile.pad {{.*}} : <64x48> -> <64x64>
// CHECK:       qtile.mma {{.*}} -> <64x64>
// CHECK-NOT:   qtile.pad
func.func @the_narrowest_that_holds_the_rows(%b: !tall, %a: !wide, %scales: !qtile.shared<1x64xf32>,
                                             %i: i32, %live: i32) -> !sum {
  %zero = qtile.zero live %live of [32, 48] : !sum
  %sum = scf.for %step = %i to %i step %i iter_args(%total = %zero) -> !sum : i32 {
    %tokens = qtile.spread %scales[0] step 1 : <1x64xf32> -> <1x64>
    %channels = qtile.spread %scales[0, %i] step 1 : <1x64xf32> -> <64x1>
    %0 = qtile.mma %b[%i], %a k 0 to 128 : !tall, !wide -> !sum
    %1 = qtile.promote %0 into %total
        by(%tokens, %channels : !qtile.fragment<1x64>, !qtile.fragment<64x1>) : !sum
    scf.yield %1 : !sum
  }
  return %sum : !sum
}

// -----

!sum = !qtile.fragment<64x64>

// CHECK-LABEL: func @no_live_column_only_turns_the_ring
// CHECK:       arith.cmpi sle, {{.*}}, %c0
// CHECK:       scf.for
// CHECK-NEXT:    qtile.ring.wait
// CHECK-NEXT:    qtile.ring.release
// CHECK-NEXT:    scf.yield
// CHECK:       else
// CHECK:       qtile.mma
func.func @no_live_column_only_turns_the_ring(%t: !qtile.shared<64x128xf8E4M3FN, swizzle 128>,
                                              %r: !qtile.ring<2>, %i: i32) -> !sum {
  %zero = qtile.zero live %i of [0] : !sum
  %sum = scf.for %step = %i to %i step %i iter_args(%total = %zero) -> !sum : i32 {
    qtile.ring.wait %r[%step] : !qtile.ring<2>
    %0 = qtile.mma %t[%i], %t k 0 to 128
        : !qtile.shared<64x128xf8E4M3FN, swizzle 128>, !qtile.shared<64x128xf8E4M3FN, swizzle 128> -> !sum
    qthread.fence async_proxy
    qtile.ring.release %r[%step] : !qtile.ring<2>
    %1 = qtile.promote %0 into %total : !sum
    scf.yield %1 : !sum
  }
  return %sum : !sum
}

// -----

func.func @widths_lie_below_the_whole(%i: i32) {
  // expected-error @+1 {{multiples of 8 below its own}}
  %zero = qtile.zero live %i of [32, 64] : !qtile.fragment<64x64>
  return
}

// -----

!sum = !qtile.fragment<64x64>

func.func @a_fragment_from_outside(%partial: !sum, %i: i32) -> !sum {
  %zero = qtile.zero live %i of [32] : !sum
  // expected-error @+1 {{must take no fragments but like zeros, to be narrowed}}
  %sum = scf.for %step = %i to %i step %i iter_args(%total = %zero) -> !sum : i32 {
    %0 = qtile.promote %partial into %total : !sum
    scf.yield %0 : !sum
  }
  return %sum : !sum
}

// -----

func.func @padding_adds_columns(%sum: !qtile.fragment<64x64>) {
  // expected-error @+1 {{cannot make '!qtile.fragment<64x32>' from '!qtile.fragment<64x64>'}}
  %0 = qtile.pad %sum : <64x64> -> <64x32>
  return
}
