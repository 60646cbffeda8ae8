//===- Repack.h - Packing a weight, and unpacking it ------------*- C++ -*-===//
//
// Takes a weight in any `BitLayout` to the storage of `GemmSpec::getPacked`, in
// one pass. Like the runtime, it uses neither LLVM nor MLIR.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LAYOUT_REPACK_H
#define QGEMM_LAYOUT_REPACK_H

#include "qgemm/Base/Result.h"
#include "qgemm/Formats/GemmSpec.h"
#include "qgemm/Layout/BitLayout.h"

#include <map>
#include <string>

namespace qgemm {

/// B and the operands that belong to it. A scale, a zero or an offset has a row
/// for each block of B's rows, however the GEMM says that it is stored.
using StoredWeight = std::map<Operand, StoredMatrix>;

/// The same operands, each in the smallest buffer that its GEMM allows.
using WeightBuffers = std::map<Operand, std::vector<uint8_t>>;

struct PackedWeight {
  /// The name of the order that the codes are in.
  std::string layout;
  /// As `gemm.getPacked()` takes them, whether or not it is transposed.
  WeightBuffers buffers;
};

/// Describes `bytes` that hold `operand` as `gemm` itself stores it.
StoredMatrix viewPlain(const GemmSpec &gemm, Operand operand,
                       std::span<const uint8_t> bytes);

/// Refuses an index that does not give each of the GEMM's groups its size.
Status checkGroupIndex(const GemmSpec &gemm, const StoredMatrix &index);

/// Refuses what the GEMM's kernels would misread: an 8-bit NaN that they
/// decode, or weights beyond the range of the type that they are decoded to.
/// With `bothWays`, so too for the other direction. `weight` has been packed.
/// Without its codes, it is refused if any codes would be.
Status checkValues(const GemmSpec &gemm, const StoredWeight &weight,
                   bool bothWays);

/// Whether packing only moves the codes, to places that no value decides.
bool onlyMovesCodes(const GemmSpec &gemm);

/// Those places.
BitLayout getPackedCodes(const GemmSpec &gemm);

/// Refuses an operand that is missing or too short, a group index that does not
/// give each group its size, and a code that its integer scale and offset take
/// out of the range of int8. If `onlyMovesCodes`, they may be left out.
Result<PackedWeight> packWeight(const GemmSpec &gemm,
                                const StoredWeight &weight);

/// The same for each of the GEMM's experts. A buffer has their planes one
/// after another, each as long as its rows with their padding.
Result<PackedWeight> packExperts(const GemmSpec &gemm,
                                 std::span<const StoredWeight> experts);

/// The inverse of `packWeight`, to buffers as `gemm` itself stores them.
Result<WeightBuffers> unpackWeight(const GemmSpec &gemm,
                                   const PackedWeight &packed);

} // namespace qgemm

#endif // QGEMM_LAYOUT_REPACK_H
