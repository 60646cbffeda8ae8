// RUN: qgemm-opt %s | qgemm-opt | FileCheck %s
// RUN: qgemm-opt %s --mlir-print-op-generic | qgemm-opt | FileCheck %s

// CHECK: @map(!qthread.tensor_map<[64, 128], swizzle 128>)
func.func private @map(!qthread.tensor_map<[64, 128], swizzle 128>)
// CHECK: @parameter(i64 {qthread.parameter = #qthread.parameter<row_stride of 2>})
func.func private @parameter(i64 {qthread.parameter = #qthread.parameter<row_stride of 2>})
// CHECK: #qthread.launch<threads = 256, shared_bytes = 1024, cluster_size = 2, occupancy = 1, work_rows = 64, work_columns = 8, persistent = true>
func.func private @launch() attributes {qthread.launch = #qthread.launch<threads = 256, shared_bytes = 1024, cluster_size = 2, occupancy = 1, work_rows = 64, work_columns = 8, persistent = true>}

!map = !qthread.tensor_map<[64, 128], swizzle 128>

// CHECK-LABEL: func @threads
func.func @threads() {
  // CHECK: qthread.read cluster_rank
  %0 = qthread.read cluster_rank
  // CHECK: qthread.shared_base
  %1 = qthread.shared_base
  // CHECK: qthread.uniform %{{.+}}
  %2 = qthread.uniform %0
  // CHECK: qthread.elect
  %3 = qthread.elect
  // CHECK: qthread.sync cluster
  qthread.sync cluster
  // CHECK: qthread.sync_first 8
  qthread.sync_first 8
  // CHECK: qthread.reduce max %{{.+}}
  %4 = qthread.reduce max %0
  // CHECK: qthread.fence async_proxy
  qthread.fence async_proxy
  // CHECK: qthread.set_registers increase 232
  qthread.set_registers increase 232
  // CHECK: qthread.grid.wait
  qthread.grid.wait
  // CHECK: qthread.grid.launch_next
  qthread.grid.launch_next
  return
}

// CHECK-LABEL: func @numbers
func.func @numbers(%x: f32) {
  // CHECK: qthread.approximate exp2 %{{.+}}
  %0 = qthread.approximate exp2 %x
  // CHECK: qthread.to_fp8 %{{.+}}, %{{.+}} as f8E5M2
  %1 = qthread.to_fp8 %x, %0 as f8E5M2
  return
}

// CHECK-LABEL: func @memory
func.func @memory(%s: i32, %g: i64, %h: vector<8xbf16>) {
  // CHECK: qthread.load %{{.+}} : i64 -> vector<4xf32>
  %0 = qthread.load %g : i64 -> vector<4xf32>
  // CHECK: qthread.store %{{.+}}, %{{.+}} : vector<4xf32>, i32
  qthread.store %0, %s : vector<4xf32>, i32
  // CHECK: qthread.stmatrix transposed %{{.+}}, %{{.+}} : vector<8xbf16>
  qthread.stmatrix transposed %h, %s : vector<8xbf16>
  // CHECK: qthread.store_remote %{{.+}}, %{{.+}} signal %{{.+}} in %{{.+}} : vector<4xf32>
  qthread.store_remote %0, %s signal %s in %s : vector<4xf32>
  // CHECK: qthread.cp_async %{{.+}} to %{{.+}}, %{{.+}} of 8
  qthread.cp_async %g to %s, %s of 8
  // CHECK: qthread.cp_async.arrive %{{.+}}
  qthread.cp_async.arrive %s
  // CHECK: qthread.cp_async.wait
  qthread.cp_async.wait
  return
}

// CHECK-LABEL: func @barriers
func.func @barriers(%b: i32, %i: i32) {
  // CHECK: qthread.mbarrier.init %{{.+}}, 4
  qthread.mbarrier.init %b, 4
  // CHECK: qthread.mbarrier.arrive %{{.+}} expect 512
  qthread.mbarrier.arrive %b expect 512
  // CHECK: qthread.mbarrier.arrive_remote %{{.+}} in %{{.+}}
  qthread.mbarrier.arrive_remote %b in %i
  // CHECK: qthread.mbarrier.wait cluster %{{.+}}, %{{.+}}
  qthread.mbarrier.wait cluster %b, %i
  // CHECK: qthread.mbarrier.test %{{.+}}, %{{.+}}
  %0 = qthread.mbarrier.test %b, %i
  return
}

// CHECK-LABEL: func @tma
func.func @tma(%m: !map, %i: i32) {
  // CHECK: qthread.tma.prefetch_map %{{.+}}
  qthread.tma.prefetch_map %m : !map
  // CHECK: qthread.tma.load %{{.+}}[%{{.+}}, %{{.+}}] to %{{.+}} signal %{{.+}} multicast 3 {evict_first}
  qthread.tma.load %m[%i, %i] to %i signal %i multicast 3 {evict_first} : !map
  // CHECK: qthread.tma.store %{{.+}} to %{{.+}}[%{{.+}}, %{{.+}}]
  qthread.tma.store %i to %m[%i, %i] : !map
  // CHECK: qthread.tma.load %{{.+}}[%{{.+}}, %{{.+}}] of %{{.+}} to
  qthread.tma.load %m[%i, %i] of %i to %i signal %i : !map
  // CHECK: qthread.tma.store %{{.+}} to %{{.+}}[%{{.+}}, %{{.+}}] of %{{.+}} :
  qthread.tma.store %i to %m[%i, %i] of %i : !map
  // CHECK: qthread.tma.commit
  qthread.tma.commit
  // CHECK: qthread.tma.wait 1
  qthread.tma.wait 1
  return
}

// CHECK-LABEL: func @tensor_cores
func.func @tensor_cores(%d: i64) {
  // CHECK: qthread.wgmma.fence
  qthread.wgmma.fence
  // CHECK: qthread.wgmma %{{.+}}, %{{.+}} as f8E4M3FN, f8E4M3FN -> vector<4xf32>
  %0 = qthread.wgmma %d, %d as f8E4M3FN, f8E4M3FN -> vector<4xf32>
  // CHECK: qthread.wgmma %{{.+}}, %{{.+}}, %{{.+}} : vector<4xf32> overwrite as f8E4M3FN, f8E4M3FN -> vector<4xf32>
  %1 = qthread.wgmma %d, %d, %0 : vector<4xf32> overwrite as f8E4M3FN, f8E4M3FN -> vector<4xf32>
  // CHECK: qthread.wgmma %{{.+}}, %{{.+}} as f8E5M2, f8E4M3FN -> vector<4xf32>
  %mixed = qthread.wgmma %d, %d as f8E5M2, f8E4M3FN -> vector<4xf32>
  // CHECK: qthread.wgmma %{{.+}}, %{{.+}} as i8, i8 -> vector<12xi32>
  %exact = qthread.wgmma %d, %d as i8, i8 -> vector<12xi32>
  // CHECK: qthread.wgmma.commit
  qthread.wgmma.commit
  // CHECK: qthread.wgmma.wait 0, %{{.+}} : vector<4xf32>
  %2 = qthread.wgmma.wait 0, %1 : vector<4xf32>
  // CHECK: qthread.pin %{{.+}} : vector<4xf32>
  %3 = qthread.pin %2 : vector<4xf32>
  return
}
