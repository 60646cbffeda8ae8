// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

func.func @converts(%i: i32, %g: !qtile.global<?x64xf32, align 16>, %t: !qtile.shared<8x8xf16>) {
  // expected-error @below {{copies 'f32' to 'f16'}}
  qtile.copy %g[%i, %i] to %t align 16 : !qtile.global<?x64xf32, align 16>, !qtile.shared<8x8xf16>
  return
}

// -----

func.func @overclaims(%i: i32, %g: !qtile.global<?x64xf32, align 16>, %t: !qtile.shared<8x8xf32>) {
  // expected-error @below {{claims an alignment of 32, but its source has 16}}
  qtile.copy %g[%i, %i] to %t align 32 : !qtile.global<?x64xf32, align 16>, !qtile.shared<8x8xf32>
  return
}

// -----

func.func @short_rows(%i: i32, %g: !qtile.global<?x64xf32, align 16>, %t: !qtile.shared<8x2xf32>) {
  // expected-error @below {{needs rows of a multiple of 16 bytes}}
  qtile.copy %g[%i, %i] to %t align 16 : !qtile.global<?x64xf32, align 16>, !qtile.shared<8x2xf32>
  return
}

// -----

func.func @tall_box(%i: i32, %g: !qtile.global<?x64xf32, align 16>, %t: !qtile.shared<264x8xf32>) {
  // expected-error @below {{in a box of at most 256 x 256}}
  qtile.copy %g[%i, %i] to %t align 16 : !qtile.global<?x64xf32, align 16>, !qtile.shared<264x8xf32>
  return
}

// -----

func.func @unaligned_floats(
    %i: i32,
    %g: !qtile.global<?x64xf32, align 16>,
    %t: !qtile.shared<8x8xf32>) {
  // expected-error @below {{needs an alignment of whole elements}}
  qtile.copy %g[%i, %i] to %t align 2 : !qtile.global<?x64xf32, align 16>, !qtile.shared<8x8xf32>
  return
}

// -----

func.func @unaligned_multicast(
    %i: i32,
    %g: !qtile.global<?x64xf8E4M3FN, align 16>,
    %t: !qtile.shared<16x16xf8E4M3FN>) {
  // expected-error @below {{can multicast only by TMA}}
  qtile.copy %g[%i, %i] to %t align 4 multicast : !qtile.global<?x64xf8E4M3FN, align 16>, !qtile.shared<16x16xf8E4M3FN>
  return
}

// -----

func.func @uneven_halves(
    %i: i32,
    %g: !qtile.global<?x64xf32, align 16>,
    %t: !qtile.shared<8x8xf32>) {
  // expected-error @below {{in halves of a multiple of 8 rows}}
  qtile.copy %g[%i, %i] to %t align 16 multicast : !qtile.global<?x64xf32, align 16>, !qtile.shared<8x8xf32>
  return
}

// -----

func.func @array(%i: i32, %g: !qtile.global<?x64xf32, align 16>, %t: !qtile.shared<2x8x8xf32>) {
  // expected-error @below {{must be one tile in shared memory}}
  qtile.copy %g[%i, %i] to %t align 16 : !qtile.global<?x64xf32, align 16>, !qtile.shared<2x8x8xf32>
  return
}

// -----

func.func @gather_to_halves(
    %i: i32,
    %g: !qtile.global<?x64xf32, align 16>,
    %t: !qtile.shared<1x8xf16>) {
  // expected-error @below {{needs a plain tile of 'f32'}}
  qtile.gather %g[%i, %i] to %t per #qgemm.block<1 x 128> step [1, 128]
    : !qtile.global<?x64xf32, align 16>, !qtile.shared<1x8xf16>
  return
}

// -----

func.func @spread_full(%i: i32, %t: !qtile.shared<1x64xf32>) {
  // expected-error @below {{makes 64 x 1 from a first row, or 1 x n without one}}
  %0 = qtile.spread %t[0, %i] step 1 : !qtile.shared<1x64xf32> -> !qtile.fragment<64x8>
  return
}

// -----

func.func @spread_without_first(%i: i32, %t: !qtile.shared<1x64xf32>) {
  // expected-error @below {{makes 64 x 1 from a first row}}
  %0 = qtile.spread %t[0] step 1 : !qtile.shared<1x64xf32> -> !qtile.fragment<64x1>
  return
}

// -----

