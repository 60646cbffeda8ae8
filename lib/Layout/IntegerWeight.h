//===- IntegerWeight.h - A weight as integer MMAs see it --------*- C++ -*-===//
//
// Under int8 activations, the factors that are integers are applied while codes
// are decoded, and the tensor cores multiply the result.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LAYOUT_INTEGERWEIGHT_H
#define QGEMM_LAYOUT_INTEGERWEIGHT_H

#include "qgemm/Layout/Repack.h"

namespace qgemm {

/// Refuses the first code that an integer scale takes out of the range of int8.
/// Kernels scale four codes in one word, so it would spoil its neighbours too.
Status checkIntegerRange(const GemmSpec &gemm, const StoredWeight &weight);

/// The sum of each row. Like the tensor cores' sums, it wraps.
std::vector<int32_t> sumIntegerRows(const GemmSpec &gemm,
                                    const StoredWeight &weight);

} // namespace qgemm

#endif // QGEMM_LAYOUT_INTEGERWEIGHT_H
