//===- FoldedWeight.h - A weight to and from FoldedOrder --------*- C++ -*-===//

#ifndef QGEMM_LAYOUT_FOLDEDWEIGHT_H
#define QGEMM_LAYOUT_FOLDEDWEIGHT_H

#include "qgemm/Layout/Repack.h"

namespace qgemm {

/// Finishes the `buffers` of a packed GEMM, whose codes are in `FragmentOrder`
/// and whose scales are as stored. It fills in the outer scales.
void foldScales(const GemmSpec &packed, WeightBuffers &buffers);

/// The inverse, except that a wide weight's blocks of zeros may have smaller
/// scales than they had.
WeightBuffers unfoldScales(const GemmSpec &packed, WeightBuffers buffers);

} // namespace qgemm

#endif // QGEMM_LAYOUT_FOLDEDWEIGHT_H
