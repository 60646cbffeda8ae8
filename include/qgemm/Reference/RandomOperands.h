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
/// `counts` has each expert's live rows, and is drawn if empty. Dead rows, and
/// the weights of experts with no rows, are NaN wherever their type has one.
llvm::Expected<Operands>
makeRandomOperands(const Computation &kernel, int64_t m, uint64_t seed = 0,
                   llvm::ArrayRef<int64_t> counts = {});

/// The same, but for the weights, which are left undefined.
llvm::Expected<Operands> drawBatch(const Computation &kernel, int64_t m,
                                   uint64_t seed,
                                   llvm::ArrayRef<int64_t> counts);

/// New activations of `m` rows, with the weights that `layer` has. If they use
/// an expert that `layer` did not, the weights are new too.
llvm::Expected<Operands> redrawActivations(const Operands &layer, int64_t m,
                                           uint64_t seed = 0,
                                           llvm::ArrayRef<int64_t> counts = {});

/// Draws an epilogue's input again, as `name` is drawn in any other kernel.
void redrawInput(const Operands &operands, Operand input, Operand name,
                 uint64_t seed);

/// Each expert's live rows. Ragged rows, and the slots of a `route`, each
/// choose an expert. Otherwise one in six has none, and the rest have fewer
/// than 4096 if masked, or else enough to reach every 128 rows of M.
std::vector<int64_t> drawCounts(const Signature &signature, int64_t m,
                                uint64_t seed = 0);

/// Writes `Operand::Groups`. Fails unless there is a count for each expert, and
/// they fit M.
llvm::Error setCounts(const Operands &operands, llvm::ArrayRef<int64_t> counts);

/// Scrambles `value`. Consecutive values give a random sequence (SplitMix64).
inline uint64_t scramble(uint64_t value) {
  value = (value + 1) * 0x9E3779B97F4A7C15;
  value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
  value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
  return value ^ (value >> 31);
}

} // namespace qgemm

#endif // QGEMM_REFERENCE_RANDOMOPERANDS_H
