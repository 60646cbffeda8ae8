// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

!ids = tensor<?x65xi32>
func.func @too_many_slots(%ids: !ids) {
  // expected-error @below {{needs a fixed top-k from 1 to 64}}
  %0:2 = qgemm.route %ids : !ids -> tensor<8xi32>, !ids
  return
}

// -----

!ids = tensor<?x2xi32>
func.func @too_many_experts(%ids: !ids) {
  // expected-error @below {{has 1025 experts, but needs a fixed number from 1 to 1024}}
  %0:2 = qgemm.route %ids : !ids -> tensor<1025xi32>, !ids
  return
}

// -----

!ids = tensor<3x2xi32>
func.func @a_token_short(%ids: !ids) {
  // expected-error @below {{for places, but needs 'tensor<3x2xi32>'}}
  %0:2 = qgemm.route %ids : !ids -> tensor<8xi32>, tensor<2x2xi32>
  return
}

// -----

func.func @dispatch_changes_the_width(%x: tensor<?x64xbf16>, %places: tensor<?x2xi32>, %counts: tensor<8xi32>) {
  // expected-error @below {{for its result, but needs 'tensor<?x64xbf16>'}}
  %0 = qgemm.dispatch %x by %places live_rows %counts : tensor<8xi32> : tensor<?x64xbf16>, tensor<?x2xi32> -> tensor<?x32xbf16>
  return
}

// -----

!rows = tensor<?x64xbf16>
func.func @weights_of_another_top_k(%y: !rows, %places: tensor<?x2xi32>, %weights: tensor<?x4xf32>) {
  // expected-error @below {{for weights, but needs 'tensor<?x2xf32>'}}
  %0 = qgemm.combine %y by %places weights %weights : tensor<?x4xf32> : !rows, tensor<?x2xi32> -> !rows
  return
}

// -----

func.func @tokens_without_experts(%x: tensor<3x8xbf16>, %w: tensor<8x8xbf16>, %t: tensor<3x2xi32>) {
  // expected-error @below {{can have row_tokens only with ragged rows}}
  %0 = qgemm.matmul %x, %w row_tokens %t : tensor<3x2xi32>
         : tensor<3x8xbf16>, tensor<8x8xbf16> -> tensor<6x8xbf16>
  return
}

// -----

func.func @a_row_for_each_slot(%x: tensor<3x8xbf16>, %w: tensor<4x8x8xbf16>, %c: tensor<4xi32>,
                               %t: tensor<3x2xi32>) {
  // expected-error @below {{but the GEMM is 6 x 8}}
  %0 = qgemm.matmul %x, %w live_rows %c : tensor<4xi32> row_tokens %t : tensor<3x2xi32>
         : tensor<3x8xbf16>, tensor<4x8x8xbf16> -> tensor<3x8xbf16>
  return
}
