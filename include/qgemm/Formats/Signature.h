//===- Signature.h - The buffers that a launch takes ------------*- C++ -*-===//
//
// The compiler derives a signature from a function's IR. It is all that the
// runtime, bundles, the simulator and the APIs know of that function's
// operands.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_FORMATS_SIGNATURE_H
#define QGEMM_FORMATS_SIGNATURE_H

#include "qgemm/Formats/Blocking.h"
#include "qgemm/Formats/Operand.h"

#include <vector>

namespace qgemm {

/// The largest M, N and K. Element offsets are 64-bit; tile counts and
/// coordinates are 32-bit, which these limits keep safe.
inline constexpr int64_t maxExtent = int64_t{1} << 24;
inline constexpr int64_t maxOutputElements = int64_t{1} << 38;
inline constexpr int64_t maxExperts = 1024;
inline constexpr int maxTopK = 64;
inline constexpr size_t maxKernelOperands = 32;

/// Scratch space begins with a counter for each warp of each work item. They
/// are zero between launches.
inline constexpr int scratchCounterBytes = 1 << 18;

/// How the rows of a grouped GEMM are shared among experts.
enum class MoeLayout : uint8_t {
  None,
  /// One matrix, in which each expert's rows begin at a multiple of
  /// `expertRowAlignment`. `Operand::Groups` has each row's expert, or -1 for
  /// the padding that follows them.
  Contiguous,
  /// M rows for each expert. `Operand::Groups` says how many of them are live.
  Masked,
  /// One matrix, in which each expert's rows follow the last one's.
  /// `Operand::Groups` says how many it has.
  Ragged,
};
inline constexpr int expertRowAlignment = 128;

/// Whether `Operand::Groups` has a count of rows for each expert.
constexpr bool hasCounts(MoeLayout layout) {
  return layout == MoeLayout::Masked || layout == MoeLayout::Ragged;
}

/// TMA clips a store only at the edge of its map. So the clipped map of a
/// matrix has planes that overlap: plane p is so many rows that end before row
/// p.
inline constexpr int clippedMapRows = 256;

/// Where the scale of row `r` and block `c` lies.
enum class ScaleLayout : uint8_t {
  /// As its `Blocking` says.
  Plain,
  /// E8M0: byte `c % 4` of the `I32` at [c / 4, r], for every row of a block.
  Packed,
  /// E4M3: at [r / 128, c / 4 * 512 + r % 32 * 16 + r % 128 / 32 * 4 + c % 4].
  Swizzled,
};

/// A side of a matrix: `count` times the blocks that `ofRows` cuts M into.
struct Extent {
  int64_t count = 1;
  BlockAxis ofRows{};

  static constexpr Extent perRow() { return {1, {1}}; }
  bool followsM() const { return !ofRows.isWhole(); }
  int64_t get(int64_t m) const {
    return count * (ofRows.size == 1 ? m : ofRows.countBlocks(m));
  }
  /// The same side in terms of an M that is `factor` times less. The size of
  /// its blocks divides that, or is a multiple.
  Extent perToken(int factor) const;
  bool operator==(const Extent &) const = default;
};

/// An operand as it lies in memory at one M: a row-major matrix, or one for
/// each expert.
struct Storage {
  ElementType type;
  int64_t rows;
  int64_t columns;
  int64_t planes = 1;
};

/// An operand at any M.
struct Buffer {
  Storage getStorage(int64_t m) const {
    return {type, rows.get(m), columns.get(m), isStack() ? planes : 1};
  }
  bool isStack() const { return planes != 0; }
  /// The row stride, in bytes, of the smallest buffer that is so aligned.
  int64_t getRowStride(int64_t m) const {
    return (columns.get(m) * getByteWidth(type) + alignment - 1) & -alignment;
  }
  int64_t countBytes(int64_t m) const {
    return (isStack() ? planes : 1) * rows.get(m) * getRowStride(m);
  }
  /// Sets the alignment to that of unpadded rows, up to 16 bytes.
  void alignToRows();
  /// With both sides as `Extent::perToken` gives them.
  Buffer perToken(int factor) const;
  bool operator==(const Buffer &) const = default;

  Operand operand = Operand::A;
  ElementType type = ElementType::F32;
  Extent rows{};
  Extent columns{};
  /// Zero unless there is a matrix for each expert.
  int64_t planes = 0;
  /// Bytes that divide its address and its strides: a power of two.
  int alignment = 1;
  /// No kernel that may still be running writes it.
  bool isConstant = false;
  /// For a scale or the like, the values that share an element.
  Blocking blocking{};
  ScaleLayout layout = ScaleLayout::Plain;
};

/// A side that follows M, when that is not known. It is MLIR's `kDynamic`.
inline constexpr int64_t dynamicSide = INT64_MIN;

/// A buffer as the `qgemm` dialect types it.
struct TensorShape {
  TensorShape(const Buffer &buffer, int64_t m = dynamicSide);

  ElementType type;
  std::vector<int64_t> sides;
};

/// Describes one value for each block of a matrix. Those for single rows that
/// lie side by side are aligned for TMA, if `isPadded`.
Buffer describeScales(Operand operand, const Scale &scale, Extent rows,
                      Extent columns, bool isPadded);

struct Signature {
  /// Null if there is none.
  const Buffer *find(Operand operand) const;
  const Buffer &operator[](Operand operand) const {
    assert(find(operand));
    return *find(operand);
  }
  /// Keeps the buffers in order, and replaces any of that operand.
  void add(const Buffer &buffer);
  /// The first of that role that is not taken.
  Operand findUnused(Operand role) const;

  std::vector<Operand> getOperands() const;
  std::vector<Operand> getInputs() const;
  std::vector<Operand> getOutputs() const;
  /// Whether it is that of a `qgemm.route`.
  bool routes() const { return find(Operand::Ids) && !find(Operand::A); }
  bool operator==(const Signature &) const = default;

  /// Ascending by operand.
  std::vector<Buffer> buffers;
  MoeLayout moeLayout = MoeLayout::None;
  int64_t experts = 1;
  /// The longest row that is computed.
  int64_t columns = 1;
  /// The most rows that an operand has for each of M.
  int topK = 1;
};

/// Refuses sizes past `maxExtent` or `maxOutputElements`.
Status checkSizes(int64_t m, int64_t n, int64_t k);
/// Likewise, counting the rows of every expert.
Status checkSizes(const Signature &signature, int64_t m);

} // namespace qgemm

#endif // QGEMM_FORMATS_SIGNATURE_H
