// RUN: qgemm-opt %s --qgemm-plan-shared-memory | FileCheck %s

!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!ring = !qtile.ring<2>

// The most aligned come first. Each 32-byte tile of scales takes 128.
// CHECK-LABEL: func @packs_by_alignment
// CHECK-SAME:  shared_bytes = 8632
// CHECK-NEXT:  qtile.ring.create {{.*}} at 8576
// CHECK-NEXT:  qtile.alloc at 8192
// CHECK-NEXT:  qtile.mailbox.create at 8608
// CHECK-NEXT:  qtile.alloc at 0
func.func @packs_by_alignment() {
  %0 = qtile.ring.create readers 4 blocks 1 : !ring
  %1 = qtile.alloc : !qtile.shared<3x1x8xf32>
  %2 = qtile.mailbox.create : !qtile.mailboxes<3>
  %3 = qtile.alloc : !codes
  return
}
