//===- Combine.h - Layers that are made of stored ones ----------*- C++ -*-===//

#ifndef QGEMM_LIB_CHECKPOINT_COMBINE_H
#define QGEMM_LIB_CHECKPOINT_COMBINE_H

#include "qgemm/Checkpoint/Checkpoint.h"

namespace qgemm {

/// Refuses a stack of `count` experts that cannot serve those options.
llvm::Error checkExperts(int64_t count, const LayerOptions &options);

/// Makes each layer an expert of one grouped GEMM. They are not yet shards.
llvm::Expected<CheckpointLayer>
stackLayers(std::vector<CheckpointLayer> experts, MoeLayout layout);

/// Narrows the GEMM and the weights of `layer` to one part.
llvm::Error takeShard(CheckpointLayer &layer, const Shard &shard);

/// Puts the layers' outputs side by side.
llvm::Expected<CheckpointLayer> joinLayers(std::vector<CheckpointLayer> layers);

/// The factors that a stored weight may have.
inline constexpr std::array<std::pair<Operand, std::optional<Scale> Format::*>,
                            3>
    storedFactors{{{Operand::BScale, &Format::scale},
                   {Operand::BOuterScale, &Format::outerScale},
                   {Operand::BZero, &Format::zero}}};

} // namespace qgemm

#endif // QGEMM_LIB_CHECKPOINT_COMBINE_H
