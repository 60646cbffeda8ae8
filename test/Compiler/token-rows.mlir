// RUN: split-file %s %t
// RUN: qgemm-run %t/lone.mlir --device sim | FileCheck %s --check-prefix LONE
// RUN: not qgemm-run %t/many.mlir -m 4 --device sim 2>&1 | FileCheck %s --check-prefix MANY

// One token is a row for all of its slots. Several are not.
// LONE: check passed
// MANY: error: {{.*}}does not have elsewhere; that kernel has 2 rows for each token

//--- lone.mlir
!x = tensor<1x64xbf16>
!y = tensor<2x64xbf16>
func.func @lone(%x: !x, %w: tensor<4x64x64xbf16>, %counts: tensor<4xi32>, %tokens: tensor<1x2xi32>) -> !y {
  %y = qgemm.matmul %x, %w live_rows %counts : tensor<4xi32> row_tokens %tokens : tensor<1x2xi32>
         : !x, tensor<4x64x64xbf16> -> !y
  %sum = qgemm.map %y, %x : !y, !x -> !y {
  ^bb0(%a: f32, %b: f32):
    %0 = arith.addf %a, %b : f32
    qgemm.yield %0
  }
  return %sum : !y
}

//--- many.mlir
!x = tensor<?x64xbf16>
func.func @many(%x: !x, %w: tensor<4x64x64xbf16>, %counts: tensor<4xi32>, %tokens: tensor<?x2xi32>) -> !x {
  %y = qgemm.matmul %x, %w live_rows %counts : tensor<4xi32> row_tokens %tokens : tensor<?x2xi32>
         : !x, tensor<4x64x64xbf16> -> !x
  %sum = arith.addf %y, %x : !x
  return %sum : !x
}
