// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{box is 0 x 128, but TMA needs each side to be 1 to 256}}
func.func private @f(!qthread.tensor_map<[0, 128], swizzle 0>)

// -----

// expected-error @below {{box is 8 x 257}}
func.func private @f(!qthread.tensor_map<[8, 257], swizzle 0>)

// -----

// expected-error @below {{swizzle is 16 bytes, but TMA has 0, 32, 64 and 128}}
func.func private @f(!qthread.tensor_map<[8, 8], swizzle 16>)

// -----

func.func @few_registers() {
  // expected-error @below {{asks for 16 registers, but needs 24 to 256 in steps of 8}}
  qthread.set_registers 16
  return
}

// -----

func.func @odd_registers() {
  // expected-error @below {{asks for 100 registers}}
  qthread.set_registers increase 100
  return
}

// -----

func.func @load(%p: i32) {
  // expected-error @below {{moves 'vector<3xf32>', but needs 1, 2, 4, 8 or 16 bytes}}
  %0 = qthread.load %p : i32 -> vector<3xf32>
  return
}

// -----

func.func @store(%p: i64, %v: i1) {
  // expected-error @below {{moves 'i1'}}
  qthread.store %v, %p : i1, i64
  return
}

// -----

func.func @cp_async(%p: i64, %i: i32) {
  // expected-error @below {{attribute 'bytes' failed to satisfy}}
  qthread.cp_async %p to %i, %i of 2
  return
}

// -----

func.func @width(%d: i64) {
  // expected-error @below {{is 12 wide, but needs 8 to 256 in steps of 8}}
  %0 = qthread.wgmma %d, %d as f8E4M3FN, f8E4M3FN -> vector<6xf32>
  return
}

// -----

func.func @operand_type(%d: i64) {
  // expected-error @below {{multiplies 'f8E4M3FN' by 'i8', but needs two of FP8, i8, f16 or bf16}}
  %0 = qthread.wgmma %d, %d as f8E4M3FN, i8 -> vector<4xf32>
  return
}

// -----

func.func @two_wide_types(%d: i64) {
  // expected-error @below {{multiplies 'f16' by 'bf16'}}
  %0 = qthread.wgmma %d, %d as f16, bf16 -> vector<4xf32>
  return
}

// -----

func.func @unsigned(%d: i64) {
  // expected-error @below {{multiplies 'ui8' by 'ui8'}}
  %0 = qthread.wgmma %d, %d as ui8, ui8 -> vector<4xi32>
  return
}

// -----

func.func @integers_to_float(%d: i64) {
  // expected-error @below {{cannot sum 'i8' to 'f32'}}
  %0 = qthread.wgmma %d, %d as i8, i8 -> vector<4xf32>
  return
}

// -----

func.func @floats_to_integer(%d: i64) {
  // expected-error @below {{cannot sum 'f8E5M2' to 'i32'}}
  %0 = qthread.wgmma %d, %d as f8E5M2, f8E5M2 -> vector<4xi32>
  return
}

// -----

func.func @integer_width(%d: i64) {
  // expected-error @below {{is 40 wide, but integers need steps of 16 above 32}}
  %0 = qthread.wgmma %d, %d as i8, i8 -> vector<20xi32>
  return
}

// -----

func.func @accumulator(%d: i64, %v: vector<8xf32>) {
  // expected-error @below {{accumulates into 'vector<8xf32>', but returns 'vector<4xf32>'}}
  %0 = qthread.wgmma %d, %d, %v : vector<8xf32> as f8E4M3FN, f8E4M3FN -> vector<4xf32>
  return
}

// -----

func.func @overwrite(%d: i64) {
  // expected-error @below {{has no accumulator to overwrite}}
  %0 = qthread.wgmma %d, %d overwrite as f8E4M3FN, f8E4M3FN -> vector<4xf32>
  return
}

// -----

// expected-error @below {{threads is 48, but must be 32 to 1024 in steps of 32}}
func.func private @f() attributes {qthread.launch = #qthread.launch<threads = 48, shared_bytes = 0, cluster_size = 1, occupancy = 1, work_rows = 8, work_columns = 8, persistent = true>}

// -----

// expected-error @below {{a launch needs positive sizes}}
func.func private @f() attributes {qthread.launch = #qthread.launch<threads = 128, shared_bytes = 0, cluster_size = 1, occupancy = 0, work_rows = 8, work_columns = 8, persistent = true>}

// -----

// expected-error @below {{has an unknown or misplaced attribute "qthread.lunch"}}
func.func private @f() attributes {qthread.lunch}
