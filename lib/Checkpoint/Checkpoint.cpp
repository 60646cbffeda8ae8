//===- Checkpoint.cpp - The layers of a model on disk ---------------------===//

#include "qgemm/Checkpoint/Checkpoint.h"

#include "Combine.h"
#include "Families.h"
#include "LayerNames.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

using namespace llvm;
using namespace qgemm;

using Family = Error (*)(LayerReader &);

static constexpr std::array<std::pair<StringRef, Family>, 12> families{
    {{"auto-round", readAutoRound},
     {"awq", readAwq},
     {"bitsandbytes", readBitsandbytes},
     {"compressed-tensors", readCompressedTensors},
     {"fbgemm_fp8", readFbgemm},
     {"fp8", readFp8},
     {"gptq", readGptq},
     {"hqq", readHqq},
     {"modelopt", readModelOpt},
     {"mxfp4", readMxfp4},
     {"mxfp8", readMxfp8},
     {"w4afp8", readW4aFp8}}};

struct Checkpoint::State {
  Expected<CheckpointLayer> readStored(StringRef name,
                                       const LayerOptions &options) const;
  /// The same, or a stack of experts that are stored one by one.
  Expected<CheckpointLayer> readWhole(StringRef name,
                                      const LayerOptions &options) const;

  Config config;
  TensorFiles files;
  Patterns patterns;
  std::string method;
  /// Null if the config names no method.
  Family family = nullptr;
  LayerNames names;
};

Expected<Checkpoint> Checkpoint::open(StringRef folder) {
  if (!sys::fs::is_directory(folder))
    return makeInputError("'{0}' is not a folder", folder);
  auto state = std::make_shared<State>();
  if (Error error = Config::read(folder).moveInto(state->config))
    return error;
  if (Settings settings = state->config.getQuantization(); !settings.empty()) {
    if (Error error =
            settings
                .choose("quant_method", to_vector(make_first_range(families)))
                .moveInto(state->method))
      return error;
    for (auto [method, family] : families)
      if (method == state->method)
        state->family = family;
    if (Error error = checkKeysAreKnown(settings))
      return error;
  }
  if (Error error = TensorFiles::open(folder).moveInto(state->files))
    return error;

  state->names = LayerNames(state->files);
  if (state->names.layers.empty())
    return makeInputError("'{0}' has no linear layer", folder);
  return Checkpoint(std::move(state));
}

StringRef Checkpoint::getMethod() const { return state->method; }

ArrayRef<std::string> Checkpoint::getLayerNames() const {
  return state->names.layers;
}

ArrayRef<std::string> Checkpoint::getStackedNames() const {
  return state->names.stacked;
}

ArrayRef<std::string> Checkpoint::getStackNames() const {
  return state->names.stacks;
}

bool Checkpoint::isQuantized(StringRef layer) const {
  return any_of(state->names.expand(layer),
                [&](StringRef name) { return state->names.isQuantized(name); });
}

std::vector<const char *> Checkpoint::getTensorNames() const {
  std::vector<const char *> names;
  for (const auto &[name, tensor] : state->files.tensors)
    names.push_back(name.c_str());
  return names;
}

Expected<const Tensor *> Checkpoint::getTensor(StringRef name) const {
  return state->files.get(name);
}

const char *Checkpoint::getPath(const Tensor &tensor) const {
  return find(state->files.paths,
              state->files.getFile(tensor).getBufferIdentifier())
      ->c_str();
}

std::vector<std::string> Checkpoint::getPaths() const {
  std::vector<std::string> paths = state->files.paths;
  append_range(paths, state->config.getPaths());
  return paths;
}

/// These models' routers store as `bias` what shifts the choice of experts
/// after an activation. It is no part of the GEMM.
static bool hasSelectionBias(const LayerReader &reader) {
  if (!reader.name.ends_with(".gate"))
    return false;
  std::string type = reader.config.getModel().getWord("model_type");
  return type.starts_with("deepseek") || type.starts_with("inkling");
}

static Expected<CheckpointLayer> readLayer(LayerReader &reader, Family family) {
  if (!family)
    return makeInputError("its tensors are quantised, but config.json has no "
                          "'quantization_config'");
  if (Error error = family(reader))
    return error;
  if (hasSelectionBias(reader))
    reader.ignore({".bias"});
  else if (Error error = reader.takeBias(reader.isStack() ? "_bias" : ".bias"))
    return error;
  return reader.finish();
}

static Expected<CheckpointLayer> nameLayer(StringRef name,
                                           Expected<CheckpointLayer> layer) {
  if (layer)
    return layer;
  return makeInputError("layer {0}: {1}", quote(name),
                        toString(layer.takeError()));
}

Expected<CheckpointLayer>
Checkpoint::State::readStored(StringRef name,
                              const LayerOptions &options) const {
  LayerReader reader(config, patterns, files, name, options);
  // OpenAI's own files have no config of their quantisation.
  Family own = !names.isQuantized(name)       ? readUnquantized
               : reader.has("_weight.blocks") ? readMxfp4
                                              : family;
  return nameLayer(name, readLayer(reader, own));
}

Expected<CheckpointLayer>
Checkpoint::State::readWhole(StringRef name,
                             const LayerOptions &options) const {
  const auto *members = names.findExperts(name);
  if (!members)
    return readStored(name, options);
  auto count = static_cast<int64_t>(members->size());
  for (int64_t expert = 0; expert < count; ++expert)
    if (!members->contains(expert))
      return nameLayer(name, makeInputError("expert {0} is missing", expert));
  if (Error error = checkExperts(count, options))
    return nameLayer(name, std::move(error));

  std::vector<CheckpointLayer> experts;
  for (const auto &[expert, member] : *members)
    if (options.moeLayout != MoeLayout::None || expert == options.expert)
      if (Error error =
              readStored(member, options).moveInto(experts.emplace_back()))
        return error;
  Expected<CheckpointLayer> stack =
      nameLayer(name, stackLayers(std::move(experts), options.moeLayout));
  if (stack)
    stack->storedExperts = count;
  return stack;
}

Expected<CheckpointLayer>
Checkpoint::getLayer(StringRef name, const LayerOptions &options) const {
  Expected<std::vector<std::string>> names = state->names.split(name);
  if (!names)
    return names.takeError();
  std::vector<CheckpointLayer> parts;
  for (const std::string &part : *names) {
    if (Error error =
            state->readWhole(part, options).moveInto(parts.emplace_back()))
      return error;
    if (Error error = takeShard(parts.back(), options.shard))
      return nameLayer(part, std::move(error));
  }
  Expected<CheckpointLayer> layer =
      nameLayer(name, joinLayers(std::move(parts)));
  if (!layer)
    return layer;
  layer->files = state;
  if (std::optional<Problem> &quantizer = layer->quantizer) {
    quantizer->n = quantizer->k = layer->gemm.k;
    if (quantizer->quantization->takesLargest &&
        layer->gemm.moeLayout != MoeLayout::None)
      return nameLayer(
          name,
          makeInputError(
              "a stack's activations cannot have one dynamic scale; it can run "
              "weight-only"));
    if (hasCounts(layer->gemm.moeLayout)) {
      quantizer->moeLayout = layer->gemm.moeLayout;
      quantizer->experts = layer->gemm.experts;
    }
  }
  return layer;
}

void Checkpoint::releasePages(StringRef layer) const {
  for (const std::string &stored : state->names.expand(layer))
    for (char separator : {'.', '_'})
      for (const auto &[name, tensor] :
           state->files.findUnder(stored, separator))
        state->files.release(tensor);
}
