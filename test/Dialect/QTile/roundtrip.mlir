// RUN: qgemm-opt %s | qgemm-opt | FileCheck %s
// RUN: qgemm-opt %s --mlir-print-op-generic | qgemm-opt | FileCheck %s

// CHECK: @global(!qtile.global<?x64xbf16, align 16>)
func.func private @global(!qtile.global<?x64xbf16, align 16>)
// CHECK: @constant(!qtile.global<8x64xf32, align 4, constant>)
func.func private @constant(!qtile.global<8x64xf32, align 4, constant>)
// CHECK: @tile(!qtile.shared<1x8xf32>)
func.func private @tile(!qtile.shared<1x8xf32>)
// CHECK: @array(!qtile.shared<4x64x128xf8E4M3FN, swizzle 128>)
func.func private @array(!qtile.shared<4x64x128xf8E4M3FN, swizzle 128>)
// CHECK: @fragment(!qtile.fragment<64x256>)
func.func private @fragment(!qtile.fragment<64x256>)
// CHECK: @ring(!qtile.ring<4>)
func.func private @ring(!qtile.ring<4>)
// CHECK: @mailbox(!qtile.mailboxes<2>)
func.func private @mailbox(!qtile.mailboxes<2>)

!matrix = !qtile.global<?x128xf8E4M3FN, align 16>
!halves = !qtile.global<?x64xf16, align 16>
!floats = !qtile.global<?x64xf32, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!scales = !qtile.shared<1x64xf32>
!buffer = !qtile.shared<16x32xf16>
!letter = !qtile.shared<16x64xf32>
!sum = !qtile.fragment<64x64>
!rows = !qtile.fragment<64x1>
!ring = !qtile.ring<2>
!mailboxes = !qtile.mailboxes<2>

// CHECK-LABEL: func @shared_memory
func.func @shared_memory(%i: i32, %g: !matrix, %h: !floats, %t: !codes) {
  // CHECK: qtile.warp
  %w = qtile.warp
  // CHECK: qtile.alloc at 1024
  %a = qtile.alloc at 1024 : !qtile.shared<2x1x64xf32>
  // CHECK: qtile.view %{{.+}}[%{{.+}}]
  %s = qtile.view %a[%i] : !qtile.shared<2x1x64xf32>
  // CHECK: qtile.copy %{{.+}}[%{{.+}}, %{{.+}}] to %{{.+}} align 16 multicast stream
  qtile.copy %g[%i, %i] to %t align 16 multicast stream : !matrix, !codes
  // CHECK: qtile.gather %{{.+}}[%{{.+}}, %{{.+}}] to %{{.+}} per <1 x 128> step[1, 128]
  qtile.gather %h[%i, %i] to %s per #qgemm.block<1 x 128> step [1, 128] : !floats, !scales
  // CHECK: qtile.spread %{{.+}}[0, %{{.+}}] step 1
  %0 = qtile.spread %s[0, %i] step 1 : !scales -> !rows
  %ends = qtile.alloc : !qtile.shared<1x2xf32>
  // CHECK: qtile.spread %{{.+}}[0] step 32 until %{{.+}}
  %chosen = qtile.spread %ends[0] step 32 until %i : !qtile.shared<1x2xf32> -> !qtile.fragment<1x160>
  // CHECK: qtile.guard
  qtile.guard
  // CHECK: qtile.bridge
  qtile.bridge
  // CHECK: qtile.spread %{{.+}}[0] step 2
  %1 = qtile.spread %s[0] step 2 : !scales -> !qtile.fragment<1x128>
  return
}

// CHECK-LABEL: func @arithmetic
func.func @arithmetic(%i: i32, %t: !codes, %s: !rows) {
  // CHECK: qtile.zero
  %0 = qtile.zero : !sum
  // CHECK: qtile.mma %{{.+}}[%{{.+}}], %{{.+}} k 0 to 128
  %1 = qtile.mma %t[%i], %t k 0 to 128 : !codes, !codes -> !sum
  // CHECK: qtile.mma %{{.+}}[%{{.+}}], %{{.+}} k 32 to 64 into %{{.+}} by(%{{.+}}
  %2 = qtile.mma %t[%i], %t k 32 to 64 into %0 by(%s : !rows) : !codes, !codes -> !sum
  // CHECK: qtile.mma.issue %{{.+}}[%{{.+}}], %{{.+}} k 0 to 128 into %{{.+}} overwrite
  %3 = qtile.mma.issue %t[%i], %t k 0 to 128 into %0 overwrite : !codes, !codes -> !sum
  // CHECK: qtile.mma.wait 1, %{{.+}}
  %4 = qtile.mma.wait 1, %3 : !sum
  // CHECK: qtile.mma.wait 0
  qtile.mma.wait 0
  // CHECK: qtile.promote %{{.+}} into %{{.+}} by(%{{.+}}
  %5 = qtile.promote %4 into %0 by(%s : !rows) : !sum
  // CHECK: qtile.scale %{{.+}} by(%{{.+}}
  %6 = qtile.scale %5 by(%s : !rows) : !sum
  // CHECK: qtile.add %{{.+}}, %{{.+}}
  %7 = qtile.add %6, %s : !sum, !rows
  // CHECK: qtile.pin %{{.+}}
  %8 = qtile.pin %7 : !sum
  return
}

