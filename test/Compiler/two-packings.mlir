// RUN: not qgemm-run %s -m 4 --device sim 2>&1 | FileCheck %s

!w = tensor<64x128xsi4>
!y = tensor<?x64xf16>

// CHECK: is used as b in a shape or a packing that it does not have elsewhere
func.func @two_packings(%a: tensor<?x128xf16>, %q: tensor<?x128xsi8>, %w: !w) -> (!y, !y) {
  %0 = qgemm.matmul %a, %w : tensor<?x128xf16>, !w -> !y
  %1 = qgemm.matmul %q, %w : tensor<?x128xsi8>, !w -> !y
  return %0, %1 : !y, !y
}
