//===- RoutedRows.h - Runs that are loaded by a row index -------*- C++ -*-===//

#ifndef QGEMM_LIB_TRANSFORMS_TILING_ROUTEDROWS_H
#define QGEMM_LIB_TRANSFORMS_TILING_ROUTEDROWS_H

#include "KernelBuilder.h"

namespace qgemm {

/// The row that the group's `dispatch` gives the slot, if it is below M.
Integer findPlace(KernelBuilder &builder, Integer slot);

/// A run of the result of that, or of the group's `combine`, before it is
/// rounded. `stream` is as for `qtile.run.load`.
mlir::Value emitDispatch(KernelBuilder &builder, Integer slot, Integer column);
mlir::Value emitCombine(KernelBuilder &builder, Integer row, Integer column,
                        mlir::Value stream);

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_TILING_ROUTEDROWS_H
