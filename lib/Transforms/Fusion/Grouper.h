//===- Grouper.h - Which ops share a kernel ---------------------*- C++ -*-===//

#ifndef QGEMM_LIB_TRANSFORMS_FUSION_GROUPER_H
#define QGEMM_LIB_TRANSFORMS_FUSION_GROUPER_H

#include "qgemm/Transforms/FusionGroup.h"

namespace qgemm {

struct OpGroup {
  /// In the order of their block, but with any `matmul` first.
  llvm::SmallVector<mlir::Operation *> ops;
  /// What its kernel stores.
  llvm::SmallVector<mlir::Value> results;
};

/// Puts each fusible op of `block` in a group. Groups can run in the order of
/// the list. One of several ops is kept only if it `isWanted`.
mlir::FailureOr<std::vector<OpGroup>>
findGroups(mlir::Block &block,
           llvm::function_ref<bool(FusionGroup &)> isWanted);

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_FUSION_GROUPER_H
