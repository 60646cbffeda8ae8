// RUN: qgemm-opt %s --qgemm-look-ahead | FileCheck %s

!ring = !qtile.ring<2>

// CHECK-LABEL: func @waits_only_if_the_peek_failed
// CHECK:       scf.for {{.*}}, %[[WAS_FULL:[a-z0-9]+]] = %false)
// CHECK:         %[[MUST_WAIT:.+]] = arith.cmpi eq, %[[WAS_FULL]], %false
// CHECK:         scf.if %[[MUST_WAIT]]
// CHECK-NEXT:      qtile.ring.wait
// CHECK:         %[[NEXT:.+]] = qtile.ring.advance
// CHECK-NEXT:    %[[IS_FULL:.+]] = qtile.ring.peek %arg1[%[[NEXT]]]
// CHECK-NEXT:    qtile.mma.wait 0
// CHECK:         scf.yield %[[NEXT]], %[[IS_FULL]]
func.func @waits_only_if_the_peek_failed(%i: i32, %r: !ring) {
  scf.for %k = %i to %i step %i iter_args(%cursor = %i) -> i32 : i32 {
    qtile.ring.wait %r[%cursor] : !ring
    qtile.mma.wait 0
    qtile.ring.release %r[%cursor] : !ring
    %next = qtile.ring.advance %r[%cursor] : !ring
    scf.yield %next : i32
  }
  return
}

// CHECK-LABEL: func @no_product_to_hide_behind
// CHECK-NOT:   qtile.ring.peek
func.func @no_product_to_hide_behind(%i: i32, %r: !ring) {
  scf.for %k = %i to %i step %i iter_args(%cursor = %i) -> i32 : i32 {
    qtile.ring.wait %r[%cursor] : !ring
    qtile.ring.release %r[%cursor] : !ring
    %next = qtile.ring.advance %r[%cursor] : !ring
    scf.yield %next : i32
  }
  return
}
