// RUN: qgemm-opt %s --qgemm-tile --cse | qgemm-opt | FileCheck %s

!x = tensor<?x256xbf16>
!w = tensor<256x256xbf16>
!half = tensor<?x128xbf16>
!rows = tensor<?x1xf32>

// Operands that fit the spare registers are loaded before the sum.
// CHECK-LABEL: func @operands
// CHECK:       %[[R:.+]] = qtile.load {{.*}} from 0 width 256 inside : {{.*}} -> <64x16>
// CHECK:       %[[ROW:.+]] = qtile.load {{.*}} -> <64x1>
// CHECK:       %[[COLUMN:.+]] = qtile.load {{.*}} -> <1x16>
// CHECK:       qtile.mma
// CHECK:       %[[Y:.+]] = qtile.round %{{.+}} to bf16
// CHECK-NEXT:  %[[OUT:.+]] = qtile.map %[[Y]], %[[R]], %[[ROW]], %[[COLUMN]]
// CHECK:       math.fma
// CHECK:       qtile.store %[[OUT]]
func.func @operands(%x: !x, %w: !w, %r: !x, %rows: !rows, %columns: tensor<256xf16>) -> !x {
  %y = qgemm.matmul %x, %w schedule <tile = [64, 16, 64], promote = 0> : !x, !w -> !x
  %0 = qgemm.map %y, %r, %rows, %columns : !x, !x, !rows, tensor<256xf16> -> !x {
  ^bb0(%value: f32, %residual: f32, %row: f32, %column: f32):
    %factor = arith.mulf %row, %column : f32
    %sum = math.fma %value, %factor, %residual : f32
    qgemm.yield %sum
  }
  return %0 : !x
}

// One that does not fit is loaded afterwards.
// CHECK-LABEL: func @a_wide_residual
// CHECK-NOT:   qtile.load
// CHECK:       qtile.mma
// CHECK:       qtile.load {{.*}} -> <64x256>
// CHECK:       qtile.map
func.func @a_wide_residual(%x: !x, %w: !w, %r: !x) -> !x {
  %y = qgemm.matmul %x, %w schedule <tile = [64, 256, 64], promote = 0> : !x, !w -> !x
  %0 = qgemm.map %y, %r : !x, !x -> !x {
  ^bb0(%value: f32, %residual: f32):
    %sum = arith.addf %value, %residual : f32
    qgemm.yield %sum
  }
  return %0 : !x
}

// CHECK-LABEL: func @interleaved_columns_meet_in_runs
// CHECK:       qtile.deposit
// CHECK:       %[[EVEN:.+]], %[[ODD:.+]] = qtile.run.unzip
// CHECK-NEXT:  %[[OUT:.+]] = qtile.map %[[EVEN]], %[[ODD]] : !qtile.run, !qtile.run -> !qtile.run
// CHECK:       qtile.run.store %[[OUT]]
func.func @interleaved_columns_meet_in_runs(%x: !x, %w: !w) -> !half {
  %y = qgemm.matmul %x, %w schedule <tile = [64, 64, 64], promote = 0> : !x, !w -> !x
  %gates, %ups = qgemm.split %y interleaved : !x -> !half
  %0 = qgemm.map %gates, %ups : !half, !half -> !half {
  ^bb0(%gate: f32, %up: f32):
    %gated = arith.mulf %gate, %up : f32
    qgemm.yield %gated
  }
  return %0 : !half
}

// What lies past a ragged row's end must not win its maximum.
// CHECK-LABEL: func @a_row_is_read_once
// CHECK:       %[[X:.+]] = qtile.run.load
// CHECK-NEXT:  %[[CLIPPED:.+]] = qtile.run.clip %[[X]] at %{{.+}} width 200 {fill = 0xFF800000 : f32}
// CHECK-NEXT:  %[[TOP:.+]] = qtile.run.reduce max %[[CLIPPED]]
// CHECK-NEXT:  qtile.map %[[X]], %[[TOP]] : !qtile.run, f32 -> !qtile.run
func.func @a_row_is_read_once(%x: tensor<?x200xf16>) -> tensor<?x200xf16> {
  %tops = qgemm.reduce max %x : tensor<?x200xf16> -> !rows
  %0 = qgemm.map %x, %tops : tensor<?x200xf16>, !rows -> tensor<?x200xf16> {
  ^bb0(%value: f32, %top: f32):
    %less = arith.subf %value, %top : f32
    qgemm.yield %less
  }
  return %0 : tensor<?x200xf16>
}