func.func @spread_past_segments(%i: i32, %t: !qtile.shared<1x8xf32>) {
  // expected-error @below {{reads outside}}
  %0 = qtile.spread %t[1] step 1 : !qtile.shared<1x8xf32> -> !qtile.fragment<1x8>
  return
}

// -----

func.func @spread_past_entries(%i: i32, %t: !qtile.shared<1x8xf32>) {
  // expected-error @below {{reads outside}}
  %0 = qtile.spread %t[0] step 1 : !qtile.shared<1x8xf32> -> !qtile.fragment<1x16>
  return
}

// -----

func.func @spread_swizzled(%i: i32, %t: !qtile.shared<8x8xf32, swizzle 32>) {
  // expected-error @below {{needs a plain tile of scales}}
  %0 = qtile.spread %t[0] step 1 : !qtile.shared<8x8xf32, swizzle 32> -> !qtile.fragment<1x8>
  return
}

// -----

!tile = !qtile.shared<64x128xf8E4M3FN>
func.func @unswizzled(%i: i32, %t: !tile) {
  // expected-error @below {{needs swizzled tiles of one kind}}
  %0 = qtile.mma %t[%i], %t k 0 to 128 : !tile, !tile -> !qtile.fragment<64x64>
  return
}

// -----

!tile = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
func.func @partial_step(%i: i32, %t: !tile) {
  // expected-error @below {{sums k from 0 to 48, but needs steps of 32 within 128}}
  %0 = qtile.mma %t[%i], %t k 0 to 48 : !tile, !tile -> !qtile.fragment<64x64>
  return
}

// -----

!tile = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
func.func @past_the_tile(%i: i32, %t: !tile) {
  // expected-error @below {{sums k from 128 to 160}}
  %0 = qtile.mma.issue %t[%i], %t k 128 to 160 : !tile, !tile -> !qtile.fragment<64x64>
  return
}

// -----

!tile = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
func.func @wrong_width(%i: i32, %t: !tile) {
  // expected-error @below {{cannot make '!qtile.fragment<64x72>' from 64 and 64 rows}}
  %0 = qtile.mma %t[%i], %t k 0 to 128 : !tile, !tile -> !qtile.fragment<64x72>
  return
}

// -----

!tile = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
func.func @wrong_scale(%i: i32, %t: !tile, %s: !qtile.fragment<1x16>) {
  // expected-error @below {{cannot combine '!qtile.fragment<1x16>' with}}
  %0 = qtile.mma %t[%i], %t k 0 to 128 by(%s : !qtile.fragment<1x16>) : !tile, !tile -> !qtile.fragment<64x64>
  return
}

// -----

!tile = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
func.func @overwrites_nothing(%i: i32, %t: !tile) {
  // expected-error @below {{has no accumulator to overwrite}}
  %0 = qtile.mma.issue %t[%i], %t k 0 to 128 overwrite : !tile, !tile -> !qtile.fragment<64x64>
  return
}

// -----

!tile = !qtile.shared<64x128xf8E4M3FN, swizzle 128>
func.func @other_accumulator(%i: i32, %t: !tile, %v: !qtile.fragment<64x8>) {
  // expected-error @below {{must return the type of its accumulator}}
  %0 = "qtile.mma.issue"(%t, %i, %t, %v) <{begin = 0 : i32, end = 32 : i32, operandSegmentSizes = array<i32: 1, 1, 1, 1>}>
    : (!tile, i32, !tile, !qtile.fragment<64x8>) -> !qtile.fragment<64x64>
  return
}

// -----

func.func @promote(%v: !qtile.fragment<64x8>, %s: !qtile.fragment<1x16>) {
  // expected-error @below {{cannot combine '!qtile.fragment<1x16>' with}}
  %0 = qtile.promote %v into %v by(%s : !qtile.fragment<1x16>) : !qtile.fragment<64x8>
  return
}

// -----

func.func @scale(%v: !qtile.fragment<64x8>, %s: !qtile.fragment<1x16>) {
  // expected-error @below {{cannot combine '!qtile.fragment<1x16>' with}}
  %0 = qtile.scale %v by(%s : !qtile.fragment<1x16>) : !qtile.fragment<64x8>
  return
}

// -----

func.func @add(%v: !qtile.fragment<64x8>, %s: !qtile.fragment<1x16>) {
  // expected-error @below {{cannot combine '!qtile.fragment<1x16>' with}}
  %0 = qtile.add %v, %s : !qtile.fragment<64x8>, !qtile.fragment<1x16>
  return
}

// -----

