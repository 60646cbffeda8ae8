//===- GemmSpec.h - One GEMM, as plain data ---------------------*- C++ -*-===//
//
// out[m, n] = sum over k of A[m, k] * B[n, k], plus bias[n]
//
// where A and B are codes times scales. The compiler derives this from the IR,
// for the scheduler, the main loop and the repacker. M is given at launch.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_FORMATS_GEMMSPEC_H
#define QGEMM_FORMATS_GEMMSPEC_H

#include "qgemm/Formats/FragmentOrder.h"
#include "qgemm/Formats/Signature.h"

#include <array>

namespace qgemm {

inline constexpr int64_t maxGroupCount = int64_t{1} << 16;

/// value = ((code - zero) * scale + offset) * outerScale. docs/formats.md lists
/// the combinations that kernels are generated for.
struct Format {
  ElementType codes = ElementType::E4M3;
  std::optional<Scale> scale;
  std::optional<Scale> outerScale;
  /// A float, or of the codes' own integer type. That of A may be `I32`.
  std::optional<Scale> zero = std::nullopt;
  std::optional<Scale> offset = std::nullopt;
  /// Act-order: a table says which block each column belongs to. Unless there
  /// is a `groupCount`, blocks have the sizes that they would have without it.
  bool hasGroupIndex = false;
  /// One for each row; no part of a value. A's are the caller's sums of its
  /// values, and multiply B's float offset. B's are sums of its codes, which
  /// packing adds for A's zero to multiply.
  std::optional<Scale> sums = std::nullopt;
  /// If not zero, the table names so many blocks, more than the columns would
  /// fill, and they have any sizes. A shard along K is like that.
  int64_t groupCount = 0;

  bool operator==(const Format &) const = default;
};

/// What the ops after a GEMM ask of its schedule.
struct EpilogueSpec {
  /// Two if the halves of N meet, as in SwiGLU. A thread then has a sum in
  /// each.
  int parts = 1;
  /// If not zero, the tile passes through shared memory to be read as rows, and
  /// must be a power of two from so many columns wide.
  int rowVectorColumns = 0;
  /// The alignment of the only result, if that has 16 bits and is stored from
  /// the sums' registers. Otherwise zero.
  std::optional<int> storeAlignment = std::nullopt;
  /// Of each row, those that are read or written. Zero for the GEMM's own.
  int64_t rowBytes = 0;
  /// For each output, beyond what the cost model was fitted with.
  int instructions = 0;
  /// Whether blocks of those rows are reduced.
  bool reducesBlocks = false;
  /// The inputs whose rows a block reduces before the loop over K.
  int reducedInputs = 0;

  bool readsRows() const { return rowVectorColumns != 0; }
  bool operator==(const EpilogueSpec &) const = default;
};

struct GemmSpec {
  /// The result's columns, and the length of the sum.
  int64_t n = 0;
  int64_t k = 0;
  Format a;
  Format b;
  std::optional<ElementType> bias;
  /// What the result is rounded to.
  ElementType output = ElementType::BF16;
  /// Leaves the whole sum in the tensor cores' short accumulator.
  bool fastAccumulation = false;
  /// A row's bits depend on neither M, its place nor the schedule.
  bool batchInvariant = false;
  /// No kernel that may still be running writes B, its scales or the bias, so
  /// they can be read before the previous kernel ends.
  bool constantWeights = false;
  /// B is a K x N matrix, and its blocks are given for that shape: the backward
  /// GEMM with a forward layer's weight.
  bool transposed = false;
  /// B and what belongs to it lie as `getPacked` says.
  bool packed = false;
  /// The columns that packing has put between uneven groups. They count in N or
  /// K, but A, the bias and the output do not have them.
  int64_t gaps = 0;
  MoeLayout moeLayout = MoeLayout::None;
  int64_t experts = 1;
  /// If not zero, A has a row for each so many of M, and `Ids` says which of
  /// them each row of the result takes.
  int topK = 0;
  /// By role, bytes that divide its address and its row stride. Zero takes the
  /// default of `describe`.
  std::array<int, operandRoles> alignments{};
  EpilogueSpec epilogue{};

