//===- Repack.h - Packing a weight, and unpacking it ------------*- C++ -*-===//
//
// Takes a weight in any `BitLayout` to the storage of `Problem::getPacked`, in
// one pass. Like the runtime, it uses neither LLVM nor MLIR.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LAYOUT_REPACK_H
#define QGEMM_LAYOUT_REPACK_H

#include "qgemm/Formats/Problem.h"
#include "qgemm/Layout/BitLayout.h"
#include "qgemm/Runtime/Result.h"

#include <map>
#include <string>

namespace qgemm {

/// B and the operands that belong to it. A scale, a zero or an offset has a row
/// for each block of B's rows, however the problem says that it is stored.
using StoredWeight = std::map<Operand, StoredMatrix>;

/// The same operands, each in the smallest buffer that its problem allows.
using WeightBuffers = std::map<Operand, std::vector<uint8_t>>;

struct PackedWeight {
  /// The name of the order that the codes are in.
  std::string layout;
  /// As `problem.getPacked()` takes them, whether or not it is transposed.
  WeightBuffers buffers;
};

/// Describes `bytes` that hold `operand` as `problem` itself stores it.
StoredMatrix viewPlain(const Problem &problem, Operand operand,
                       std::span<const uint8_t> bytes);

/// Refuses an index that does not give each of the problem's groups its size.
Status checkGroupIndex(const Problem &problem, const StoredMatrix &index);

/// Refuses what the problem's kernels would misread: an 8-bit NaN that they
/// decode, or weights beyond the range of the type that they are decoded to.
/// With `bothWays`, so too for the other direction. `weight` has been packed.
Status checkValues(const Problem &problem, const StoredWeight &weight,
                   bool bothWays);

/// `problem` has a product. Refuses an operand that is missing or too short, a
/// group index that does not give each group its size, and a code that its
/// integer scale and offset take out of the range of int8.
Result<PackedWeight> packWeight(const Problem &problem,
                                const StoredWeight &weight);

/// The same for each of the problem's experts. A buffer has their planes one
/// after another, each as long as its rows with their padding.
Result<PackedWeight> packExperts(const Problem &problem,
                                 std::span<const StoredWeight> experts);

/// The inverse of `packWeight`, to buffers as `problem` itself stores them.
Result<WeightBuffers> unpackWeight(const Problem &problem,
                                   const PackedWeight &packed);

} // namespace qgemm

#endif // QGEMM_LAYOUT_REPACK_H
