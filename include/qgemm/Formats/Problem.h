//===- Problem.h - A quantized product as plain data ------------*- C++ -*-===//
//
//   out[m, n] = sum over k of A[m, k] * B[n, k], plus bias[n]
//
// where A and B are codes times scales. M is not part of a problem: it is given
// at launch. Nothing here uses LLVM, so the runtime can share it.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_FORMATS_PROBLEM_H
#define QGEMM_FORMATS_PROBLEM_H

#include "qgemm/Formats/ElementType.h"
#include "qgemm/Layout/FragmentOrder.h"

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace qgemm {

/// The largest M, N and K. Element offsets are 64-bit; tile counts and
/// coordinates are 32-bit, which these limits keep safe.
inline constexpr int64_t maxExtent = int64_t{1} << 24;
inline constexpr int64_t maxOutputElements = int64_t{1} << 38;

/// How one axis of a matrix is cut into blocks that share a scale.
struct BlockAxis {
  /// The `size` of a block that spans the axis.
  static constexpr int64_t whole = 0;

  int64_t size = whole;
  /// How far into its first block the matrix begins, as in a shard that was
  /// cut from a larger matrix.
  int64_t origin = 0;

  bool isWhole() const { return size == whole; }
  int64_t getBlock(int64_t index) const {
    return isWhole() ? 0 : (origin + index) / size;
  }
  int64_t countBlocks(int64_t extent) const {
    return isWhole() ? 1 : (origin + extent + size - 1) / size;
  }
  bool operator==(const BlockAxis &) const = default;
};

struct Blocking {
  BlockAxis rows;
  BlockAxis columns;
  /// The scales are stored [column block, row block].
  bool columnMajor = false;

  bool operator==(const Blocking &) const = default;
};

/// One value for each block: a scale, a zero point or an offset.
struct Scale {
  ElementType type = ElementType::F32;
  Blocking blocking;

  bool operator==(const Scale &) const = default;
};

/// value = ((code - zero) * scale + offset) * outerScale. docs/formats.md lists
/// the combinations that kernels are generated for.
struct Format {
  ElementType codes = ElementType::E4M3;
  std::optional<Scale> scale;
  std::optional<Scale> outerScale;
  /// A float, or of the codes' own integer type. That of A may be `I32`.
  std::optional<Scale> zero = std::nullopt;
  std::optional<Scale> offset = std::nullopt;
  /// Act-order: a table says which block each column belongs to. The blocks
  /// have the sizes that they would have without it.
  bool hasGroupIndex = false;
  /// One for each row; no part of a value. A's are the caller's sums of its
  /// values, and multiply B's float offset. B's are sums of its codes, which
  /// packing adds for A's zero to multiply.
  std::optional<Scale> sums = std::nullopt;

  bool operator==(const Format &) const = default;
};

/// The buffers that a product can have, in the order that a launch takes them.
enum class Operand : uint8_t {
  A,
  AScale,
  AOuterScale,
  AZero,
  ASums,
  B,
  BScale,
  BOuterScale,
  BZero,
  BOffset,
  BSums,
  /// The block of each of B's columns. When packed, the column that each packed
  /// one came from.
  BGroupIndex,
  Bias,
  /// Scratch space for A with its columns in packed order. Only a packed
  /// forward product with a group index has it, and launches that overlap need
  /// one each.
  Workspace,
  Out
};
inline constexpr size_t operandKinds = static_cast<size_t>(Operand::Out) + 1;

inline bool belongsToA(Operand operand) { return operand < Operand::B; }

/// Whether `operand` belongs to the layer, and is the same for any M.
inline bool isWeight(Operand operand) {
  return operand >= Operand::B && operand <= Operand::Bias;
}

/// The name that case files and messages use: "a", "a_scale", "out" and so on.
std::string_view getName(Operand operand);

/// An operand as it lies in memory: a row-major matrix. The bias is one row.
struct Storage {
  ElementType type;
  int64_t rows;
  int64_t columns;
};

struct Problem {
  /// The output's columns, and the length of the sum.
  int64_t n = 0;
  int64_t k = 0;
  Format a;
  Format b;
  std::optional<ElementType> bias;
  ElementType output = ElementType::BF16;
  /// Leaves the whole sum in the tensor cores' short accumulator.
  bool fastAccumulation = false;
  /// No kernel that may still be running writes B, its scales or the bias, so
  /// they can be read before the previous kernel ends.
  bool constantWeights = false;
  /// B is a K x N matrix, and its blocks are given for that shape: the backward
  /// product with a forward layer's weight.
  bool transposed = false;
  /// B and what belongs to it lie as `getPacked` says.
  bool packed = false;
  /// By operand, bytes that divide its address and its row stride. Zero takes
  /// the default of `getAlignment`.
  std::array<int, operandKinds> alignments{};

  int64_t getWeightRows() const { return transposed ? k : n; }
  int64_t getWeightColumns() const { return transposed ? n : k; }

  /// Act-order permutes the weight's columns. They are those of A, or when it
  /// is transposed those of the output.
  bool reordersA() const { return b.hasGroupIndex && !transposed; }
  bool reordersOutput() const { return b.hasGroupIndex && transposed; }

  /// Whether B's codes are narrower than A's, so that kernels decode them.
  bool hasNarrowWeights() const {
    return getBitWidth(b.codes) < getBitWidth(a.codes);
  }
  bool needsPacking() const { return hasNarrowWeights() || a.zero; }
  FragmentOrder getOrder() const {
    return {getBitWidth(b.codes), getBitWidth(a.codes)};
  }
  /// The problem as kernels take it; itself unless it `needsPacking`. Narrow
  /// codes are `I64` words in `getOrder`, a row for each 16 of B's, filled up
  /// with zero bits. Values for single rows are column-major and aligned to 16
  /// bytes. With a group index, columns are stably sorted by block. If A has a
  /// zero, B gains `I32` sums.
  Problem getPacked() const;
  /// The zero columns that packing puts first, so that blocks begin with
  /// squares.
  int getColumnPadding() const;

  /// The operands that this problem has, in launch order.
  std::vector<Operand> getOperands() const;
  /// Null unless `operand` is a scale, zero, offset or sums of this problem.
  const Scale *getScale(Operand operand) const;
  Storage getStorage(Operand operand, int64_t m) const;
  /// By default codes and the output have the alignment of their packed rows,
  /// up to 16 bytes; rows that are M long are padded to 16 bytes; and the rest
  /// is aligned to one element.
  int getAlignment(Operand operand) const;
  /// The row stride, in elements, of the smallest buffer that is so aligned.
  int64_t getPackedStride(Operand operand, int64_t m) const;

  bool operator==(const Problem &) const = default;
};

} // namespace qgemm

#endif // QGEMM_FORMATS_PROBLEM_H
