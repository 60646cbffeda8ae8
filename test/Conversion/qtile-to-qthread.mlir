// RUN: qgemm-opt %s --convert-qtile-to-qthread | FileCheck %s

!matrix = !qtile.global<?x512xf8E4M3FN, align 16>
!halves = !qtile.global<?x256xbf16, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!scales = !qtile.shared<1x64xf32>
!sum = !qtile.fragment<64x64>
!rows = !qtile.fragment<64x1>
!ring = !qtile.ring<2>

// CHECK-LABEL: func @an_aligned_copy_uses_tma
// CHECK-SAME: !qthread.tensor_map<[64, 128], swizzle 128> {qthread.parameter = #qthread.parameter<tensor_map of 0>}
// CHECK: qthread.mbarrier.wait
// CHECK: qthread.elect
// CHECK: qthread.tma.load {{.*}} signal %[[FULL:[0-9]+]]
// CHECK: qthread.mbarrier.arrive %[[FULL]] expect 8192
func.func @an_aligned_copy_uses_tma(%i: i32, %g: !matrix) {
  %t = qtile.alloc at 0 : !codes
  %r = qtile.ring.create readers 4 blocks 1 at 8192 : !ring
  qtile.ring.fill %r[%i] : !ring {
    qtile.copy %g[%i, %i] to %t align 16 : !matrix, !codes
  }
  return
}

// CHECK-LABEL: func @each_of_a_pair_fetches_half
// CHECK: qthread.tma.load {{.*}} multicast 3 : !qthread.tensor_map<[32, 128]
// CHECK: qthread.mbarrier.arrive %{{.+}} expect 8192
func.func @each_of_a_pair_fetches_half(%i: i32, %g: !matrix) {
  %t = qtile.alloc at 0 : !codes
  %r = qtile.ring.create readers 4 blocks 2 at 8192 : !ring
  qtile.ring.fill %r[%i] : !ring {
    qtile.copy %g[%i, %i] to %t align 16 multicast : !matrix, !codes
  }
  return
}

// CHECK-LABEL: func @a_last_tile_loads_only_its_rows
// CHECK-SAME:  tail_map
// CHECK:       %[[MAP:.+]] = arith.select {{.*}} : !qthread.tensor_map
// CHECK:       qthread.tma.load %[[MAP]]
// CHECK:       qthread.mbarrier.arrive %{{.+}} expect 8192 less
func.func @a_last_tile_loads_only_its_rows(%i: i32, %g: !matrix) {
  %t = qtile.alloc at 0 : !codes
  %r = qtile.ring.create readers 4 blocks 1 at 8192 : !ring
  qtile.ring.fill %r[%i] : !ring {
    qtile.copy %g[%i, %i] to %t align 16 partial : !matrix, !codes
  }
  return
}

// CHECK-LABEL: func @a_last_tile_that_clears_loads_a_whole_box
// CHECK:       %[[KEEPS:.+]] = arith.cmpi eq, %[[CLEARS:.+]], %false
// CHECK:       %[[IS_TAIL:.+]] = arith.andi %{{.+}}, %[[KEEPS]]
// CHECK:       arith.select %[[IS_TAIL]], {{.*}} : !qthread.tensor_map
func.func @a_last_tile_that_clears_loads_a_whole_box(%i: i32, %g: !matrix) {
  %t = qtile.alloc at 0 : !codes
  %r = qtile.ring.create readers 4 blocks 1 at 8192 : !ring
  %c1 = arith.constant 1 : i32
  %clears = arith.cmpi slt, %i, %c1 : i32
  qtile.ring.fill %r[%i] : !ring {
    qtile.copy %g[%i, %i] to %t align 16 partial clears %clears : !matrix, !codes
  }
  return
}

// CHECK-LABEL: func @an_unaligned_copy_arrives_when_it_lands
// CHECK: qthread.cp_async {{.*}} of 4
// CHECK-NOT: qthread.cp_async.wait
// CHECK: qthread.cp_async.arrive
func.func @an_unaligned_copy_arrives_when_it_lands(%i: i32, %g: !matrix) {
  %t = qtile.alloc at 0 : !codes
  %r = qtile.ring.create readers 4 blocks 1 at 8192 : !ring
  qtile.ring.fill %r[%i] : !ring {
    qtile.copy %g[%i, %i] to %t align 4 : !matrix, !codes
  }
  return
}

