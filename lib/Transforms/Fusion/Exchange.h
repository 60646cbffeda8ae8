//===- Exchange.h - Where fragments become rows -----------------*- C++ -*-===//

#ifndef QGEMM_LIB_TRANSFORMS_FUSION_EXCHANGE_H
#define QGEMM_LIB_TRANSFORMS_FUSION_EXCHANGE_H

#include "qgemm/Transforms/FusionGroup.h"

namespace qgemm {

/// Sets `exchanged` and `pastExchange` in a group that has a GEMM, or emits why
/// its ops cannot follow one.
mlir::LogicalResult findExchange(FusionGroup &group);

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_FUSION_EXCHANGE_H
