//===- RoutedRows.h - Runs that are loaded by a row index -------*- C++ -*-===//

#ifndef QGEMM_LIB_TRANSFORMS_TILING_ROUTEDROWS_H
#define QGEMM_LIB_TRANSFORMS_TILING_ROUTEDROWS_H

#include "KernelBuilder.h"

namespace qgemm {

/// A run of the result of the group's `dispatch`, or of its `combine`, before
/// it is rounded. `stream` is as for `qtile.run.load`.
mlir::Value emitDispatch(KernelBuilder &builder, Integer row, Integer column);
mlir::Value emitCombine(KernelBuilder &builder, Integer row, Integer column,
                        mlir::Value stream);

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_TILING_ROUTEDROWS_H
