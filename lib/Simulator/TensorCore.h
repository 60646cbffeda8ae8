//===- TensorCore.h - The arithmetic of the tensor cores --------*- C++ -*-===//
//
// A step adds the exact products of 32 bytes of K to the accumulator. All terms
// are aligned to the largest exponent and truncated, and their sum is truncated
// again. A product's exponent is the sum of its factors', without normalising.
// Integers lose nothing, but wrap.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_SIMULATOR_TENSORCORE_H
#define QGEMM_LIB_SIMULATOR_TENSORCORE_H

#include "llvm/ADT/ArrayRef.h"

#include <array>
#include <cstdint>

namespace qgemm::sim {

enum class MmaType : uint8_t { E4M3, E5M2, S8, F16, BF16 };

/// Ampere and Ada add half of a step at a time, and keep one bit less of a
/// 16-bit term.
enum class Generation : uint8_t { Ampere, Hopper };

/// The same, unless both are FP8.
struct MmaTypes {
  MmaType lhs;
  MmaType rhs;
};

/// What one row of an operand gives to one step.
using MmaRow = std::array<uint8_t, 32>;

inline constexpr size_t maxMmaWidth = 256;

/// The elements in an `MmaRow`.
constexpr size_t getDepth(MmaType type) {
  return type == MmaType::F16 || type == MmaType::BF16 ? 16 : 32;
}

/// `sums[m * rhs.size() + n] += dot(lhs[m], rhs[n])`, where `sums` holds the
/// bits of f32s, or of i32s for integer operands.
void multiply(MmaTypes types, llvm::ArrayRef<MmaRow> lhs,
              llvm::ArrayRef<MmaRow> rhs, llvm::MutableArrayRef<uint32_t> sums,
              Generation generation = Generation::Hopper);

} // namespace qgemm::sim

#endif // QGEMM_LIB_SIMULATOR_TENSORCORE_H