func.func @zero_row() {
  // expected-error @below {{must be a 64 x n fragment}}
  %0 = qtile.zero : !qtile.fragment<1x8>
  return
}

// -----

func.func @staged_floats(
    %i: i32,
    %v: !qtile.fragment<64x32>,
    %t: !qtile.shared<16x32xf32>,
    %g: !qtile.global<?x64xf32, align 16>) {
  // expected-error @below {{needs one 16-bit type}}
  qtile.staged_store %v[0] via %t to %g[%i, %i] pending 0
    : !qtile.fragment<64x32>, !qtile.shared<16x32xf32>, !qtile.global<?x64xf32, align 16>
  return
}

// -----

func.func @staged_unaligned(
    %i: i32,
    %v: !qtile.fragment<64x32>,
    %t: !qtile.shared<16x32xf16>,
    %g: !qtile.global<?x64xf16, align 8>) {
  // expected-error @below {{destination aligned to 16 bytes}}
  qtile.staged_store %v[0] via %t to %g[%i, %i] pending 0
    : !qtile.fragment<64x32>, !qtile.shared<16x32xf16>, !qtile.global<?x64xf16, align 8>
  return
}

// -----

func.func @staged_half_warp(
    %i: i32,
    %v: !qtile.fragment<64x32>,
    %t: !qtile.shared<8x32xf16>,
    %g: !qtile.global<?x64xf16, align 16>) {
  // expected-error @below {{needs one slab for 16 rows}}
  qtile.staged_store %v[0] via %t to %g[%i, %i] pending 0
    : !qtile.fragment<64x32>, !qtile.shared<8x32xf16>, !qtile.global<?x64xf16, align 16>
  return
}

// -----

func.func @staged_past_the_fragment(
    %i: i32,
    %v: !qtile.fragment<64x32>,
    %t: !qtile.shared<16x32xf16>,
    %g: !qtile.global<?x64xf16, align 16>) {
  // expected-error @below {{whole groups of 8 of the fragment's columns}}
  qtile.staged_store %v[8] via %t to %g[%i, %i] pending 0
    : !qtile.fragment<64x32>, !qtile.shared<16x32xf16>, !qtile.global<?x64xf16, align 16>
  return
}

// -----

func.func @empty_fill(%i: i32, %r: !qtile.ring<2>) {
  // expected-error @below {{must hold copies and gathers, and nothing else}}
  qtile.ring.fill %r[%i] : !qtile.ring<2> {
  ^empty:
  }
  return
}

// -----

func.func @other_op_in_fill(%i: i32, %r: !qtile.ring<2>) {
  // expected-error @below {{must hold copies and gathers, and nothing else}}
  qtile.ring.fill %r[%i] : !qtile.ring<2> {
    %0 = qtile.warp
  }
  return
}

// -----

func.func @send(
    %i: i32,
    %v: !qtile.fragment<64x8>,
    %t: !qtile.shared<8x8xf32>,
    %m: !qtile.mailboxes<1>) {
  // expected-error @below {{but needs '!qtile.shared<16x8xf32>'}}
  qtile.send %v to %t signal %m[%i] in %i
    : !qtile.fragment<64x8>, !qtile.shared<8x8xf32>, !qtile.mailboxes<1>
  return
}

// -----

func.func @receive(%t: !qtile.shared<16x8xf16>) {
  // expected-error @below {{but needs '!qtile.shared<16x8xf32>'}}
  %0 = qtile.receive %t : !qtile.shared<16x8xf16> -> !qtile.fragment<64x8>
  return
}

// -----

func.func @wrong_codes(%i: i32, %t: !qtile.shared<4x128xi64>) {
  // expected-error @below {{cannot decode}}
  %0 = qtile.decode %t[%i] k 0 as bf16 : !qtile.shared<4x128xi64> -> !qtile.operand<64x64xbf16>
  return
}

// -----

func.func @past_the_weights(%i: i32, %t: !qtile.shared<4x128xi64>) {
  // expected-error @below {{at k = 96 from 64 x 128 weights}}
  %0 = qtile.decode %t[%i] k 96 as ui4 : !qtile.shared<4x128xi64> -> !qtile.operand<64x64xbf16>
  return
}

// -----

func.func @short_groups(%i: i32, %t: !qtile.shared<4x128xi64>, %s: !qtile.shared<16x64xbf16>) {
  // expected-error @below {{in runs of 16 columns}}
  %0 = qtile.decode %t[%i] k 0 as ui4 scale(%s : !qtile.shared<16x64xbf16>)
    : !qtile.shared<4x128xi64> -> !qtile.operand<64x64xbf16>
  return
}

