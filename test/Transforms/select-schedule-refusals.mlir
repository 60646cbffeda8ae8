// RUN: qgemm-opt %s --qgemm-select-schedule --split-input-file --verify-diagnostics

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @warpgroups(%a: !a, %b: !b) -> !out {
  // expected-error @below {{cannot be scheduled: warpgroups is 5, but must be 1 to 4}}
  %0 = qgemm.matmul %a, %b schedule <warpgroups = 5> : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @stages(%a: !a, %b: !b) -> !out {
  // expected-error @below {{stages is 1, but must be 2 to 32}}
  %0 = qgemm.matmul %a, %b schedule <stages = 1> : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @partials(%a: !a, %b: !b) -> !out {
  // expected-error @below {{partials is 5, but must be 1 to 4}}
  %0 = qgemm.matmul %a, %b schedule <partials = 5> : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @cluster_size(%a: !a, %b: !b) -> !out {
  // expected-error @below {{split_k is 9, but must be 1 to 8}}
  %0 = qgemm.matmul %a, %b schedule <split_k = 9> : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @band(%a: !a, %b: !b) -> !out {
  // expected-error @below {{band is 257, but must be 1 to 256}}
  %0 = qgemm.matmul %a, %b schedule <band = 257> : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @occupancy(%a: !a, %b: !b) -> !out {
  // expected-error @below {{occupancy is 3, but must be 1 to 2}}
  %0 = qgemm.matmul %a, %b schedule <occupancy = 3> : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @store_buffers(%a: !a, %b: !b) -> !out {
  // expected-error @below {{store_buffers is 9, but must be 0 to 8}}
  %0 = qgemm.matmul %a, %b schedule <store_buffers = 9> : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @odd_side(%a: !a, %b: !b) -> !out {
  // expected-error @below {{a side of 12, but M and N must be multiples of 8 up to 256}}
  %0 = qgemm.matmul %a, %b schedule <tile = [64, 12, 128]> : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @long_side(%a: !a, %b: !b) -> !out {
  // expected-error @below {{a side of 320}}
  %0 = qgemm.matmul %a, %b schedule <tile = [320, 64, 128]> : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @depth(%a: !a, %b: !b) -> !out {
  // expected-error @below {{the tile's K is 64, but must be a multiple of 128}}
  %0 = qgemm.matmul %a, %b schedule <tile = [64, 64, 64]> : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @height(%a: !a, %b: !b) -> !out {
  // expected-error @below {{the tile's M is 64, but must be a multiple of 64 for each of 2 warpgroups}}
  %0 = qgemm.matmul %a, %b schedule <tile = [64, 64, 128], swap = false, warpgroups = 2>
         : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @swapped_height(%a: !a, %b: !b) -> !out {
  // expected-error @below {{the tile's N is 32}}
  %0 = qgemm.matmul %a, %b schedule <tile = [64, 32, 128], swap = true>
         : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @no_promotion(%a: !a, %b: !b) -> !out {
  // expected-error @below {{promote is 0, but the GEMM does not allow fast_accumulation}}
  %0 = qgemm.matmul %a, %b schedule <promote = 0> : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @long_promotion(%a: !a, %b: !b) -> !out {
  // expected-error @below {{promote is 256, but must be 32, 64 or 128}}
  %0 = qgemm.matmul %a, %b schedule <promote = 256> : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @more_splits_than_tiles(%a: !a, %b: !b) -> !out {
  // expected-error @below {{split_k is 5, but K has only 4 tiles}}
  %0 = qgemm.matmul %a, %b schedule <split_k = 5> : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @multicast_and_split(%a: !a, %b: !b) -> !out {
  // expected-error @below {{a cluster can multicast or split K, but not both}}
  %0 = qgemm.matmul %a, %b schedule <split_k = 2, multicast = a> : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @multicast_halves(%a: !a, %b: !b) -> !out {
  // expected-error @below {{a multicast tile has 24 rows, but needs a multiple of 16}}
  %0 = qgemm.matmul %a, %b schedule <tile = [64, 24, 128], multicast = b>
         : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @registers(%a: !a, %b: !b) -> !out {
  // expected-error @below {{a thread needs 400 registers, but has 232}}
  %0 = qgemm.matmul %a, %b schedule <tile = [256, 256, 128], warpgroups = 2>
         : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @shared_memory(%a: !a, %b: !b) -> !out {
  // expected-error @below {{8 stages need 262304 bytes of shared memory, but a block has 232448}}
  %0 = qgemm.matmul %a, %b schedule <tile = [128, 128, 128], stages = 8>
         : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @short_groups(%a: !a, %b: !b, %s: tensor<256x32xf32>) -> !out {
  %w = qgemm.dequantize %b : !b scale %s : tensor<256x32xf32> per <1 x 16>
  // expected-error @below {{b_scale can change after 16 values of K, but the tensor cores sum 32 at once}}
  %0 = qgemm.matmul %a, %w : !a, tensor<256x512xf32> -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>
!out = tensor<?x256xbf16>

func.func @unaligned_multicast(%a: !a {qgemm.alignment = 8}, %b: !b) -> !out {
  // expected-error @below {{multicast needs rows aligned to 16 bytes}}
  %0 = qgemm.matmul %a, %b schedule <tile = [64, 64, 128], multicast = a>
         : !a, !b -> !out
  return %0 : !out
}

// -----

!a = tensor<?x512xf8E4M3FN>
!b = tensor<256x512xf8E4M3FN>

func.func @staged_floats(%a: !a, %b: !b) -> tensor<?x256xf32> {
  // expected-error @below {{store_buffers needs a 16-bit output with rows aligned to 16 bytes}}
  %0 = qgemm.matmul %a, %b schedule <store_buffers = 1> : !a, !b -> tensor<?x256xf32>
  return %0 : tensor<?x256xf32>
}

// -----

func.func @unswapped(%a: tensor<?x256xbf16>, %b: tensor<256x256xsi4>,
    %s: tensor<256x2xf32>) -> tensor<?x256xf32> {
  %w = qgemm.dequantize %b : tensor<256x256xsi4>
         scale %s : tensor<256x2xf32> per <1 x 128>
  // expected-error @below {{only the 64-row side can be decoded}}
  %0 = qgemm.matmul %a, %w schedule <swap = false>
         : tensor<?x256xbf16>, tensor<256x256xf32> -> tensor<?x256xf32>
  return %0 : tensor<?x256xf32>
}

// -----

func.func @deep(%a: tensor<?x256xbf16>, %b: tensor<256x256xsi4>,
    %s: tensor<256x2xf32>) -> tensor<?x256xf32> {
  %w = qgemm.dequantize %b : tensor<256x256xsi4>
         scale %s : tensor<256x2xf32> per <1 x 128>
  // expected-error @below {{decoded weights allow at most 256}}
  %0 = qgemm.matmul %a, %w schedule <tile = [8, 64, 512]>
         : tensor<?x256xbf16>, tensor<256x256xf32> -> tensor<?x256xf32>
  return %0 : tensor<?x256xf32>
}

// -----

func.func @shared_weights(%a: tensor<?x256xbf16>, %b: tensor<256x256xsi4>,
    %s: tensor<256x2xf32>) -> tensor<?x256xf32> {
  %w = qgemm.dequantize %b : tensor<256x256xsi4>
         scale %s : tensor<256x2xf32> per <1 x 128>
  // expected-error @below {{decoded weights cannot be multicast}}
  %0 = qgemm.matmul %a, %w schedule <multicast = b>
         : tensor<?x256xbf16>, tensor<256x256xf32> -> tensor<?x256xf32>
  return %0 : tensor<?x256xf32>
}

// -----

func.func @wide_scales(%a: tensor<?x256xf16>, %b: tensor<256x256xsi4>,
    %s: tensor<256x2xf32>) -> tensor<?x256xf32> {
  %w = qgemm.dequantize %b : tensor<256x256xsi4>
         scale %s : tensor<256x2xf32> per <1 x 128>
  // expected-error @below {{could take a weight out of f16's range}}
  %0 = qgemm.matmul %a, %w schedule <promote = 0>
         : tensor<?x256xf16>, tensor<256x256xf32> -> tensor<?x256xf32>
  return %0 : tensor<?x256xf32>
}

// -----

func.func @wide_product(%a: tensor<?x256xbf16>, %b: tensor<256x256xsi4>,
    %s: tensor<256x2xf32>) -> tensor<?x256xf32> {
  %w = qgemm.dequantize %b : tensor<256x256xsi4>
         scale %s : tensor<256x2xf32> per <1 x 128>
  // expected-error @below {{but a thread starts with 128}}
  %0 = qgemm.matmul %a, %w schedule <tile = [208, 192, 64], warpgroups = 3, promote = 0>
         : tensor<?x256xbf16>, tensor<256x256xf32> -> tensor<?x256xf32>
  return %0 : tensor<?x256xf32>
}
