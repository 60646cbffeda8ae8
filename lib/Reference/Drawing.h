//===- Drawing.h - Random values for one expert's operands ------*- C++ -*-===//

#ifndef QGEMM_REFERENCE_DRAWING_H
#define QGEMM_REFERENCE_DRAWING_H

#include "qgemm/Reference/Operands.h"

namespace qgemm {

/// A, what belongs to it, and a quantiser's given scale.
void drawActivations(const Operands &operands, uint64_t seed);

/// B, what belongs to it, and the bias.
void drawWeights(const Operands &operands, uint64_t seed);

} // namespace qgemm

#endif // QGEMM_REFERENCE_DRAWING_H
