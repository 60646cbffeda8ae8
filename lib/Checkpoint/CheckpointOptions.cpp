//===- CheckpointOptions.cpp - How to take a stored layer -----------------===//

#include "qgemm/Checkpoint/CheckpointOptions.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Safetensors.h"

using namespace llvm;
using namespace qgemm;

CheckpointOptions::CheckpointOptions(OptionList &list,
                                     const ProblemOptions &changes)
    : changes(changes),
      weightOnly(list, "weight-only",
                 "With --checkpoint: leave activations in 16 bits"),
      shard(list, "shard", "n:I/P|k:I/P",
            "With --checkpoint: part I of P, counted from 0, along N or K"),
      expert(list, "expert", "I",
             "With --checkpoint: the one to take from a stack of experts (0)"),
      moeLayout(
          list, "all-experts",
          "With --checkpoint: take the whole of a stack of experts",
          {{MoeLayout::Masked, "masked", "M rows for each"},
           {MoeLayout::Contiguous, "contiguous", "M rows for all"},
           {MoeLayout::Ragged, "ragged", "M rows for all, with no padding"}}) {}

static Expected<Shard> parseShard(StringRef text) {
  auto [axis, part] = text.split(':');
  auto [index, count] = part.split('/');
  Shard shard{axis.equals_insensitive("k") ? Shard::Axis::K : Shard::Axis::N};
  if (!is_contained({"n", "k"}, axis.lower()) ||
      index.getAsInteger(10, shard.index) ||
      count.getAsInteger(10, shard.count) || shard.index < 0 ||
      shard.index >= shard.count)
    return makeInputError("--shard is {0}, but must be n:I/P or k:I/P, with I "
                          "from 0 to P - 1",
                          quote(text));
  return shard;
}

Expected<LayerOptions> CheckpointOptions::resolve(LayerOptions defaults,
                                                  const Option *guest) const {
  LayerOptions options = defaults;
  auto guests = to_vector(getOptions());
  guests.push_back(guest);
  if (Error error = changes.checkFitsStoredWeight(guests))
    return error;
  if (std::optional<ElementType> type = changes.getActivations()) {
    if (getBitWidth(*type) != 16)
      return makeInputError("with a checkpoint, --act-dtype is bf16 or f16");
    if (options.input && options.input != type)
      return makeInputError("--act-dtype is {0}, but the activations are {1}",
                            getName(*type), getName(*options.input));
    options.input = type;
  }
  options.weightOnly = weightOnly;
  if (shard.isGiven())
    if (Error error = parseShard(shard.getValue()).moveInto(options.shard))
      return error;
  if (expert.isGiven() && moeLayout.isGiven())
    return makeInputError("give --expert or --all-experts, but not both");
  if (choosesExperts())
    options.moeLayout = moeLayout;
  options.expert = expert;
  return options;
}

Expected<CheckpointLayer>
CheckpointOptions::getLayer(const Checkpoint &checkpoint, StringRef name,
                            const LayerOptions &options) const {
  Expected<CheckpointLayer> layer = checkpoint.getLayer(name, options);
  if (!layer)
    return layer;
  if (Error error = changes.change(layer->gemm))
    return error;
  return layer;
}

Error CheckpointOptions::checkWithoutStack(StringRef subject) const {
  if (const Option *option = findGivenOption({&expert, &moeLayout}))
    return makeInputError("{0} needs a stack of experts, and {1} has none; the "
                          "stack of 'experts.0.w1' is 'experts.w1'",
                          option->spell(), subject);
  return Error::success();
}
