// RUN: qgemm-opt %s --qgemm-tile --split-input-file --verify-diagnostics

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @illegal(%a: !a, %b: !b) -> !out {
  // expected-error @below {{cannot be scheduled: the tile's K is 64}}
  %0 = qgemm.matmul %a, %b schedule <tile = [64, 64, 64]> : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

// expected-error @below {{must return what qgemm's ops compute to be one kernel}}
func.func @no_result(%a: !a, %b: !b) {
  %0 = qgemm.matmul %a, %b : !a, !b -> !out
  return
}