// CHECK-LABEL: func @a_gather_of_halves_is_synchronous
// CHECK: %[[HALF:.+]] = qthread.load %{{.+}} : i64 -> i16
// CHECK: qthread.store %[[HALF]]
// CHECK: qthread.mbarrier.arrive
func.func @a_gather_of_halves_is_synchronous(%i: i32, %g: !halves) {
  %s = qtile.alloc at 0 : !qtile.shared<1x64xbf16>
  %r = qtile.ring.create readers 4 blocks 1 at 8192 : !ring
  qtile.ring.fill %r[%i] : !ring {
    qtile.gather %g[%i, %i] to %s per <1 x 128> step [1, 128] : !halves, !qtile.shared<1x64xbf16>
  }
  return
}

// CHECK-LABEL: func @a_release_reaches_both_blocks
// CHECK: qthread.mbarrier.init %{{.+}}, 8
// CHECK: qthread.sync warp
// CHECK: qthread.mbarrier.arrive_remote
func.func @a_release_reaches_both_blocks(%i: i32, %g: !matrix) {
  %t = qtile.alloc at 0 : !codes
  %r = qtile.ring.create readers 4 blocks 2 at 8192 : !ring
  qtile.ring.fill %r[%i] : !ring {
    qtile.copy %g[%i, %i] to %t align 16 : !matrix, !codes
  }
  qtile.ring.release %r[%i] : !ring
  return
}

// CHECK-LABEL: func @an_issue_is_one_group
// CHECK: qthread.wgmma.fence
// CHECK: %[[FIRST:.+]] = qthread.wgmma %{{[0-9]+}}, %{{[0-9]+}} as
// CHECK: %[[SECOND:.+]] = qthread.wgmma {{.*}}, %[[FIRST]] : vector<32xf32>
// CHECK-NEXT: qthread.wgmma.commit
// CHECK-NEXT: qthread.wgmma.wait 0, %[[SECOND]]
func.func @an_issue_is_one_group(%i: i32, %g: !matrix) {
  %t = qtile.alloc at 0 : !codes
  %0 = qtile.mma.issue %t[%i], %t k 0 to 64 : !codes, !codes -> !sum
  %1 = qtile.mma.wait 0, %0 : !sum
  return
}

// CHECK-LABEL: func @a_promotion_rounds_once
// CHECK-COUNT-2: qthread.load %{{.+}} : i32 -> f32
// CHECK-NOT: arith.mulf
// CHECK: math.fma {{.*}} : vector<32xf32>
func.func @a_promotion_rounds_once(%i: i32, %g: !matrix) {
  %s = qtile.alloc at 0 : !scales
  %1 = qtile.spread %s[0, %i] step 1 : !scales -> !rows
  %v = qtile.zero : !sum
  %2 = qtile.promote %v into %v by(%1 : !rows) : !sum
  return
}

// CHECK-LABEL: func @a_direct_store_is_guarded
// CHECK: scf.if
// CHECK: %[[PAIR:.+]] = arith.truncf %{{.+}} : vector<2xf32> to vector<2xbf16>
// CHECK: qthread.store %[[PAIR]]
func.func @a_direct_store_is_guarded(%i: i32, %out: !halves) {
  %v = qtile.zero : !sum
  qtile.store %v to %out[%i, %i] : !sum, !halves
  return
}

// CHECK-LABEL: func @a_staged_store_is_fenced
// CHECK: qthread.tma.wait 1
// CHECK-COUNT-2: qthread.stmatrix
// CHECK-NEXT: qthread.fence async_proxy
// CHECK-NEXT: qthread.sync warp
// CHECK: qthread.tma.store
// CHECK-NEXT: qthread.tma.commit
func.func @a_staged_store_is_fenced(%i: i32, %out: !halves) {
  %v = qtile.zero : !sum
  %b = qtile.alloc at 0 : !qtile.shared<16x32xbf16>
  qtile.staged_store %v[0] via %b to %out[%i, %i] pending 1 : !sum, <16x32xbf16>, !halves
  return
}

