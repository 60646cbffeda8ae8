//===- Combine.cpp - Layers that are made of stored ones ------------------===//

#include "Combine.h"

#include "qgemm/Support/Error.h"

#include <cstring>

using namespace llvm;
using namespace qgemm;

Error qgemm::checkExperts(int64_t count, const LayerOptions &options) {
  if (count > maxExperts)
    return makeInputError("there are {0} experts, but the limit is {1}", count,
                          maxExperts);
  if (options.moeLayout == MoeLayout::None &&
      (options.expert < 0 || options.expert >= count))
    return makeInputError("expert {0} was asked for, but the layer has {1}",
                          options.expert, count);
  return Error::success();
}

static Error refuseDifference(const WeightPart &left, const WeightPart &right,
                              StringRef what) {
  return makeInputError("{0} and {1} cannot be one weight: they differ in {2}",
                        quote(left.sources.at(Operand::B).tensor),
                        quote(right.sources.at(Operand::B).tensor), what);
}

/// Empty if one GEMM can be both.
static StringRef findDifference(const CheckpointLayer &left,
                                const CheckpointLayer &right) {
  const Problem &ours = left.gemm;
  const Problem &theirs = right.gemm;
  for (auto [isSame, what] :
       {std::pair{ours.n == theirs.n && ours.k == theirs.k, "size"},
        {ours.experts == theirs.experts &&
             left.storedExperts == right.storedExperts,
         "their experts"},
        {ours.b.zero.has_value() == theirs.b.zero.has_value(), "zero points"},
        {ours.b.codes == theirs.b.codes, "their codes"},
        {ours.b.hasGroupIndex == theirs.b.hasGroupIndex, "act-order"},
        {ours.b == theirs.b, "the types or the blocks of their scales"},
        {ours.bias == theirs.bias, "their bias"},
        {ours == theirs && left.quantizer == right.quantizer,
         "their activations"},
        {left.inputZero == right.inputZero &&
             (!ours.a.zero || left.inputScale == right.inputScale),
         "the static range of their activations"}})
    if (!isSame)
      return what;
  return {};
}

/// Of several static scales, the largest saturates no layer's input.
static Error absorb(CheckpointLayer &whole, const CheckpointLayer &other) {
  if (StringRef what = findDifference(whole, other); !what.empty())
    return refuseDifference(whole.parts[0][0], other.parts[0][0], what);
  whole.inputScale = std::max(whole.inputScale, other.inputScale);
  if (whole.note.empty())
    whole.note = other.note;
  return Error::success();
}

/// An expert that calibration never reached keeps its columns in order.
static void addGroupIndex(CheckpointLayer &layer) {
  Format &format = layer.gemm.b;
  if (format.hasGroupIndex || !format.scale)
    return;
  format.hasGroupIndex = true;
  WeightPart &part = layer.parts[0][0];
  part.operands[Operand::BGroupIndex].layout = BitLayout::getRowMajor(32, 0);
  part.sources[Operand::BGroupIndex].convert =
      [k = layer.gemm.k, groups = format.scale->blocking.columns] {
        std::vector<uint8_t> bytes(k * sizeof(int32_t));
        for (int64_t column = 0; column < k; ++column) {
          auto group = static_cast<int32_t>(groups.getBlock(column));
          std::memcpy(&bytes[column * sizeof(group)], &group, sizeof(group));
        }
        return bytes;
      };
}

Expected<CheckpointLayer>
qgemm::stackLayers(std::vector<CheckpointLayer> experts, MoeLayout layout) {
  if (any_of(experts, [](const CheckpointLayer &expert) {
        return expert.gemm.b.hasGroupIndex;
      }))
    for_each(experts, addGroupIndex);
  CheckpointLayer stack = std::move(experts.front());
  for (CheckpointLayer &expert : drop_begin(experts)) {
    if (Error error = absorb(stack, expert))
      return error;
    stack.parts.push_back(std::move(expert.parts.front()));
  }
  stack.gemm.moeLayout = layout;
  stack.gemm.experts = std::ssize(experts);
  return stack;
}

/// The blocks of rows that continue through each layer's factor, or else single
/// rows.
static BlockAxis joinBlocks(ArrayRef<CheckpointLayer> layers,
                            std::optional<Scale> Format::*factor) {
  auto getRows = [&](const CheckpointLayer &layer) {
    return (layer.gemm.b.*factor).value_or(Scale()).blocking.rows;
  };
  BlockAxis joined = getRows(layers.front());
  for (const CheckpointLayer &layer : layers)
    joined.size = std::max(joined.size, getRows(layer).size);
  int64_t row = 0;
  for (const CheckpointLayer &layer : layers) {
    BlockAxis own = getRows(layer);
    bool fits =
        own.isWhole() ? layer.gemm.n <= joined.size : own.size == joined.size;
    if (!fits || (row != 0 && (row % joined.size != 0 || own.origin != 0)))
      return {1};
    row += own.origin + layer.gemm.n;
  }
  return joined;
}

/// Gives the layers one GEMM, and leaves in their parts what differed.
static void equalize(MutableArrayRef<CheckpointLayer> layers) {
  int64_t n = 0;
  std::optional<ElementType> bias;
  for (CheckpointLayer &layer : layers) {
    n += layer.gemm.n;
    bias = bias ? bias : layer.gemm.bias;
    for (std::vector<WeightPart> &parts : layer.parts) {
      parts.front().rows = layer.gemm.n;
      parts.front().format = layer.gemm.b;
    }
  }
  for (auto [operand, factor] : storedFactors) {
    BlockAxis rows = joinBlocks(layers, factor);
    for (CheckpointLayer &layer : layers)
      if (std::optional<Scale> &scale = layer.gemm.b.*factor)
        scale->blocking.rows = rows;
  }
  for (CheckpointLayer &layer : layers) {
    layer.gemm.n = n;
    layer.gemm.bias = layer.gemm.bias ? layer.gemm.bias : bias;
  }
}

static bool haveOneOrder(const WeightPart &left, const WeightPart &right) {
  auto index = left.operands.find(Operand::BGroupIndex);
  return index == left.operands.end() ||
         std::ranges::equal(index->second.bytes,
                            right.operands.at(Operand::BGroupIndex).bytes);
}

Expected<CheckpointLayer>
qgemm::joinLayers(std::vector<CheckpointLayer> layers) {
  if (layers.size() > 1)
    equalize(layers);
  CheckpointLayer whole = std::move(layers.front());
  if (Error error = toError(checkSizes(0, whole.gemm.n, whole.gemm.k)))
    return error;
  for (CheckpointLayer &layer : drop_begin(layers)) {
    if (Error error = absorb(whole, layer))
      return error;
    for (auto [parts, own] : zip_equal(whole.parts, layer.parts)) {
      if (!haveOneOrder(parts.front(), own.front()))
        return refuseDifference(parts.front(), own.front(), "act-order");
      parts.push_back(std::move(own.front()));
    }
  }
  return whole;
}
