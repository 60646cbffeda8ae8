// RUN: qgemm-opt %s --qgemm-select-schedule --split-input-file --verify-diagnostics

// Functions that `qgemm-fuse` would cut, and that are therefore not one kernel.

!x = tensor<?x256xbf16>
func.func @reduction(%x: !x, %w: tensor<256x256xbf16>) -> tensor<?x1xf32> {
  %y = qgemm.matmul %x, %w : !x, tensor<256x256xbf16> -> !x
  // expected-error @below {{needs whole rows, and so cannot share a kernel with a GEMM}}
  %0 = qgemm.reduce add %y : !x -> tensor<?x1xf32>
  return %0 : tensor<?x1xf32>
}

// -----

!x = tensor<?x256xbf16>
func.func @two_gemms(%x: !x, %w: tensor<256x256xbf16>) -> !x {
  %y = qgemm.matmul %x, %w : !x, tensor<256x256xbf16> -> !x
  // expected-error @below {{is the second of its kind in one kernel}}
  %0 = qgemm.matmul %y, %w : !x, tensor<256x256xbf16> -> !x
  return %0 : !x
}

// -----

!x = tensor<?x256xbf16>
!half = tensor<?x128xf32>
func.func @wide_pairs(%x: !x, %w: tensor<256x256xbf16>) -> !half {
  %y = qgemm.matmul %x, %w : !x, tensor<256x256xbf16> -> tensor<?x256xf32>
  // expected-error @below {{can share a kernel with a GEMM only for one 16-bit tensor}}
  %even, %odd = qgemm.split %y interleaved : tensor<?x256xf32> -> !half
  return %even : !half
}

// -----

!x = tensor<?x256xbf16>
!half = tensor<?x128xbf16>
func.func @two_pairings(%x: !x) -> (!half, !half) {
  %first, %second = qgemm.split %x : !x -> !half
  // expected-error @below {{pairs other columns than the rest of its kernel}}
  %even, %odd = qgemm.split %x interleaved : !x -> !half
  return %first, %odd : !half, !half
}

// -----

func.func @odd_blocks(%x: tensor<?x96xbf16>) -> tensor<?x4xf32> {
  // expected-error @below {{has blocks of 24 columns, but needs whole rows or a power of two from 16 to 512}}
  %0 = qgemm.reduce add %x : tensor<?x96xbf16> -> tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}

// -----

!x = tensor<?x256xbf16>
func.func @blocks_of_wide_values(%x: !x, %w: tensor<256x256xbf16>) -> tensor<?x4xf32> {
  %y = qgemm.matmul %x, %w : !x, tensor<256x256xbf16> -> tensor<?x256xf32>
  // expected-error @below {{can share a kernel with a GEMM only for one 16-bit tensor}}
  %0 = qgemm.reduce add %y : tensor<?x256xf32> -> tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}

// -----

!x = tensor<?x256xbf16>
func.func @a_stored_side(%x: !x, %w: tensor<256x256xbf16>, %p: tensor<?x8xf32>) -> (!x, tensor<?x1xf32>) {
  %y = qgemm.matmul %x, %w : !x, tensor<256x256xbf16> -> !x
  // expected-error @below {{cannot be stored by a kernel of other columns}}
  %0 = qgemm.reduce add %p : tensor<?x8xf32> -> tensor<?x1xf32>
  return %y, %0 : !x, tensor<?x1xf32>
}
