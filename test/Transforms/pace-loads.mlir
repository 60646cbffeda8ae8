// RUN: qgemm-opt %s --qgemm-pace-loads | qgemm-opt | FileCheck %s

!weights = !qtile.global<256x512xi64, align 16, constant>
!tile = !qtile.shared<4x256xi64>
!ring = !qtile.ring<2>

// Time runs from before the first tile. A trip asks for 8 KiB in each of two
// blocks of a stream, and the first waits for nothing.
// CHECK-LABEL: func @a_fill_waits_for_its_turn
// CHECK:       %[[START:.+]] = qthread.clock
// CHECK-NEXT:  scf.for
// CHECK-NEXT:  scf.for
// CHECK-NEXT:  qtile.ring.fill
// CHECK-NEXT:  qtile.copy
// CHECK-NOT:   among
// CHECK:       %[[BLOCKS:.+]] = arith.muli %arg1, %c2_i32
// CHECK:       %[[RESIDENT:.+]] = arith.minsi %[[BLOCKS]], %c132_i32
// CHECK:       arith.muli %[[RESIDENT]], %c8192_i32
// CHECK-NOT:   scf.if
// CHECK:       qtile.pace %{{.+}} from %[[START]]
func.func @a_fill_waits_for_its_turn(%i: i32, %streams: i32, %b: !weights)
    attributes {qgemm.schedule = #qgemm.schedule<split_k = 2>} {
  %r = qtile.ring.create readers 4 blocks 1 : !ring
  %w = qtile.alloc : !tile
  scf.for %item = %i to %i step %i : i32 {
    scf.for %step = %i to %i step %i : i32 {
      qtile.ring.fill %r[%i] : !ring {
        qtile.copy %b[%item, %step] to %w align 16 stream among %streams : !weights, !tile
      }
      %0 = qtile.decode %w[%i] k 0 as si4 : !tile -> !qtile.operand<64x64xbf16>
    }
  }
  return
}

// CHECK-LABEL: func @weights_that_are_not_decoded_wait_in_one_round
// CHECK:       %[[IS_FIRST:.+]] = arith.cmpi ult, %{{.+}}, %c3_i32
// CHECK-NEXT:  scf.if %[[IS_FIRST]]
// CHECK:       qtile.pace
func.func @weights_that_are_not_decoded_wait_in_one_round(%i: i32, %b: !weights)
    attributes {qgemm.schedule = #qgemm.schedule<stages = 3>} {
  %r = qtile.ring.create readers 4 blocks 1 : !ring
  %w = qtile.alloc : !tile
  scf.for %step = %i to %i step %i : i32 {
    qtile.ring.fill %r[%i] : !ring {
      qtile.copy %b[%i, %step] to %w align 16 stream among %i : !weights, !tile
    }
  }
  return
}

// CHECK-LABEL: func @other_fills_do_not
// CHECK-NOT:   {{qthread.clock|qtile.pace}}
func.func @other_fills_do_not(%i: i32, %b: !weights) {
  %r = qtile.ring.create readers 4 blocks 1 : !ring
  %w = qtile.alloc : !tile
  scf.for %step = %i to %i step %i : i32 {
    qtile.ring.fill %r[%i] : !ring {
      qtile.copy %b[%i, %step] to %w align 16 stream : !weights, !tile
    }
  }
  return
}
