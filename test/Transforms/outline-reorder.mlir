// RUN: qgemm-opt %s --qgemm-outline-reorder --split-input-file --verify-diagnostics | FileCheck %s

!matrix = !qtile.global<?x64xf16, align 16>
!order = !qtile.global<1x64xi32, align 4>

// CHECK-LABEL: func @kernel_reorder
// CHECK-NEXT:    qthread.grid.wait
// CHECK-NEXT:    qthread.grid.launch_next
// CHECK-NEXT:    qtile.reorder %arg1 by %arg2 to %arg3
// CHECK-NEXT:    return
// CHECK-LABEL: func @kernel(
// CHECK-NOT:     qtile.reorder
func.func @kernel(%m: i32, %a: !matrix, %order: !order, %workspace: !matrix) {
  qtile.reorder %a by %order to %workspace : !matrix, !order, !matrix
  qthread.grid.wait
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
