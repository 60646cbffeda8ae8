//===- TensorCore.h - The arithmetic of the H100's MMA ----------*- C++ -*-===//
//
// A step adds the exact products of 32 bytes of K to the accumulator. All terms
// are aligned to the largest exponent and truncated, and their sum is truncated
// again. A product's exponent is the sum of its factors', without normalising.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_SIMULATOR_TENSORCORE_H
#define QGEMM_LIB_SIMULATOR_TENSORCORE_H

#include "llvm/ADT/ArrayRef.h"

#include <array>
#include <cstdint>

namespace qgemm::sim {

enum class MmaType : uint8_t { E4M3, F16, BF16 };

/// What one row of an operand gives to one step.
using MmaRow = std::array<uint8_t, 32>;

inline constexpr size_t maxMmaWidth = 256;

/// The elements in an `MmaRow`.
constexpr size_t getDepth(MmaType type) {
  return type == MmaType::E4M3 ? 32 : 16;
}

/// `sums[m * rhs.size() + n] += dot(lhs[m], rhs[n])`
void multiply(MmaType type, llvm::ArrayRef<MmaRow> lhs,
              llvm::ArrayRef<MmaRow> rhs, llvm::MutableArrayRef<float> sums);

} // namespace qgemm::sim

#endif // QGEMM_LIB_SIMULATOR_TENSORCORE_H