// -----

func.func @operand_of_other_k(%i: i32, %a: !qtile.operand<64x64xbf16>, %t: !qtile.shared<8x64xbf16, swizzle 128>) {
  // expected-error @below {{an operand of exactly its k}}
  %0 = qtile.mma %a, %t k 0 to 32 : !qtile.operand<64x64xbf16>, !qtile.shared<8x64xbf16, swizzle 128> -> !qtile.fragment<64x8>
  return
}

// -----

func.func @short_order(%i: i32, %v: !qtile.fragment<64x8>, %g: !qtile.global<?x64xf32, align 16>, %o: !qtile.global<1x32xi32, align 4>) {
  // expected-error @below {{an order of at least one i32 for each column}}
  qtile.store %v to %g[%i, %i] order(%o : !qtile.global<1x32xi32, align 4>) : !qtile.fragment<64x8>, !qtile.global<?x64xf32, align 16>
  return
}

// -----

func.func @integer_output(%i: i32, %v: !qtile.fragment<64x8>, %g: !qtile.global<?x64xi32, align 16>) {
  // expected-error @below {{writes 'i32', but needs f16, bf16 or f32}}
  qtile.store %v to %g[%i, %i] : !qtile.fragment<64x8>, !qtile.global<?x64xi32, align 16>
  return
}

// -----

func.func @nf4_without_a_table(%i: i32, %t: !qtile.shared<4x128xi64>) {
  // expected-error @below {{has a table if it decodes NF4}}
  %0 = qtile.decode %t[%i] k 0 as !qgemm.nf4 : !qtile.shared<4x128xi64> -> !qtile.operand<64x64xbf16>
  return
}

// -----

func.func @a_table_without_a_copy_for_each_lane(%t: !qtile.shared<256x16xi32>) {
  // expected-error @below {{needs a table of 256 x 32 i32}}
  qtile.tabulate %t with !qgemm.nf4 as bf16 : !qtile.shared<256x16xi32>
  return
}

// -----

func.func @shrunk_integers(%i: i32, %t: !qtile.shared<4x128xi64>) {
  // expected-error @below {{can shrink only f4E2M1FN codes}}
  %0 = qtile.decode %t[%i] k 0 as ui4 shrink 7 : !qtile.shared<4x128xi64> -> !qtile.operand<64x64xbf16>
  return
}

// -----

!matrix = !qtile.global<?x60xf16, align 8>
!order = !qtile.global<1x60xi32, align 4>

func.func @ragged_workspace(%g: !matrix, %o: !order) {
  // expected-error @below {{in aligned pieces of 16 bytes}}
  qtile.reorder %g by %o to %g : !matrix, !order, !matrix
  return
}

// -----

func.func @order_of_floats(%o: !qtile.global<1x64xf32, align 4>, %i: i32) {
  // expected-error @below {{needs an order of at least one i32}}
  %0 = qtile.read_order %o[%i] : <1x64xf32, align 4> -> vector<8xi32>
  return
}

// -----

!matrix = !qtile.global<?x64xf16, align 16>

func.func @half_a_piece(%g: !matrix, %e: vector<4xi32>, %i: i32) {
  // expected-error @below {{must write an aligned piece of 16 bytes}}
  qtile.pick %g by %e to %g[%i, %i] : !matrix, vector<4xi32>, !matrix
  return
}

// -----

!matrix = !qtile.global<?x64xf16, align 16>

func.func @pick_from_two_rows(%t: !qtile.shared<2x64xf16>, %g: !matrix, %e: vector<8xi32>, %i: i32) {
  // expected-error @below {{needs a tile of one row}}
  qtile.pick %t by %e to %g[%i, %i] : !qtile.shared<2x64xf16>, vector<8xi32>, !matrix
  return
}

// -----

func.func @zero_without_sums(%v: !qtile.fragment<64x8xi32>, %z: !qtile.fragment<64x1xi32>) {
  // expected-error @below {{two factors or none}}
  %0 = qtile.convert %v minus(%z : !qtile.fragment<64x1xi32>) : !qtile.fragment<64x8xi32>
  return
}

// -----

func.func @spread_until_of_many(%i: i32, %t: !qtile.shared<1x4xf32>) {
  // expected-error @below {{takes `until` only for two values}}
  %0 = qtile.spread %t[0] step 32 until %i : !qtile.shared<1x4xf32> -> !qtile.fragment<1x128>
  return
}
