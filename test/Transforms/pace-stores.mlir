// RUN: qgemm-opt %s --qgemm-pace-stores --cse | qgemm-opt | FileCheck %s

!out = !qtile.global<?x256xbf16, align 16>
!stack = !qtile.global<4x?x256xbf16, align 16>
!tile = !qtile.shared<64x128xbf16, swizzle 128>

// CHECK-LABEL: func @two_parts_take_every_fourth_step
// CHECK:       %[[LAST:.+]]:3 = scf.for %[[ITEM:.+]] = {{.*}} iter_args(%[[ROW:.+]] = %{{.+}}, %[[COLUMN:.+]] = %{{.+}}, %[[WAITING:.+]] = %false)
// CHECK:         scf.for %[[STEP:.+]] = %
// CHECK:           arith.andi %{{.+}}, %[[WAITING]]
// CHECK:           %[[PART:.+]] = arith.divui %[[STEP]], %c4_i32
// CHECK:           scf.if
// CHECK-NEXT:        qtile.write_back %{{.+}} from %[[PART]] count 1 to %arg1[%[[ROW]], %[[COLUMN]]]
// CHECK-NEXT:        qthread.tma.commit
// CHECK:           qtile.mma.wait
// CHECK-NOT:     qtile.write_back
// CHECK:         scf.yield %[[ITEM]], %arg0, %true
// CHECK:       scf.if %[[LAST]]#2
// CHECK-NEXT:    qtile.write_back %{{.+}} from %c0_i32 count 2 to %arg1[%[[LAST]]#0, %[[LAST]]#1]
// CHECK-NEXT:    qthread.tma.commit
func.func @two_parts_take_every_fourth_step(%n: i32, %out: !out) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %steps = arith.constant 9 : i32
  %tile = qtile.alloc : !tile
  scf.for %item = %zero to %n step %one : i32 {
    scf.for %k = %zero to %steps step %one : i32 {
      qtile.mma.wait 1
    }
    qtile.write_back %tile from %zero count 2 to %out[%item, %n] : !tile, !out
    qthread.tma.commit
  }
  return
}

// CHECK-LABEL: func @a_tile_keeps_its_expert
// CHECK:       iter_args(%{{.+}} = %{{.+}}, %[[EXPERT:.+]] = %{{.+}}, %{{.+}} = %false)
// CHECK:       scf.if
// CHECK-NEXT:  %[[PLANE:.+]] = qtile.select %arg1[%[[EXPERT]]]
// CHECK-NEXT:  qtile.write_back {{.*}} count 2 to %[[PLANE]]
func.func @a_tile_keeps_its_expert(%n: i32, %stack: !stack) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %tile = qtile.alloc : !tile
  scf.for %item = %zero to %n step %one : i32 {
    %out = qtile.select %stack[%item] : !stack
    scf.for %k = %zero to %one step %one : i32 {
      qtile.mma.wait 1
    }
    qtile.write_back %tile from %zero count 2 to %out[%n, %n] : !tile, !out
    qthread.tma.commit
  }
  return
}

// CHECK-LABEL: func @an_unknown_count_of_steps_changes_nothing
// CHECK-NOT:   scf.if
// CHECK:       qtile.write_back
// CHECK-NOT:   scf.if
func.func @an_unknown_count_of_steps_changes_nothing(%n: i32, %out: !out) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %tile = qtile.alloc : !tile
  scf.for %item = %zero to %n step %one : i32 {
    scf.for %k = %zero to %n step %one : i32 {
      qtile.mma.wait 1
    }
    qtile.write_back %tile from %zero count 2 to %out[%item, %n] : !tile, !out
    qthread.tma.commit
  }
  return
}

// CHECK-LABEL: func @parts_are_spread_over_the_steps_of_all_chunks
// CHECK:       scf.for
// CHECK:         scf.for
// CHECK-NEXT:      arith.addi
// CHECK-NEXT:      scf.for %[[STEP:.+]] = %
// CHECK:             %[[PART:.+]] = arith.divui %[[STEP]], %c4_i32
// CHECK:             qtile.write_back %{{.+}} from %[[PART]] count 1
func.func @parts_are_spread_over_the_steps_of_all_chunks(%n: i32, %out: !out) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %chunk = arith.constant 3 : i32
  %steps = arith.constant 9 : i32
  %tile = qtile.alloc : !tile
  scf.for %item = %zero to %n step %one : i32 {
    scf.for %first = %zero to %steps step %chunk : i32 {
      %end = arith.addi %first, %chunk : i32
      scf.for %k = %first to %end step %one : i32 {
        qtile.mma.wait 1
      }
    }
    qtile.write_back %tile from %zero count 2 to %out[%item, %n] : !tile, !out
    qthread.tma.commit
  }
  return
}
