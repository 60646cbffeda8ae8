//===- ElementCheck.h - Judging gates and quantisers ------------*- C++ -*-===//

#ifndef QGEMM_REFERENCE_ELEMENTCHECK_H
#define QGEMM_REFERENCE_ELEMENTCHECK_H

#include "qgemm/Reference/Check.h"

namespace qgemm {

/// Sets the counts of elements in `check`, and its error.
void compareElements(const Reference &reference, const Outputs &outputs,
                     Check &check);

/// Whether a kernel with no GEMM is given a NaN or an infinity in live
/// `row` or one that shares its scales, or has to quantise an overflow there.
bool isOutsideContract(const Reference &reference, int64_t row);

} // namespace qgemm

#endif // QGEMM_REFERENCE_ELEMENTCHECK_H