// CHECK-LABEL: func @mail_goes_in_parcels_of_16_bytes
// CHECK-COUNT-8: qthread.store_remote
// CHECK: qthread.mbarrier.arrive %{{.+}} expect 4096
// CHECK: qthread.mbarrier.wait cluster
// CHECK-COUNT-8: qthread.load %{{.+}} : i32 -> vector<4xf32>
func.func @mail_goes_in_parcels_of_16_bytes(%i: i32, %g: !matrix) {
  %v = qtile.zero : !sum
  %b = qtile.alloc at 0 : !qtile.shared<16x64xf32>
  %m = qtile.mailbox.create at 4096 : <1>
  qtile.send %v to %b signal %m[%i] in %i : !sum, <16x64xf32>, <1>
  qtile.mailbox.wait %m[%i] for 4096 : <1>
  %0 = qtile.receive %b : <16x64xf32> -> !sum
  return
}

// CHECK-LABEL: func @no_two_zeros_are_alike
// CHECK: arith.constant dense<0.000000e+00>
// CHECK: arith.andi %arg0, %c33554432
// CHECK: arith.andi %arg0, %c67108864
func.func @no_two_zeros_are_alike(%m: i32, %g: !matrix) {
  %0 = qtile.zero : !qtile.fragment<64x8>
  %1 = qtile.zero : !qtile.fragment<64x8>
  %2 = qtile.zero : !qtile.fragment<64x8>
  return
}

// CHECK-LABEL: func @a_guard_asks_the_launch
// CHECK-SAME:  %[[FLAG:[a-z0-9]+]]: i32 {qthread.parameter = #qthread.parameter<guarded of 0>}
// CHECK:       %[[ASKED:.+]] = arith.cmpi eq, %[[FLAG]]
// CHECK:       scf.if %[[ASKED]]
// CHECK-NEXT:  qthread.grid.wait
func.func @a_guard_asks_the_launch(%m: i32, %g: !matrix) {
  qtile.guard
  return
}

// CHECK-LABEL: func @a_bridge_asks_the_launch
// CHECK-SAME:  %[[FLAG:[a-z0-9]+]]: i32 {qthread.parameter = #qthread.parameter<bridges of 0>}
// CHECK:       %[[ASKED:.+]] = arith.cmpi eq, %[[FLAG]]
// CHECK:       scf.if %[[ASKED]]
// CHECK-NEXT:  qthread.grid.launch_next
func.func @a_bridge_asks_the_launch(%m: i32, %g: !matrix) {
  qtile.bridge
  return
}

// CHECK-LABEL: func @two_scales_are_one_load
// CHECK:         qthread.load %{{.+}} : i32 -> vector<2xf32>
// CHECK-NOT:     qthread.load
// CHECK-COUNT-2: arith.select
// CHECK-NOT:     arith.select
// CHECK:         return
func.func @two_scales_are_one_load(%i: i32, %g: !matrix) {
  %s = qtile.alloc at 0 : !qtile.shared<1x2xf32>
  %0 = qtile.spread %s[0] step 32 until %i : !qtile.shared<1x2xf32> -> !qtile.fragment<1x96>
  return
}

// CHECK-LABEL: func @a_long_gather_has_no_loop
// CHECK-NOT:     scf.for
// CHECK-COUNT-3: qthread.cp_async %
// CHECK:         scf.if
// CHECK:         qthread.cp_async %
// CHECK:         qthread.cp_async.arrive
func.func @a_long_gather_has_no_loop(%i: i32, %g: !qtile.global<8x?xf32, align 4>) {
  %s = qtile.alloc at 0 : !qtile.shared<1x112xf32>
  %r = qtile.ring.create readers 4 blocks 1 at 8192 : !ring
  qtile.ring.fill %r[%i] : !ring {
    qtile.gather %g[%i, %i] to %s per <1 x 128, column_major> step [1, 128]
      : !qtile.global<8x?xf32, align 4>, !qtile.shared<1x112xf32>
  }
  return
}
