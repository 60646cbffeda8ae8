// RUN: qgemm-opt %s --qgemm-unroll-steps | FileCheck %s

!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>

// CHECK-LABEL: func @the_second_product_names_the_first
// CHECK:       scf.for {{.*}} step %c2
// CHECK:         %[[SPENT:.+]] = qtile.mma.wait
// CHECK:         qtile.promote %[[SPENT]]
// CHECK:         qtile.mma.issue {{.*}} into %[[SPENT]] overwrite
// CHECK:         qtile.promote
// CHECK-NEXT:    scf.yield
func.func @the_second_product_names_the_first(%t: !codes, %zero: !sum) -> !sum
    attributes {qgemm.schedule = #qgemm.schedule<warpgroups = 2>} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %steps = arith.constant 6 : i32
  %sum = scf.for %k = %c0 to %steps step %c1 iter_args(%total = %zero) -> !sum : i32 {
    %0 = qtile.mma.issue %t[%c0], %t k 0 to 128 : !codes, !codes -> !sum
    %1 = qtile.mma.wait 0, %0 : !sum
    %2 = qtile.promote %1 into %total : !sum
    scf.yield %2 : !sum
  }
  return %sum : !sum
}

// CHECK-LABEL: func @each_of_four_names_the_last
// CHECK:       scf.for {{.*}} step %c4
// CHECK-COUNT-2: qtile.mma.issue {{.*}} overwrite
// CHECK:         %[[SPENT:.+]] = qtile.mma.wait
// CHECK:         qtile.mma.issue {{.*}} into %[[SPENT]] overwrite
// CHECK-NOT:     qtile.mma.issue
func.func @each_of_four_names_the_last(%t: !codes, %zero: !sum) -> !sum
    attributes {qgemm.schedule = #qgemm.schedule<warpgroups = 2>} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %steps = arith.constant 8 : i32
  %sum = scf.for %k = %c0 to %steps step %c1 iter_args(%total = %zero) -> !sum : i32 {
    %0 = qtile.mma.issue %t[%c0], %t k 0 to 128 : !codes, !codes -> !sum
    %1 = qtile.mma.wait 0, %0 : !sum
    %2 = qtile.promote %1 into %total : !sum
    scf.yield %2 : !sum
  }
  return %sum : !sum
}

// CHECK-LABEL: func @a_tall_tile_takes_two_steps
// CHECK:         scf.for {{.*}} step %c2
// CHECK-COUNT-2: qtile.mma.issue
// CHECK-NOT:     qtile.mma.issue
func.func @a_tall_tile_takes_two_steps(%t: !codes, %zero: !sum) -> !sum attributes {
    qgemm.schedule = #qgemm.schedule<tile = [192, 64, 128], warpgroups = 3, stream = false>} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %steps = arith.constant 8 : i32
  %sum = scf.for %k = %c0 to %steps step %c1 iter_args(%total = %zero) -> !sum : i32 {
    %0 = qtile.mma.issue %t[%c0], %t k 0 to 128 : !codes, !codes -> !sum
    %1 = qtile.mma.wait 0, %0 : !sum
    %2 = qtile.promote %1 into %total : !sum
    scf.yield %2 : !sum
  }
  return %sum : !sum
}

// CHECK-LABEL: func @an_odd_count_stays_rolled
// CHECK:       qtile.mma.issue
// CHECK-NOT:   qtile.mma.issue
func.func @an_odd_count_stays_rolled(%t: !codes, %zero: !sum) -> !sum
    attributes {qgemm.schedule = #qgemm.schedule<warpgroups = 2>} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %steps = arith.constant 7 : i32
  %sum = scf.for %k = %c0 to %steps step %c1 iter_args(%total = %zero) -> !sum : i32 {
    %0 = qtile.mma.issue %t[%c0], %t k 0 to 128 : !codes, !codes -> !sum
    %1 = qtile.mma.wait 0, %0 : !sum
    %2 = qtile.promote %1 into %total : !sum
    scf.yield %2 : !sum
  }
  return %sum : !sum
}