// CHECK-LABEL: func @stores
func.func @stores(%i: i32, %v: !sum, %b: !buffer, %h: !halves) {
  // CHECK: qtile.store transposed %{{.+}} to %{{.+}}[%{{.+}}, %{{.+}}]
  qtile.store transposed %v to %h[%i, %i] : !sum, !halves
  // CHECK: qtile.staged_store %{{.+}}[32] via %{{.+}} to %{{.+}}[%{{.+}}, %{{.+}}] pending 1
  qtile.staged_store %v[32] via %b to %h[%i, %i] pending 1 : !sum, !buffer, !halves
  return
}

// CHECK-LABEL: func @rings
func.func @rings(%i: i32, %g: !matrix, %t: !codes) {
  // CHECK: qtile.ring.create readers 8 blocks 2 at 64
  %r = qtile.ring.create readers 8 blocks 2 at 64 : !ring
  // CHECK: qtile.ring.slot %{{.+}}[%{{.+}}]
  %0 = qtile.ring.slot %r[%i] : !ring
  // CHECK: qtile.ring.advance %{{.+}}[%{{.+}}]
  %1 = qtile.ring.advance %r[%i] : !ring
  // CHECK: qtile.ring.fill %{{.+}}[%{{.+}}]
  qtile.ring.fill %r[%i] : !ring {
    // CHECK: qtile.copy %{{.+}}[%{{.+}}, %{{.+}}] to %{{.+}} align 4
    qtile.copy %g[%i, %i] to %t align 4 : !matrix, !codes
  }
  // CHECK: qtile.ring.peek %{{.+}}[%{{.+}}]
  %2 = qtile.ring.peek %r[%i] : !ring
  // CHECK: qtile.ring.wait %{{.+}}[%{{.+}}]
  qtile.ring.wait %r[%i] : !ring
  // CHECK: qtile.ring.release %{{.+}}[%{{.+}}]
  qtile.ring.release %r[%i] : !ring
  // CHECK: qtile.ring.drain %{{.+}}[%{{.+}}]
  qtile.ring.drain %r[%i] : !ring
  return
}

// CHECK-LABEL: func @mail
func.func @mail(%i: i32, %v: !sum, %l: !letter) {
  // CHECK: qtile.mailbox.create at 8
  %m = qtile.mailbox.create at 8 : !mailboxes
  // CHECK: qtile.send %{{.+}} to %{{.+}} signal %{{.+}}[%{{.+}}] in %{{.+}}
  qtile.send %v to %l signal %m[%i] in %i : !sum, !letter, !mailboxes
  // CHECK: qtile.mailbox.wait %{{.+}}[%{{.+}}] for 4096
  qtile.mailbox.wait %m[%i] for 4096 : !mailboxes
  // CHECK: qtile.receive %{{.+}}
  %0 = qtile.receive %l : !letter -> !sum
  return
}

// CHECK-LABEL: func @decoding
func.func @decoding(%i: i32, %w: !qtile.shared<4x128xi64>, %z: !qtile.shared<1x64xi8>,
                    %s: !qtile.shared<1x64xbf16>, %t: !qtile.shared<8x64xbf16, swizzle 128>) {
  // CHECK: qtile.decode transposed %{{.+}}[%{{.+}}] k 0 as ui4 zero({{.+}}) scale(
  %0 = qtile.decode transposed %w[%i] k 0 as ui4 zero(%z : !qtile.shared<1x64xi8>)
         scale(%s : !qtile.shared<1x64xbf16>) : !qtile.shared<4x128xi64> -> !qtile.operand<64x64xbf16>
  // CHECK: qtile.mma %0, %{{.+}} k 0 to 64 : !qtile.operand<64x64xbf16>
  %1 = qtile.mma %0, %t k 0 to 64 : !qtile.operand<64x64xbf16>, !qtile.shared<8x64xbf16, swizzle 128> -> !qtile.fragment<64x8>
  return
}
