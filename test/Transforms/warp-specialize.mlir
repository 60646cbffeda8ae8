// RUN: qgemm-opt %s --qgemm-warp-specialize | FileCheck %s --check-prefix=SPLIT
// RUN: qgemm-opt %s --qgemm-warp-specialize | FileCheck %s --check-prefix=REGISTERS
// RUN: qgemm-opt %s --qgemm-warp-specialize | FileCheck %s --check-prefix=EARLY
// RUN: sed 's/defer_next = false/defer_next = true/' %s | qgemm-opt --qgemm-warp-specialize \
// RUN:   | FileCheck %s --check-prefix=DEFERRED

!matrix = !qtile.global<?x512xf8E4M3FN, align 16>
!weights = !qtile.global<256x512xf8E4M3FN, align 16, constant>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>
!ring = !qtile.ring<2>

// Barriers are published, and then the consumers keep all but the fills.
// SPLIT:      threads = 384
// SPLIT:      qthread.fence mbarrier_init
// SPLIT-NEXT: qthread.sync block
// SPLIT-NOT:  qtile.ring.fill
// SPLIT:      qtile.mma
// SPLIT:      } else {
// SPLIT:      qtile.ring.fill
// SPLIT-NOT:  qtile.{{mma|ring.wait|ring.release}}

// REGISTERS:      qthread.set_registers increase 232
// REGISTERS:      } else {
// REGISTERS-NEXT: qthread.set_registers 40

// Only the weights are loaded before the previous kernel has ended.
// EARLY:     qthread.grid.launch_next
// EARLY:     } else {
// EARLY-NOT: qthread.grid.wait
// EARLY:     qtile.copy %arg2
// EARLY:     scf.if
// EARLY:     qthread.grid.wait
// EARLY:     qtile.copy %arg1

// The next kernel may start once the warp that waited has issued its loads.
// DEFERRED-NOT:  qthread.grid.launch_next
// DEFERRED:      qtile.copy %arg1
// DEFERRED-NEXT:   }
// DEFERRED-NEXT: }
// DEFERRED-NEXT: qthread.grid.launch_next
func.func @kernel(%i: i32, %a: !matrix, %b: !weights)
    attributes {qgemm.schedule = #qgemm.schedule<defer_next = false>, qthread.launch = #qthread.launch<
      threads = 256, shared_bytes = 0, cluster_size = 1, occupancy = 1,
      work_rows = 64, work_columns = 64, persistent = true>} {
  %r = qtile.ring.create readers 8 blocks 1 : !ring
  %x = qtile.alloc : !codes
  %w = qtile.alloc : !codes
  qthread.grid.wait
  qthread.grid.launch_next
  scf.for %k = %i to %i step %i : i32 {
    qtile.ring.fill %r[%k] : !ring {
      qtile.copy %a[%i, %k] to %x align 16 : !matrix, !codes
      qtile.copy %b[%i, %k] to %w align 16 : !weights, !codes
    }
    qtile.ring.wait %r[%k] : !ring
    %0 = qtile.mma %x[%i], %w k 0 to 128 : !codes, !codes -> !sum
    qtile.ring.release %r[%k] : !ring
  }
  return
}