  /// Without its epilogue.
  GemmSpec getBare() const {
    GemmSpec bare = *this;
    bare.epilogue = {};
    return bare;
  }
  int countParts() const { return epilogue.parts; }
  /// The columns that tiles cover.
  int64_t getPartColumns() const { return n / countParts(); }

  int64_t getWeightRows() const { return transposed ? k : n; }
  int64_t getWeightColumns() const { return transposed ? n : k; }

  /// Act-order permutes the weight's columns. They are those of A, or when it
  /// is transposed those of the output.
  bool reordersA() const { return b.hasGroupIndex && !transposed; }
  bool reordersOutput() const { return b.hasGroupIndex && transposed; }

  /// Whether nothing but A's values goes with its rows, as `topK` needs.
  bool canGatherRows() const {
    return getBitWidth(a.codes) == 16 && !a.scale && !b.hasGroupIndex;
  }

  /// Whether B's codes are narrower than A's, so that kernels decode them.
  bool hasNarrowWeights() const {
    return getBitWidth(b.codes) < getBitWidth(a.codes);
  }
  /// Whether B is MXFP4 under FP8, so that its scales become part of the bytes
  /// that it is decoded to. See `FoldedOrder`.
  bool foldsScales() const {
    return b.codes == ElementType::E2M1 && isFp8(a.codes) && b.scale &&
           b.scale->type == ElementType::E8M0 &&
           b.scale->blocking.rows.size == 1 &&
           b.scale->blocking.columns.size == getOrder().countSquareColumns();
  }
  /// Whether packing puts several of B's zeros in a byte.
  bool sharesZeroBytes() const {
    return b.zero && isInteger(b.zero->type) &&
           getOrder().countZerosInByte() > 1;
  }
  bool needsPacking() const { return hasNarrowWeights() || a.zero; }
  FragmentOrder getOrder() const {
    return {getBitWidth(b.codes), getBitWidth(a.codes)};
  }
  /// The GEMM as kernels take it; itself unless it `needsPacking`. Narrow
  /// codes are `I64` words in `getOrder`, a row for each 16 of B's, filled up
  /// with zero bits. Values for single rows are column-major and aligned to 16
  /// bytes. With a group index, columns are stably sorted by block; uneven
  /// groups are filled up with gaps, and each square becomes a block. If A has
  /// a zero, B gains `I32` sums. If it `foldsScales`, it gains an outer scale.
  GemmSpec getPacked() const;
  /// The zero columns that packing puts first, so that blocks begin with
  /// bricks.
  int getColumnPadding() const;

  /// What the GEMM reads, in order.
  std::vector<Operand> getInputs() const;
  /// Null unless `operand` is a scale, zero, offset or sums that it reads.
  const Scale *getScale(Operand operand) const;
  /// One of those inputs, or its own `Out`. By default codes and the output
  /// have the alignment of their rows, up to 16 bytes; rows that are M long are
  /// padded to 16 bytes; and the rest is aligned to one element.
  Buffer describe(Operand operand) const;
  Storage getStorage(Operand operand, int64_t m) const {
    return describe(operand).getStorage(m);
  }
  int getAlignment(Operand operand) const {
    return describe(operand).alignment;
  }

  bool operator==(const GemmSpec &) const = default;
};

// Inline, as the search asks this several times for each candidate.
inline const Scale *GemmSpec::getScale(Operand operand) const {
  auto get = [](const std::optional<Scale> &scale) {
    return scale ? &*scale : nullptr;
  };
  switch (operand) {
  case Operand::AScale:
    return get(a.scale);
  case Operand::AOuterScale:
    return get(a.outerScale);
  case Operand::AZero:
    return get(a.zero);
  case Operand::ASums:
    return get(a.sums);
  case Operand::BScale:
    return get(b.scale);
  case Operand::BOuterScale:
    return get(b.outerScale);
  case Operand::BZero:
    return get(b.zero);
  case Operand::BOffset:
    return get(b.offset);
  case Operand::BSums:
    return get(b.sums);
  default:
    return nullptr;
  }
}

} // namespace qgemm

#endif // QGEMM_FORMATS_GEMMSPEC_H
