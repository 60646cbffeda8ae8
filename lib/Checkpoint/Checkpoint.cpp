//===- Checkpoint.cpp - The layers of a model on disk ---------------------===//

#include "qgemm/Checkpoint/Checkpoint.h"

#include "LayerReader.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

using namespace llvm;
using namespace qgemm;

using Family = Error (*)(LayerReader &);

static constexpr std::array<std::pair<StringRef, Family>, 7> families{
    {{"awq", readAwq},
     {"compressed-tensors", readCompressedTensors},
     {"fp8", readFp8},
     {"gptq", readGptq},
     {"hqq", readHqq},
     {"modelopt", readModelOpt},
     {"mxfp4", readMxfp4}}};

/// A tensor whose name ends in one of these belongs to a quantised layer. Some
/// are scales, so that a layer is still found when its codes are missing, or
/// are in a layout that must be refused.
static constexpr std::array<StringRef, 13> quantizedSuffixes{
    ".qweight",       ".qzeros",       ".B",
    ".weight_packed", ".weight_scale", ".weight_scale_inv",
    ".weight_shape",  ".W_q",          ".nbits",
    "_proj_blocks",   "_proj_scales",  "_weight.blocks",
    "_weight.scales"};

struct Checkpoint::State {
  Config config;
  TensorFiles files;
  Patterns patterns;
  std::string method;
  /// Null if the config names no method.
  Family family = nullptr;
  std::vector<std::string> names;
  /// By layer.
  StringMap<bool> isQuantized;
};

static StringMap<bool> findLayers(const TensorFiles &files) {
  StringMap<bool> isQuantized;
  for (const auto &[key, tensor] : files.tensors) {
    StringRef name = key;
    if (name.consume_back(".weight")) {
      if (tensor.shape.size() == 2)
        isQuantized[name] |=
            !is_contained({"F16", "BF16", "F32", "F64"}, tensor.dtype);
      continue;
    }
    for (StringRef suffix : quantizedSuffixes)
      if (name.ends_with(suffix)) {
        suffix.consume_front("_proj");
        isQuantized[name.drop_back(suffix.size())] = true;
      }
  }
  return isQuantized;
}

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

  state->isQuantized = findLayers(state->files);
  for (StringRef name : state->isQuantized.keys())
    state->names.push_back(name.str());
  if (state->names.empty())
    return makeInputError("'{0}' has no linear layer", folder);
  sort(state->names, [](StringRef left, StringRef right) {
    return left.compare_numeric(right) < 0;
  });
  return Checkpoint(std::move(state));
}

StringRef Checkpoint::getMethod() const { return state->method; }

ArrayRef<std::string> Checkpoint::getLayerNames() const { return state->names; }

bool Checkpoint::isQuantized(StringRef layer) const {
  return state->isQuantized.lookup(layer);
}

bool Checkpoint::isStack(StringRef layer) const {
  return state->files.tensors.contains((layer + "_blocks").str()) ||
         state->files.tensors.contains((layer + "_weight.blocks").str());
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

Expected<CheckpointLayer>
Checkpoint::getLayer(StringRef name, const LayerOptions &options) const {
  auto found = state->isQuantized.find(name);
  if (found == state->isQuantized.end())
    return makeInputError(
        "there is no layer {0}; the nearest name is {1}", quote(name),
        quote(*std::ranges::min_element(state->names, {}, [&](StringRef other) {
          return other.edit_distance(name.take_front(256));
        })));

  LayerReader reader(state->config, state->patterns, state->files, name,
                     options);
  // OpenAI's own files have no config of their quantisation.
  Family family = !found->second                 ? readUnquantized
                  : reader.has("_weight.blocks") ? readMxfp4
                                                 : state->family;
  Expected<CheckpointLayer> layer = readLayer(reader, family);
  if (!layer)
    return makeInputError("layer {0}: {1}", quote(name),
                          toString(layer.takeError()));
  layer->owners.push_back(state);
  return layer;
}

void Checkpoint::releasePages(StringRef layer) const {
  for (char separator : {'.', '_'})
    for (const auto &[name, tensor] : state->files.findUnder(layer, separator))
      state->files.release(tensor);
}
