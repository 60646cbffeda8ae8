// RUN: qgemm-opt %s --convert-qtile-to-qthread --split-input-file --verify-diagnostics

!matrix = !qtile.global<?x512xf8E4M3FN, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>

func.func @blocking_load(%i: i32, %g: !matrix) {
  %t = qtile.alloc at 0 : !codes
  // expected-error @below {{cannot be lowered before qgemm-pipeline has run}}
  qtile.copy %g[%i, %i] to %t align 16 : !matrix, !codes
  return
}

// -----

!matrix = !qtile.global<?x512xf8E4M3FN, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!ring = !qtile.ring<2>

func.func @fills_its_own_ring(%i: i32, %g: !matrix) {
  %t = qtile.alloc at 0 : !codes
  %r = qtile.ring.create readers 4 blocks 1 at 8192 : !ring
  // expected-error @below {{cannot be lowered before qgemm-warp-specialize has run}}
  qtile.ring.fill %r[%i] : !ring {
    qtile.copy %g[%i, %i] to %t align 16 : !matrix, !codes
  }
  qtile.ring.wait %r[%i] : !ring
  return
}

// -----

!matrix = !qtile.global<?x512xf8E4M3FN, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
!sum = !qtile.fragment<64x64>

func.func @blocking_product(%i: i32, %g: !matrix) {
  %t = qtile.alloc at 0 : !codes
  // expected-error @below {{cannot be lowered before qgemm-overlap-mma has run}}
  %0 = qtile.mma %t[%i], %t k 0 to 128 : !codes, !codes -> !sum
  return
}

// -----

!matrix = !qtile.global<?x512xf8E4M3FN, align 16>
!codes = !qtile.shared<64x128xf8E4M3FN, swizzle 128>

func.func @unplanned(%i: i32, %g: !matrix) {
  // expected-error @below {{cannot be lowered before qgemm-plan-shared-memory has run}}
  %t = qtile.alloc : !codes
  return
}

// -----

!matrix = !qtile.global<?x512xf8E4M3FN, align 16>

func.func @chosen_matrix(%i: i32, %g: !matrix) {
  %c = qthread.elect
  // expected-error @below {{must not pass a matrix on}}
  %0 = arith.select %c, %g, %g : !matrix
  return
}

// -----

!matrix = !qtile.global<?x512xf8E4M3FN, align 16>
!ring = !qtile.ring<2>

func.func @chosen_ring(%i: i32, %g: !matrix) {
  %r = qtile.ring.create readers 4 blocks 1 at 8192 : !ring
  %t = qtile.alloc at 0 : !qtile.shared<8x16xf8E4M3FN>
  qtile.ring.fill %r[%i] : !ring {
    qtile.copy %g[%i, %i] to %t align 16 : !matrix, !qtile.shared<8x16xf8E4M3FN>
  }
  %c = qthread.elect
  %0 = arith.select %c, %r, %r : !ring
  // expected-error @below {{must take its ring straight from a ring.create}}
  qtile.ring.wait %0[%i] : !ring
  return
}

// -----

!matrix = !qtile.global<?x512xf8E4M3FN, align 16>

// expected-error @below {{must take M and matrices, and return nothing}}
func.func @no_m(%g: !matrix) {
  return
}

// -----

func.func @unfilled(%i: i32, %g: !qtile.global<?x512xf8E4M3FN, align 16>) {
  // expected-error @below {{makes a ring that nothing fills}}
  %r = qtile.ring.create readers 4 blocks 1 at 0 : !qtile.ring<2>
  return
}
