// RUN: qgemm-opt %s --convert-qthread-to-nvvm --split-input-file --verify-diagnostics

func.func @tile_op() {
  // expected-error @below {{failed to legalize operation 'qtile.warp'}}
  %0 = qtile.warp
  return
}
