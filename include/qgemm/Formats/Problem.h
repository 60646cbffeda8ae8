//===- Problem.h - What one kernel computes, as plain data ------*- C++ -*-===//
//
//   out[m, n] = sum over k of A[m, k] * B[n, k], plus bias[n]
//
// where A and B are codes times scales. A gate and a quantiser may follow, or
// stand without the product. M is not part of a problem: it is given at launch.
// Nothing here uses LLVM, so the runtime can share it.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_FORMATS_PROBLEM_H
#define QGEMM_FORMATS_PROBLEM_H

#include "qgemm/Formats/Quantization.h"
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
inline constexpr int64_t maxExperts = 1024;
inline constexpr int64_t maxGroupCount = int64_t{1} << 16;

/// How rows are shared among experts, each with a weight of its own.
enum class Grouping : uint8_t {
  None,
  /// One matrix, in which each expert's rows begin at a multiple of
  /// `expertRowAlignment`. `Operand::Groups` has each row's expert, or -1 for
  /// the padding that follows them.
  Contiguous,
  /// M rows for each expert. `Operand::Groups` says how many of them are live.
  Masked,
};
inline constexpr int expertRowAlignment = 128;

/// Halves a row: its first half g gates its second half u.
enum class Gate : uint8_t {
  None,
  /// round(silu(g) * u)
  Silu,
  /// round(round(silu(g)) * u)
  RoundedSilu,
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

/// The buffers that a kernel can have, in the order that a launch takes them.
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
  /// one came from, or -1 for a gap.
  BGroupIndex,
  Bias,
  /// One row of `I32`: see `Grouping`.
  Groups,
  /// A quantiser's static or global scale.
  GivenScale,
  /// Scratch space for A with its columns in packed order. Only a packed
  /// forward product with a group index has it, and launches that overlap need
  /// one each.
  Workspace,
  Out,
  OutScale,
  OutSums
};
inline constexpr size_t operandKinds =
    static_cast<size_t>(Operand::OutSums) + 1;

inline bool belongsToA(Operand operand) { return operand < Operand::B; }
inline bool isOutput(Operand operand) { return operand >= Operand::Out; }

/// Whether `operand` belongs to the layer, and is the same for any M.
inline bool isWeight(Operand operand) {
  return operand >= Operand::B && operand <= Operand::Bias;
}

/// The name that case files and messages use: "a", "a_scale", "out" and so on.
std::string_view getName(Operand operand);

/// An operand as it lies in memory: a row-major matrix, or one for each expert.
/// The bias is one row.
struct Storage {
  ElementType type;
  int64_t rows;
  int64_t columns;
  int64_t planes = 1;
};

struct Problem {
  /// The product's columns, and the length of the sum.
  int64_t n = 0;
  int64_t k = 0;
  Format a;
  Format b;
  std::optional<ElementType> bias;
  /// What the product and the gate round to.
  ElementType output = ElementType::BF16;
  /// Leaves the whole sum in the tensor cores' short accumulator.
  bool fastAccumulation = false;
  /// A row's bits depend on neither M, its place nor the schedule.
  bool batchInvariant = false;
  /// No kernel that may still be running writes B, its scales or the bias, so
  /// they can be read before the previous kernel ends.
  bool constantWeights = false;
  /// B is a K x N matrix, and its blocks are given for that shape: the backward
  /// product with a forward layer's weight.
  bool transposed = false;
  /// B and what belongs to it lie as `getPacked` says.
  bool packed = false;
  /// The columns that packing has put between uneven groups. They count in N or
  /// K, but A, the bias and the output do not have them.
  int64_t gaps = 0;
  /// If not, A goes straight to the gate or the quantiser. It is then plain
  /// values of the `output` type, and N is K.
  bool multiplies = true;
  Gate gate = Gate::None;
  std::optional<Quantization> quantization = std::nullopt;
  Grouping grouping = Grouping::None;
  int64_t experts = 1;
  /// By operand, bytes that divide its address and its row stride. Zero takes
  /// the default of `getAlignment`.
  std::array<int, operandKinds> alignments{};

  /// How many of the product's columns make one of the output's.
  int countParts() const { return gate == Gate::None ? 1 : 2; }
  int64_t getOutputColumns() const { return n / countParts(); }
  /// Whether `operand` has a plane for each expert, even if there is only one.
  bool hasPlanes(Operand operand) const {
    return isWeight(operand)
               ? grouping != Grouping::None
               : grouping == Grouping::Masked && operand != Operand::Groups;
  }

  int64_t getWeightRows() const { return transposed ? k : n; }
  int64_t getWeightColumns() const { return transposed ? n : k; }

  /// Act-order permutes the weight's columns. They are those of A, or when it
  /// is transposed those of the output.
  bool reordersA() const { return b.hasGroupIndex && !transposed; }
  bool reordersOutput() const { return b.hasGroupIndex && transposed; }

  /// Whether B's codes are narrower than A's, so that kernels decode them.
  bool hasNarrowWeights() const {
    return multiplies && getBitWidth(b.codes) < getBitWidth(a.codes);
  }
  bool needsPacking() const { return hasNarrowWeights() || a.zero; }
  FragmentOrder getOrder() const {
    return {getBitWidth(b.codes), getBitWidth(a.codes)};
  }
  /// The problem as kernels take it; itself unless it `needsPacking`. Narrow
  /// codes are `I64` words in `getOrder`, a row for each 16 of B's, filled up
  /// with zero bits. Values for single rows are column-major and aligned to 16
  /// bytes. With a group index, columns are stably sorted by block; uneven
  /// groups are filled up with gaps, and each square becomes a block. If A has
  /// a zero, B gains `I32` sums.
  Problem getPacked() const;
  /// The zero columns that packing puts first, so that blocks begin with
  /// squares.
  int getColumnPadding() const;

  /// The operands that this problem has, in launch order.
  std::vector<Operand> getOperands() const;
  /// Null unless `operand` is a scale, zero, offset or sums that the product
  /// reads.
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

// Inline, as the search asks this several times for each candidate.
inline const Scale *Problem::getScale(Operand operand) const {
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

#endif // QGEMM_FORMATS_PROBLEM_H
