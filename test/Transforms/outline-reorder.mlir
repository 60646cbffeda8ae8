// RUN: qgemm-opt %s --qgemm-outline-reorder --split-input-file --verify-diagnostics | FileCheck %s

!matrix = !qtile.global<?x64xf16, align 16>
!order = !qtile.global<1x64xi32, align 4>

// CHECK-LABEL: func @kernel_reorder
// CHECK-SAME:    threads = 32, {{.*}} persistent = false>
// CHECK:         %[[ROW:.+]] = qthread.read cluster_id
// CHECK:         qthread.grid.launch_next
// CHECK-NEXT:    qthread.grid.wait
// CHECK:         %[[ENTRIES:.+]] = qtile.read_order %arg2[%[[COLUMN:.+]]]
// CHECK:         qtile.copy %arg1[%[[ROW]], %{{.+}}] to %[[BUFFER:[0-9]+]] align 16
// CHECK:         qthread.cp_async.wait
// CHECK-NEXT:    qthread.sync block
// CHECK-NEXT:    qtile.pick %[[BUFFER]] by %[[ENTRIES]] to %arg3[%[[ROW]], %[[COLUMN]]]
// CHECK-NEXT:    return
// CHECK-LABEL: func @kernel(
// CHECK-NOT:     qtile.reorder
func.func @kernel(%m: i32, %a: !matrix, %order: !order, %workspace: !matrix) {
  qtile.reorder %a by %order to %workspace : !matrix, !order, !matrix
  qthread.grid.wait
  return
}

// -----

!matrix = !qtile.global<?x28672xf16, align 16>
!order = !qtile.global<1x28672xi32, align 16, constant>

// CHECK-LABEL: func @long_rows_and_a_constant_order_reorder
// CHECK-SAME:    threads = 448, {{.*}} splits = 2
// CHECK-COUNT-4: qtile.read_order
// CHECK-NEXT:    qthread.grid.wait
// CHECK-COUNT-4: qtile.pick
func.func @long_rows_and_a_constant_order(%m: i32, %a: !matrix, %order: !order, %workspace: !matrix) {
  qtile.reorder %a by %order to %workspace : !matrix, !order, !matrix
  return
}

// -----

!matrix = !qtile.global<?x65536xf16, align 16>
!order = !qtile.global<1x65536xi32, align 16>

// CHECK-LABEL: func @a_row_past_shared_memory_reorder
// CHECK-NOT:     {{qtile.alloc|qthread.grid}}
// CHECK:         qtile.pick %arg1 by
func.func @a_row_past_shared_memory(%m: i32, %a: !matrix, %order: !order, %workspace: !matrix)
    attributes {qgemm.arch = "sm_86"} {
  qtile.reorder %a by %order to %workspace : !matrix, !order, !matrix
  return
}

// An A100 would have room, but Ada runs this code too.
// CHECK-LABEL: func @a_row_past_a_later_card_reorder
// CHECK-NOT:     qtile.alloc
// CHECK:         qtile.pick %arg1 by
func.func @a_row_past_a_later_card(%m: i32, %a: !matrix, %order: !order, %workspace: !matrix)
    attributes {qgemm.arch = "sm_80"} {
  qtile.reorder %a by %order to %workspace : !matrix, !order, !matrix
  return
}

// CHECK-LABEL: func @a_row_that_hopper_holds_reorder
// CHECK:         qtile.alloc
func.func @a_row_that_hopper_holds(%m: i32, %a: !matrix, %order: !order, %workspace: !matrix) {
  qtile.reorder %a by %order to %workspace : !matrix, !order, !matrix
  return
}

// -----

!matrix = !qtile.global<?x64xf16, align 16>
!order = !qtile.global<1x64xi32, align 4>

func.func @conditional(%c: i1, %a: !matrix, %order: !order, %workspace: !matrix) {
  scf.if %c {
    // expected-error @below {{must always run, on the kernel's own arguments}}
    qtile.reorder %a by %order to %workspace : !matrix, !order, !matrix
  }
  return
}
