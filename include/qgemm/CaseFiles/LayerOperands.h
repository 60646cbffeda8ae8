//===- LayerOperands.h - A checkpoint's layer, ready to run -----*- C++ -*-===//

#ifndef QGEMM_CASEFILES_LAYEROPERANDS_H
#define QGEMM_CASEFILES_LAYEROPERANDS_H

#include "qgemm/Checkpoint/Checkpoint.h"
#include "qgemm/Reference/Operands.h"

namespace qgemm {

/// Copies the 16-bit matrix `a` out of a safetensors file.
llvm::Expected<Matrix> readActivations(llvm::StringRef path);

/// The operands of the layer's quantiser, if it has one, and of its product.
/// Without `input` they are random. If the layer is a shard along K, `input`
/// may have the whole layer's width. `counts` are the experts' live rows.
llvm::Expected<std::vector<Operands>>
makeLayerOperands(const CheckpointLayer &layer, int64_t m,
                  const std::optional<Matrix> &input, uint64_t seed = 0,
                  llvm::ArrayRef<int64_t> counts = {});

} // namespace qgemm

#endif // QGEMM_CASEFILES_LAYEROPERANDS_H
