// RUN: qgemm-opt %s --qgemm-warp-specialize --split-input-file --verify-diagnostics

!matrix = !qtile.global<?x512xf8E4M3FN, align 16>
!weights = !qtile.global<256x512xf8E4M3FN, align 16, constant>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>
!ring = !qtile.ring<2>

func.func @loaded_index(%i: i32, %a: !matrix, %b: !weights)
    attributes {qthread.launch = #qthread.launch<
      threads = 256, shared_bytes = 0, cluster_size = 1, occupancy = 1,
      work_rows = 64, work_columns = 64, persistent = true>} {
  %r = qtile.ring.create readers 8 blocks 1 : !ring
  %x = qtile.alloc : !codes
  %w = qtile.alloc : !codes
  qthread.grid.wait
  scf.for %k = %i to %i step %i : i32 {
    // expected-error @below {{is needed by a load, but cannot be repeated in the warp that loads}}
    %column = qthread.load %i : i32 -> i32
    qtile.ring.fill %r[%k] : !ring {
      qtile.copy %a[%i, %column] to %x align 16 : !matrix, !codes
      qtile.copy %b[%i, %k] to %w align 16 : !weights, !codes
    }
    qtile.ring.wait %r[%k] : !ring
    %0 = qtile.mma %x[%i], %w k 0 to 128 : !codes, !codes -> !sum
    qtile.ring.release %r[%k] : !ring
  }
  return
}
