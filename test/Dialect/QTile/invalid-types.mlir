// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a matrix has 2 sides, or 3 in a stack, not 1}}
func.func private @f(!qtile.global<8xf32, align 4>)

// -----

// expected-error @below {{elements are 'i4', but must be numbers of 1, 2, 4 or 8 bytes}}
func.func private @f(!qtile.global<8x8xi4, align 4>)

// -----

// expected-error @below {{alignment is 2, but must be a power of two of at least 4}}
func.func private @f(!qtile.global<8x8xf32, align 2>)

// -----

// expected-error @below {{alignment is 12}}
func.func private @f(!qtile.global<8x8xf32, align 12>)

// -----

// expected-error @below {{expected 'constant'}}
func.func private @f(!qtile.global<8x8xf32, align 4, const>)

// -----

// expected-error @below {{shared memory needs 2 or 3 fixed, positive sides}}
func.func private @f(!qtile.shared<8xf32>)

// -----

// expected-error @below {{shared memory needs 2 or 3 fixed, positive sides}}
func.func private @f(!qtile.shared<?x8xf32>)

// -----

// expected-error @below {{elements are 'tf32'}}
func.func private @f(!qtile.shared<8x8xtf32>)

// -----

// expected-error @below {{swizzle is 16, but must be 32, 64 or 128}}
func.func private @f(!qtile.shared<8x8xf32, swizzle 16>)

// -----

// expected-error @below {{whole 8-row by 64-byte patterns}}
func.func private @f(!qtile.shared<8x8xf32, swizzle 64>)

// -----

// expected-error @below {{whole 8-row by 32-byte patterns}}
func.func private @f(!qtile.shared<4x8xf32, swizzle 32>)

// -----

// expected-error @below {{a fragment is 64 x n, 64 x 1 or 1 x n}}
func.func private @f(!qtile.fragment<32x8>)

// -----

// expected-error @below {{with n from 8 to 256 in steps of 8}}
func.func private @f(!qtile.fragment<64x12>)

// -----

// expected-error @below {{a ring needs at least one slot}}
func.func private @f(!qtile.ring<0>)

// -----

// expected-error @below {{there must be at least one mailbox}}
func.func private @f(!qtile.mailboxes<0>)

// -----

// expected-error @below {{an operand is 64 x k, with k up to 256}}
func.func private @f(!qtile.operand<64x24xbf16>)
