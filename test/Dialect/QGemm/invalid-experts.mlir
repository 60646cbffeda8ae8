// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

!stack = tensor<4x?x256xbf16>
func.func @no_counts(%x: !stack) {
  // expected-error @below {{needs live_rows, as its rows are a stack}}
  %0 = qgemm.silu_mul %x : !stack -> tensor<4x?x128xbf16>
  return
}

// -----

!stack = tensor<4x?x256xbf16>
func.func @few_counts(%x: !stack, %c: tensor<3xi32>) {
  // expected-error @below {{has 3 live_rows, but 4 experts}}
  %0 = qgemm.silu_mul %x live_rows %c : tensor<3xi32> : !stack -> tensor<4x?x128xbf16>
  return
}

// -----

!x = tensor<?x256xbf16>
!weights = tensor<4x256x256xbf16>
func.func @no_selector(%x: !x, %w: !weights) {
  // expected-error @below {{needs one of live_rows and row_experts}}
  %0 = qgemm.matmul %x, %w : !x, !weights -> !x
  return
}

// -----

!x = tensor<?x256xbf16>
!stack = tensor<4x?x256xbf16>
!weights = tensor<4x256x256xbf16>
!counts = tensor<4xi32>
func.func @flat_rows(%x: !x, %w: !weights, %c: !counts) {
  // expected-error @below {{but must not be a stack}}
  %0 = qgemm.matmul %x, %w live_rows %c : !counts : !x, !weights -> !stack
  return
}

// -----

!x = tensor<?x256xbf16>
!weights = tensor<4x256x256xbf16>
!counts = tensor<4xi32>
func.func @fixed_selector(%x: !x, %w: !weights, %c: !counts) {
  // expected-error @below {{has 4 row_experts, but M = ?}}
  %0 = qgemm.matmul %x, %w row_experts %c : !counts : !x, !weights -> !x
  return
}

// -----

!x = tensor<?x256xbf16>
!stack = tensor<4x?x256xbf16>
!weights = tensor<4x256x256xbf16>
func.func @stacked_rows(%x: !stack, %w: !weights, %e: tensor<?xi32>) {
  // expected-error @below {{but must not be a stack}}
  %0 = qgemm.matmul %x, %w row_experts %e : tensor<?xi32> : !stack, !weights -> !x
  return
}

// -----

!one = tensor<1x1xf32>
func.func @shared_scale(%b: tensor<4x8x8xsi8>, %s: !one) {
  // expected-error @below {{scale is}}
  %0 = qgemm.dequantize %b : tensor<4x8x8xsi8> scale %s : !one per <all x all>
  return
}

// -----

func.func @too_many(%b: tensor<1025x8x8xsi8>, %s: tensor<1025x1x1xf32>) {
  // expected-error @below {{has 1025 experts, but needs a fixed number from 1 to 1024}}
  %0 = qgemm.dequantize %b : tensor<1025x8x8xsi8> scale %s : tensor<1025x1x1xf32> per <all x all>
  return
}
