//===- ReadRouting.h - The operands of the routing ops ----------*- C++ -*-===//

#ifndef QGEMM_LIB_TRANSFORMS_FUSION_READROUTING_H
#define QGEMM_LIB_TRANSFORMS_FUSION_READROUTING_H

#include "QGemm/QGemm.h"

namespace qgemm {

/// The buffer of each input of a `route`, a `dispatch` or a `combine`, but for
/// its live rows. The kernel's M is the tokens of a `route`, and otherwise the
/// rows of the result.
llvm::SmallVector<std::pair<Buffer, mlir::Value>>
readRouting(mlir::Operation *op);

/// That of one of the results of `route`, with the role `Out`.
Buffer describeRouted(RouteOp route, mlir::Value result);

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_FUSION_READROUTING_H
