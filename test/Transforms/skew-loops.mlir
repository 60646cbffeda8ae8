// RUN: qgemm-opt %s --qgemm-pipeline --qgemm-skew-loops --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=qtile.ring

!matrix = !qtile.global<?x512xf16, align 16>
!floats = !qtile.global<1x?xf32, align 16>
!codes = !qtile.shared<64x64xf16, swizzle 128>
!scales = !qtile.shared<1x64xf32>
!sum = !qtile.fragment<64x64>

// CHECK-LABEL: func @each_trip_loads_three_ahead
// CHECK-SAME:  (%[[END:[a-z0-9]+]]:
// CHECK:       qtile.start_loads
// CHECK-NEXT:    qtile.copy %arg2
// CHECK:       scf.for %[[EARLY:.+]] = %c0{{.*}} to %c3
// CHECK:         %[[EXISTS:.+]] = arith.cmpi ult, %[[EARLY]], %[[END]]
// CHECK:         scf.if %[[EXISTS]]
// CHECK:           qtile.copy %arg1[%c0{{.*}}, %[[EARLY]]]
// CHECK:         qthread.cp_async.commit
// CHECK:       scf.for %[[K:[a-z0-9]+]] =
// CHECK:         qthread.cp_async.wait_group 2
// CHECK-NEXT:    qthread.sync block
// CHECK-NEXT:    %[[LATER:.+]] = arith.addi %[[K]], %c3
// CHECK:         %[[EXISTS:.+]] = arith.cmpi ult, %[[LATER]], %[[END]]
// CHECK-NEXT:    scf.if %[[EXISTS]]
// CHECK:           qtile.copy %arg1[%c0{{.*}}, %[[LATER]]]
// CHECK:         qthread.cp_async.commit
// CHECK-NEXT:    qtile.mma
// CHECK:       qthread.cp_async.wait
// CHECK-NEXT:  qthread.sync block
// CHECK-NEXT:  qtile.spread
func.func @each_trip_loads_three_ahead(%end: i32, %g: !matrix, %f: !floats)
    attributes {qgemm.arch = "sm_80", qgemm.schedule = #qgemm.schedule<stages = 4>} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %t = qtile.alloc : !codes
  %s = qtile.alloc : !scales
  qtile.copy %f[%c0, %c0] to %s align 16 : !floats, !scales
  scf.for %k = %c0 to %end step %c1 : i32 {
    qtile.copy %g[%c0, %k] to %t align 16 : !matrix, !codes
    %0 = qtile.mma %t[%c0], %t k 0 to 64 : !codes, !codes -> !sum
  }
  %1 = qtile.spread %s[0, %c0] step 1 : !scales -> !qtile.fragment<64x1>
  return
}

// -----

!matrix = !qtile.global<?x512xf16, align 16>
!codes = !qtile.shared<64x64xf16, swizzle 128>

func.func @a_load_needs_the_previous_trip(%end: i32, %g: !matrix) attributes {qgemm.arch = "sm_80"} {
  %c1 = arith.constant 1 : i32
  %t = qtile.alloc : !codes
  %last = scf.for %k = %c1 to %end step %c1 iter_args(%column = %c1) -> i32 : i32 {
    // expected-error @below {{must depend only on a loop's count and its cursor}}
    qtile.copy %g[%c1, %column] to %t align 16 : !matrix, !codes
    %0 = qtile.mma %t[%c1], %t k 0 to 64 : !codes, !codes -> !qtile.fragment<64x64>
    %next = arith.addi %column, %k : i32
    scf.yield %next : i32
  }
  return
}
