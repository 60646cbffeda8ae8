// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a block's side is 'all' or positive}}
func.func private @f() attributes {test = #qgemm.block<0 x 128>}

// -----

// expected-error @below {{a block's side is -1, but must be 1 to 16777216}}
func.func private @f() attributes {test = #qgemm.block<1 x -1>}

// -----

// expected-error @below {{a block's side is 16777217}}
func.func private @f() attributes {test = #qgemm.block<16777217 x all>}

// -----

// expected-error @below {{expected integer value}}
func.func private @f() attributes {test = #qgemm.block<some x 128>}

// -----

// expected-error @below {{expected 'x' in dimension list}}
func.func private @f() attributes {test = #qgemm.block<1, 128>}

// -----

// expected-error @below {{expected 'origin' or 'column_major'}}
func.func private @f() attributes {test = #qgemm.block<1 x 128, row_major>}

// -----

// expected-error @below {{expected ','}}
func.func private @f() attributes {test = #qgemm.block<1 x 128, origin = [64]>}

// -----

// expected-error @below {{origin is 128, but must be inside the first block: 0 to 127}}
func.func private @f() attributes {test = #qgemm.block<1 x 128, origin = [0, 128]>}

// -----

// expected-error @below {{origin is -1}}
func.func private @f() attributes {test = #qgemm.block<128 x 128, origin = [-1, 0]>}

// -----

// expected-error @below {{origin is 1, but must be inside the first block: 0 to 0}}
func.func private @f() attributes {test = #qgemm.block<1 x all, origin = [0, 1]>}

// -----

// expected-error @below {{tile has 2 sides, but needs [M, N, K]}}
func.func private @f() attributes {test = #qgemm.schedule<tile = [64, 64]>}

// -----

// expected-error @below {{a side of the tile is 0, but must be 1 to 1024}}
func.func private @f() attributes {test = #qgemm.schedule<tile = [64, 0, 128]>}

// -----

// expected-error @below {{stages is 1025, but must be 1 to 1024}}
func.func private @f() attributes {test = #qgemm.schedule<stages = 1025>}

// -----

// expected-error @below {{promote is -1, but must be 0 to 1024}}
func.func private @f() attributes {test = #qgemm.schedule<promote = -1>}

// -----

// expected-error @below {{duplicate or unknown struct parameter name: stage}}
func.func private @f() attributes {test = #qgemm.schedule<stage = 2>}

// -----

// expected-error @below {{duplicate or unknown struct parameter name: band}}
func.func private @f() attributes {test = #qgemm.schedule<band = 2, band = 3>}

// -----

// expected-error @below {{unknown or misplaced attribute "qgemm.constant"}}
func.func private @f() attributes {qgemm.constant}

// -----

// expected-error @below {{unknown or misplaced attribute "qgemm.schedule"}}
func.func private @f() attributes {qgemm.schedule = 2}

// -----

// expected-error @below {{unknown or misplaced attribute "qgemm.const"}}
func.func private @f(i32 {qgemm.const})

// -----

// expected-error @below {{unknown or misplaced attribute "qgemm.constant"}}
func.func private @f() -> (i32 {qgemm.constant})

// -----

// expected-error @below {{gives qgemm.constant a value, but it takes none}}
func.func private @f(i32 {qgemm.constant = false})

// -----

// expected-error @below {{has an alignment of 24 : i64, but needs a power of two up to 4096}}
func.func private @f(i32 {qgemm.alignment = 24})

// -----

// expected-error @below {{has an alignment of "16"}}
func.func private @f(i32 {qgemm.alignment = "16"})

// -----

// expected-error @below {{has an alignment of 8192}}
func.func private @f() -> (i32 {qgemm.alignment = 8192})
