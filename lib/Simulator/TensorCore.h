//===- TensorCore.h - The arithmetic of the H100's FP8 MMA ------*- C++ -*-===//
//
// A step adds 32 exact products to the accumulator. All 33 terms are aligned to
// the largest exponent and truncated to 13 fraction bits, and so is their sum.
// A product's exponent is the sum of its factors', without normalising.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_SIMULATOR_TENSORCORE_H
#define QGEMM_LIB_SIMULATOR_TENSORCORE_H

#include "llvm/ADT/ArrayRef.h"

#include <array>
#include <cstdint>

namespace qgemm::sim {

/// What one row of an operand gives to one step.
using MmaRow = std::array<uint8_t, 32>;

inline constexpr size_t maxMmaWidth = 256;

/// `sums[m * rhs.size() + n] += dot(lhs[m], rhs[n])`, on e4m3 codes.
void multiplyE4M3(llvm::ArrayRef<MmaRow> lhs, llvm::ArrayRef<MmaRow> rhs,
                  llvm::MutableArrayRef<float> sums);

} // namespace qgemm::sim

#endif // QGEMM_LIB_SIMULATOR_TENSORCORE_H
