//===- Shard.cpp - One part of a layer, as it is stored -------------------===//

#include "LayerReader.h"

using namespace llvm;
using namespace qgemm;

static std::array<std::pair<Operand, std::optional<Scale> *>, 3>
getFactors(Format &format) {
  return {{{Operand::BScale, &format.scale},
           {Operand::BOuterScale, &format.outerScale},
           {Operand::BZero, &format.zero}}};
}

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
    for (StoredWeight &weight : layer.weights) {
      BitLayout &layout = weight.at(operand).layout;
      (rows ? layout.rows : layout.columns).first = count;
    }
  };
  skip(Operand::B, cutsN, first);
  if (keepsGroups)
    skip(Operand::BGroupIndex, /*rows=*/false, first);
  for (auto [operand, factor] : getFactors(gemm.b)) {
    if (!*factor || keepsGroups)
      continue;
    Blocking &blocking = (*factor)->blocking;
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
    for (StoredWeight &weight : layer.weights)
      weight.erase(Operand::Bias);
  }
  return Error::success();
}
