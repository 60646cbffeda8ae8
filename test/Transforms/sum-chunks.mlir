// RUN: qgemm-opt %s --qgemm-sum-chunks --split-input-file --verify-diagnostics | FileCheck %s

!halves = !qtile.global<?x256xbf16, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>

// CHECK-LABEL: func @each_chunk_starts_from_zero
// CHECK:       qtile.zero
// CHECK:       %[[NONE:.+]] = qtile.zero
// CHECK:       %[[ALL:.+]] = scf.for %[[FIRST:.+]] = %c0_i32 to %c8_i32 step %c3_i32 iter_args(%[[TOTAL:.+]] = %[[NONE]])
// CHECK:         %[[NEXT:.+]] = arith.addi %[[FIRST]], %c3_i32
// CHECK:         %[[END:.+]] = arith.minsi %[[NEXT]], %c8_i32
// CHECK:         %[[ZERO:.+]] = qtile.zero
// CHECK:         %[[SUM:.+]] = scf.for %{{.+}} = %[[FIRST]] to %[[END]] step %c1_i32 iter_args(%{{.+}} = %[[ZERO]])
// CHECK-NOT:     chunk_steps
// CHECK:         %[[MORE:.+]] = qtile.add %[[TOTAL]], %[[SUM]]
// CHECK-NEXT:    scf.yield %[[MORE]]
// CHECK:       qtile.store %[[ALL]]
func.func @each_chunk_starts_from_zero(%i: i32, %t: !codes, %out: !halves)
    attributes {qgemm.schedule = #qgemm.schedule<split_k = 1>} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c8 = arith.constant 8 : i32
  scf.for %tile = %i to %c8 step %c1 : i32 {
    %zero = qtile.zero : !sum
    %0 = scf.for %k = %c0 to %c8 step %c1 iter_args(%sum = %zero) -> !sum : i32 {
      %1 = qtile.mma %t[%i], %t k 0 to 128 into %sum : !codes, !codes -> !sum
      scf.yield %1 : !sum
    } {qtile.chunk_steps = 3 : i32}
    qtile.store %0 to %out[%tile, %c0] : !sum, !halves
  }
  return
}

// -----

!sum = !qtile.fragment<64x64>

func.func @not_from_zero(%start: !sum) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  // expected-error @below {{must sum fragments from zero, to have chunks}}
  %0 = scf.for %k = %c0 to %c1 step %c1 iter_args(%sum = %start) -> !sum : i32 {
    scf.yield %sum : !sum
  } {qtile.chunk_steps = 3 : i32}
  return
}
