// RUN: qgemm-opt %s --qgemm-select-schedule=m=8 --qgemm-tile --qgemm-split-k \
// RUN:   --split-input-file --verify-diagnostics | FileCheck %s

!a = tensor<?x1024xbf16>
!b = tensor<64x1024xbf16>

// Each step loads a tile for each team, and a team reads its own.
// CHECK-LABEL: func @teams_imply_a_split
// CHECK-SAME:  threads = 256
// CHECK:       qtile.alloc : <2x8x128xbf16, swizzle 128>
// CHECK:       scf.for
// CHECK-COUNT-4: qtile.copy
// CHECK-NOT:   qtile.copy
// CHECK:       qtile.mma
// CHECK:       qtile.send
func.func @teams_imply_a_split(%a: !a, %b: !b) -> tensor<?x64xbf16> {
  %0 = qgemm.matmul %a, %b schedule <tile = [8, 64, 128], teams = 2> : !a, !b -> tensor<?x64xbf16>
  return %0 : tensor<?x64xbf16>
}

// -----

!a = tensor<?x1024xbf16>
!b = tensor<64x1024xbf16>

func.func @lone_block(%a: !a, %b: !b) -> tensor<?x64xbf16> {
  // expected-error @below {{teams need split_k of 2 or more}}
  %0 = qgemm.matmul %a, %b schedule <split_k = 1, teams = 2> : !a, !b -> tensor<?x64xbf16>
  return %0 : tensor<?x64xbf16>
}
