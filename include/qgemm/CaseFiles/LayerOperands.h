//===- LayerOperands.h - A checkpoint's layer, ready to run -----*- C++ -*-===//

#ifndef QGEMM_CASEFILES_LAYEROPERANDS_H
#define QGEMM_CASEFILES_LAYEROPERANDS_H

#include "qgemm/Checkpoint/Checkpoint.h"
#include "qgemm/Compiler/Program.h"
#include "qgemm/Reference/Operands.h"

namespace qgemm {

/// Copies the 16-bit matrix `a` out of a safetensors file.
llvm::Expected<Matrix> readActivations(llvm::StringRef path);

/// The layer's quantiser, if it has one, and then its product.
llvm::Expected<Source> writeLayer(const CheckpointLayer &layer);

/// The operands of each step of `program`, which is that function.
/// Without `input` they are random. If the layer is a shard along K, `input`
/// may have the whole layer's width. `counts` are the experts' live rows.
llvm::Expected<std::vector<Operands>>
makeLayerOperands(const CheckpointLayer &layer, const Program &program,
                  int64_t m, const std::optional<Matrix> &input,
                  uint64_t seed = 0, llvm::ArrayRef<int64_t> counts = {});

} // namespace qgemm

#endif // QGEMM_CASEFILES_LAYEROPERANDS_H
