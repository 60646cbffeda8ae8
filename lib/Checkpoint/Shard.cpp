//===- Shard.cpp - One part of a layer, as it is stored -------------------===//

#include "Combine.h"

#include "qgemm/Support/Error.h"

using namespace llvm;
using namespace qgemm;

/// Makes `axis` that of `extent` elements from `first` on, and returns the
/// first block that they touch.
static int64_t narrow(BlockAxis &axis, int64_t first, int64_t extent) {
  int64_t block = axis.getBlock(first);
  if (axis.size != 1 && block == axis.getBlock(first + extent - 1))
    axis = {};
  else
    axis.origin = first % axis.size;
  return block;
}

Error qgemm::takeShard(CheckpointLayer &layer, const Shard &shard) {
  Problem &gemm = layer.gemm;
  bool cutsN = shard.axis == Shard::Axis::N;
  int64_t &extent = cutsN ? gemm.n : gemm.k;
  if (shard.index < 0 || shard.index >= shard.count)
    return makeInputError("there is no shard {0} of {1}: they count from 0",
                          shard.index, shard.count);
  if (extent % shard.count != 0)
    return makeInputError("{0} = {1} cannot be cut into {2} equal shards",
                          cutsN ? "N" : "K", extent, shard.count);
  // Act-order leaves a part of every group in each slice of K.
  bool keepsGroups = !cutsN && shard.count > 1 && gemm.b.hasGroupIndex;
  if (keepsGroups)
    gemm.b.groupCount =
        gemm.b.scale.value_or(Scale()).blocking.columns.countBlocks(extent);
  layer.shard = shard;
  extent /= shard.count;
  int64_t first = shard.index * extent;

  auto skip = [&](Operand operand, bool rows, int64_t count) {
    for (std::vector<WeightPart> &parts : layer.parts) {
      BitLayout &layout = parts.front().operands.at(operand).layout;
      (rows ? layout.rows : layout.columns).first = count;
    }
  };
  skip(Operand::B, cutsN, first);
  if (keepsGroups)
    skip(Operand::BGroupIndex, /*rows=*/false, first);
  for (auto [operand, factor] : storedFactors) {
    std::optional<Scale> &scale = gemm.b.*factor;
    if (!scale || keepsGroups)
      continue;
    Blocking &blocking = scale->blocking;
    skip(operand, cutsN,
         narrow(cutsN ? blocking.rows : blocking.columns, first, extent));
    // So that a group as long as a row is the same problem as a channel.
    if (blocking.columns.countBlocks(gemm.k) == 1)
      blocking.columns = {};
  }

  if (gemm.bias && cutsN) {
    skip(Operand::Bias, /*rows=*/false, first);
  } else if (shard.index != 0) {
    gemm.bias.reset();
    for (std::vector<WeightPart> &parts : layer.parts)
      parts.front().operands.erase(Operand::Bias);
  }
  return Error::success();
}
