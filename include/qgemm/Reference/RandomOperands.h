//===- RandomOperands.h - Seeded operands -----------------------*- C++ -*-===//
//
// Gaussian values, quantised by each block's extremes as models are: a card's
// speed depends on the bits that it multiplies. Each block then gets a random
// gain, so that using a neighbour's scale shows. Outputs are near 1 in size.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_REFERENCE_RANDOMOPERANDS_H
#define QGEMM_REFERENCE_RANDOMOPERANDS_H

#include "qgemm/Reference/Operands.h"

namespace qgemm {

/// The same seed gives the same operands, however many threads make them.
llvm::Expected<Operands> makeRandomOperands(const Problem &problem, int64_t m,
                                            uint64_t seed = 0);

/// New activations of `m` rows, with the weights that `layer` has.
llvm::Expected<Operands> redrawActivations(const Operands &layer, int64_t m,
                                           uint64_t seed = 0);

/// Scrambles `value`. Consecutive values give a random sequence (SplitMix64).
inline uint64_t scramble(uint64_t value) {
  value = (value + 1) * 0x9E3779B97F4A7C15;
  value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
  value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
  return value ^ (value >> 31);
}

} // namespace qgemm

#endif // QGEMM_REFERENCE_RANDOMOPERANDS_H
