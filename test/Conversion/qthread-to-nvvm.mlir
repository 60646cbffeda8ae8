// RUN: qgemm-opt %s --convert-qthread-to-nvvm | FileCheck %s

!map = !qthread.tensor_map<[64, 128], swizzle 128>

// CHECK-LABEL: func @a_kernel_states_its_launch
// CHECK-SAME:  llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant
// CHECK-SAME:  nvvm.cluster_dim = array<i32: 2, 1, 1>, nvvm.kernel, nvvm.maxntid = array<i32: 384, 1, 1>, nvvm.minctasm = 1
func.func @a_kernel_states_its_launch(%m: !map)
    attributes {qthread.launch = #qthread.launch<
      threads = 384, shared_bytes = 0, cluster_size = 2, occupancy = 1,
      work_rows = 64, work_columns = 64, persistent = true>} {
  return
}

// CHECK-LABEL: func @an_address_has_the_space_of_its_width
// CHECK: llvm.load %{{.+}} {alignment = 16 : i64} : !llvm.ptr<1>
// CHECK: llvm.store {{.*}} !llvm.ptr<3>
func.func @an_address_has_the_space_of_its_width(%global: i64, %shared: i32) {
  %0 = qthread.load %global : i64 -> vector<4xf32>
  qthread.store %0, %shared : vector<4xf32>, i32
  return
}

// CHECK-LABEL: func @a_hint_chooses_the_policy
// CHECK: %[[FIRST:.+]] = llvm.mlir.constant(1364590687093260288 : i64)
// CHECK: %[[POLICY:.+]] = llvm.select %arg1, %[[FIRST]],
// CHECK: ld.global.L2::cache_hint.v4.b32 {{.*}} %arg0, %[[POLICY]]
func.func @a_hint_chooses_the_policy(%global: i64, %streams: i1) {
  %0 = qthread.hinted_load %global evict_first %streams : vector<4xi32>
  return
}

// CHECK-LABEL: func @tma_takes_the_column_first
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} box[%arg2, %arg1]
// CHECK: nvvm.cp.async.bulk.tensor.global.shared.cta {{.*}} box[%arg2, %arg1]
func.func @tma_takes_the_column_first(%m: !map, %row: i32, %column: i32, %p: i32) {
  qthread.tma.load %m[%row, %column] to %p signal %p : !map
  qthread.tma.store %p to %m[%row, %column] : !map
  return
}

// CHECK-LABEL: func @only_an_accumulating_wgmma_reads_its_registers
// CHECK: m64n8k32.f32.e4m3.e4m3 {$0, $1, $2, $3}, $4, $5, 0, 1, 1;
// CHECK: m64n8k32.f32.e4m3.e4m3 {$0, $1, $2, $3}, $8, $9, 1, 1, 1;
// CHECK: m64n8k32.f32.e4m3.e4m3 {$0, $1, $2, $3}, $8, $9, 0, 1, 1;
func.func @only_an_accumulating_wgmma_reads_its_registers(%d: i64) {
  %0 = qthread.wgmma %d, %d as f8E4M3FN, f8E4M3FN -> vector<4xf32>
  %1 = qthread.wgmma %d, %d, %0 : vector<4xf32> as f8E4M3FN, f8E4M3FN -> vector<4xf32>
  %2 = qthread.wgmma %d, %d, %1 : vector<4xf32> overwrite as f8E4M3FN, f8E4M3FN -> vector<4xf32>
  return
}

// CHECK-LABEL: func @only_tiles_say_whether_they_are_transposed
// CHECK: m64n8k16.f32.bf16.bf16 {$0, $1, $2, $3}, $4, $5, 0, 1, 1, 0, 0;
// CHECK: m64n8k16.f32.f16.f16 {$0, $1, $2, $3}, {$4, $5, $6, $7}, $8, 0, 1, 1, 0;
func.func @only_tiles_say_whether_they_are_transposed(%d: i64, %a: vector<4xi32>) {
  %0 = qthread.wgmma %d, %d as bf16, bf16 -> vector<4xf32>
  %1 = qthread.wgmma %a : vector<4xi32>, %d as f16, f16 -> vector<4xf32>
  return
}

// CHECK-LABEL: func @logic_has_no_side_effects
// CHECK: llvm.inline_asm "lop3.b32 $0, $1, $2, $3, 106;"
// CHECK: llvm.inline_asm "prmt.b32 $0, $1, $2, $3;"
// CHECK: llvm.inline_asm "dp2a.hi.u32.u32 $0, $1, $2, $3;"
func.func @logic_has_no_side_effects(%i: i32) -> i32 {
  %0 = qthread.lop3 %i, %i, %i table 106
  %1 = qthread.prmt %i, %i by %0
  %2 = qthread.dp2a %i, high %1, %i
  return %2 : i32
}

// CHECK-LABEL: func @a_wait_pins_what_it_guards
// CHECK: wgmma.wait_group.sync.aligned 1;
// CHECK: llvm.inline_asm has_side_effects {{.*}}"=f,=f,=f,=f,0,1,2,3
func.func @a_wait_pins_what_it_guards(%v: vector<4xf32>) {
  %0 = qthread.wgmma.wait 1, %v : vector<4xf32>
  return
}

// CHECK-LABEL: func @only_a_cluster_wait_acquires_across_blocks
// CHECK: mbarrier.try_wait.parity.shared::cta
// CHECK: mbarrier.try_wait.parity.acquire.cluster.shared::cta
func.func @only_a_cluster_wait_acquires_across_blocks(%b: i32, %parity: i32) {
  qthread.mbarrier.wait %b, %parity
  qthread.mbarrier.wait cluster %b, %parity
  return
}

// CHECK-LABEL: func @fences_and_barriers
// CHECK: nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>
// CHECK: nvvm.fence.mbarrier.init
// CHECK: nvvm.cluster.arrive.relaxed
// CHECK: nvvm.cluster.wait
// CHECK: nvvm.griddepcontrol wait
func.func @fences_and_barriers() {
  qthread.fence async_proxy
  qthread.fence mbarrier_init
  qthread.sync cluster
  qthread.grid.wait
  return
}

// CHECK-LABEL: func @a_loop_of_at_most_one_trip_is_a_branch
// CHECK-NOT: llvm.icmp
// CHECK: llvm.cond_br %arg0
// CHECK-NOT: llvm.cond_br
// CHECK: llvm.return
func.func @a_loop_of_at_most_one_trip_is_a_branch(%runs: i1, %shared: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %trips = arith.extui %runs : i1 to i32
  %0 = scf.for %i = %zero to %trips step %one iter_args(%cursor = %zero) -> i32 : i32 {
    %next = arith.addi %cursor, %one : i32
    scf.yield %next : i32
  }
  qthread.store %0, %shared : i32, i32
  return
}
