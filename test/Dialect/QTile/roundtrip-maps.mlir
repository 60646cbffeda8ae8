// RUN: qgemm-opt %s | qgemm-opt | FileCheck %s
// RUN: qgemm-opt %s --mlir-print-op-generic | qgemm-opt | FileCheck %s

!matrix = !qtile.global<?x64xf16, align 16>
!sum = !qtile.fragment<64x16>
!per_row = !qtile.fragment<64x1>

// CHECK-LABEL: func @fragments
func.func @fragments(%i: i32, %g: !matrix, %rows: !per_row) {
  // CHECK: qtile.load %{{.+}}[%{{.+}}, %{{.+}}] from 32 width 32 transposed inside : {{.*}} -> <64x16>
  %0 = qtile.load %g[%i, %i] from 32 width 32 transposed inside : !matrix -> !sum
  // CHECK: qtile.fetch %arg1[%arg0, %arg0] : {{.*}} -> f32
  %1 = qtile.fetch %g[%i, %i] : !matrix -> f32
  // CHECK: qtile.map %0, %arg2, %1 : !qtile.fragment<64x16>, !qtile.fragment<64x1>, f32 -> !qtile.fragment<64x16>
  // CHECK: %[[VALUE:.+]] = math.fma
  // CHECK-NEXT: qgemm.yield %[[VALUE]]
  %2 = qtile.map %0, %rows, %1 : !sum, !per_row, f32 -> !sum {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %value = math.fma %a, %b, %c : f32
    qgemm.yield %value
  }
  return
}

// CHECK-LABEL: func @runs
func.func @runs(%i: i32, %left: !qtile.run, %right: !qtile.run) {
  // CHECK: %[[EVEN:.+]], %[[ODD:.+]] = qtile.run.unzip %arg1, %arg2
  %even, %odd = qtile.run.unzip %left, %right
  // CHECK: qtile.run.clip %[[EVEN]] at %arg0 width 40 {fill = -1.000000e+00 : f32}
  %0 = qtile.run.clip %even at %i width 40 {fill = -1.0 : f32}
  // CHECK: qtile.run.reduce max %0, %[[ODD]] over 8
  %1 = qtile.run.reduce max %0, %odd over 8
  return
}
