//===- Drawing.h - Random values for one expert's operands ------*- C++ -*-===//

#ifndef QGEMM_REFERENCE_DRAWING_H
#define QGEMM_REFERENCE_DRAWING_H

#include "qgemm/Reference/Operands.h"

namespace qgemm {

/// An input of an epilogue, by the random numbers of `name`.
void drawInput(const Operands &operands, Operand input, Operand name,
               uint64_t seed);

/// A, what belongs to it, such inputs, and a quantiser's given scale.
void drawActivations(const Operands &operands, uint64_t seed);

/// B, what belongs to it, and the bias.
void drawWeights(const Operands &operands, uint64_t seed);

} // namespace qgemm

#endif // QGEMM_REFERENCE_DRAWING_H
