//===- CompressedTensors.cpp - llm-compressor's layers --------------------===//

#include "LayerReader.h"

#include "qgemm/Layout/Upstream.h"

#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace qgemm;
using Shape = LayerReader::Shape;
using enum ElementType;

namespace {
/// How a target names a layer, the strongest claim first.
enum class Match : uint8_t { Name, Pattern, Class, None };
} // namespace

/// The strongest of the targets listed under `key`. As upstream, the pattern
/// that sorts first wins among several.
static Expected<std::pair<Match, StringRef>>
matchTargets(const LayerReader &reader, Settings settings, StringRef key) {
  Expected<const Targets &> targets = reader.patterns.getTargets(settings, key);
  if (!targets)
    return targets.takeError();
  if (targets->names.contains(reader.name))
    return std::pair{Match::Name, reader.name};
  for (StringRef pattern : targets->patterns) {
    Expected<bool> matches = reader.patterns.matches(pattern, reader.name);
    if (!matches)
      return matches.takeError();
    if (*matches)
      return std::pair{Match::Pattern, pattern};
  }
  return std::pair{targets->hasLinear ? Match::Class : Match::None,
                   StringRef()};
}

static Expected<Settings> findGroup(const LayerReader &reader) {
  Settings settings = reader.config.getQuantization();
  auto ignored = matchTargets(reader, settings, "ignore");
  if (!ignored)
    return ignored.takeError();
  if (ignored->first != Match::None)
    return makeInputError("its tensors are quantised, but the config's "
                          "'ignore' names it");
  Expected<Settings> groups = settings.getSection("config_groups");
  if (!groups)
    return groups;
  std::pair<Match, StringRef> best{Match::None, ""};
  Settings found;
  for (StringRef key : reader.config.getKeysInOrder(*groups)) {
    Expected<Settings> group = groups->getSection(key);
    if (!group)
      return group;
    auto match = matchTargets(reader, *group, "targets");
    if (!match)
      return match.takeError();
    if (*match <= best)
      std::tie(best, found) = std::pair{*match, *group};
  }
  if (best.first == Match::None)
    return makeInputError("its tensors are quantised, but none of the config's "
                          "'config_groups' targets it");
  return found;
}

static Error checkDense(Settings settings) {
  Expected<Settings> sparsity = settings.getSection("sparsity_config");
  if (!sparsity)
    return sparsity.takeError();
  // Dense sparsity is only zeros among the codes.
  if (!sparsity->empty() && sparsity->getWord("format") != "dense")
    return makeInputError("the config's 'sparsity_config' is not supported");
  return Error::success();
}

/// Older configs leave the strategy to be inferred from the group's size.
static Expected<Blocking> getBlocking(Settings values,
                                      ArrayRef<StringRef> supported) {
  Expected<std::string> strategy = values.choose(
      "strategy", supported, values.find("group_size") ? "group" : "tensor");
  if (!strategy)
    return strategy.takeError();
  if (*strategy == "tensor")
    return perTensor;
  if (*strategy == "block")
    return values.getBlocks("block_structure");
  if (strategy->ends_with("group"))
    return values.getGroups("group_size");
  return perRow;
}

static Error takePackedCodes(LayerReader &reader, Settings weights) {
  if (Error error = weights.expect("type", "int"))
    return error;
  Expected<int> bits = weights.getBits("num_bits");
  if (!bits)
    return bits.takeError();
  Expected<Shape> shape = reader.readIntegers(".weight_shape", 2);
  if (!shape)
    return shape.takeError();
  auto [n, k] = std::pair{shape->front(), shape->back()};
  if (Error error = reader.setSizes(n, k, *bits == 4 ? S4 : S8))
    return error;
  return reader
      .take(Operand::B, ".weight_packed", I32,
            Shape{n, divideCeilSigned(k, 32 / *bits)},
            upstream::getCompressedTensorsCodes(*bits, k))
      .takeError();
}

static Error takeZeros(LayerReader &reader, Blocking blocking) {
  constexpr StringRef suffix = ".weight_zero_point";
  Format &format = reader.getFormat();
  if (!isInteger(format.codes))
    return makeInputError("float codes that are not 'symmetric' are not "
                          "supported");
  Expected<const Tensor *> tensor = reader.get(suffix);
  if (!tensor)
    return tensor.takeError();
  format.zero = Scale{format.codes, blocking};
  int bits = getBitWidth(format.codes);
  if ((*tensor)->dtype == getDtype(I32) && blocking.rows.size == 1) {
    int64_t groups = blocking.columns.countBlocks(reader.getProduct().k);
    Shape shape{divideCeilSigned(reader.getProduct().n, 32 / bits), groups};
    return reader
        .take(Operand::BZero, suffix, I32, shape,
              upstream::getCompressedTensorsZeros(bits, groups))
        .takeError();
  }
  if (Error error =
          reader.takeFactor(Operand::BZero, suffix, S8, blocking).takeError())
    return error;
  // The low half of a signed byte is the same value in four bits.
  reader.getMatrix(Operand::BZero).layout.bits = bits;
  return Error::success();
}

static Error takeGroupIndex(LayerReader &reader) {
  constexpr StringRef suffix = ".weight_g_idx";
  if (!reader.has(suffix))
    return Error::success();
  Expected<Shape> groups = reader.readIntegers(suffix, reader.getProduct().k);
  if (!groups)
    return groups.takeError();
  return is_contained(*groups, -1) ? Error::success()
                                   : reader.takeGroupIndex(suffix);
}

static Error takeFactors(LayerReader &reader, Settings weights) {
  Expected<Blocking> blocking =
      getBlocking(weights, {"tensor", "channel", "group", "block"});
  if (!blocking)
    return blocking.takeError();
  if (Error error = reader
                        .takeFactor(Operand::BScale, ".weight_scale",
                                    LayerReader::floatTypes, *blocking)
                        .moveInto(reader.getFormat().scale))
    return error;
  Expected<bool> isSymmetric = weights.getFlag("symmetric", true);
  if (!isSymmetric)
    return isSymmetric.takeError();
  if (!*isSymmetric)
    if (Error error = takeZeros(reader, *blocking))
      return error;
  return takeGroupIndex(reader);
}

static Error takeNvfp4(LayerReader &reader, Settings weights) {
  for (auto [key, supported] :
       {std::pair{"group_size", "16"}, {"symmetric", "true"}})
    if (Error error = weights.expect(key, supported))
      return error;
  if (Error error = takeNvfp4Blocks(reader, ".weight_packed"))
    return error;
  Expected<float> divisor = reader.readScale(".weight_global_scale");
  if (!divisor)
    return divisor.takeError();
  reader.setOuterScale(".weight_global_scale", 1 / *divisor);
  return takeGroupIndex(reader);
}

static Error takeWeight(LayerReader &reader, Settings group) {
  Expected<std::string> format =
      (group.find("format") ? group : reader.config.getQuantization())
          .choose("format",
                  {"pack-quantized", "int-quantized", "float-quantized",
                   "naive-quantized", "nvfp4-pack-quantized"});
  if (!format)
    return format.takeError();
  Expected<Settings> weights = group.getSection("weights");
  if (!weights)
    return weights.takeError();
  if (*format == "nvfp4-pack-quantized")
    return takeNvfp4(reader, *weights);
  Expected<std::string> type = weights->choose("type", {"int", "float"}, "int");
  if (!type)
    return type.takeError();
  if (Error error = *format == "pack-quantized"
                        ? takePackedCodes(reader, *weights)
                        : reader.takePlainCodes(*type == "float" ? E4M3 : S8))
    return error;
  return takeFactors(reader, *weights);
}

/// Only packed integers need it, but any format may have it.
static Error checkStoredShape(LayerReader &reader) {
  constexpr StringRef suffix = ".weight_shape";
  if (!reader.has(suffix))
    return Error::success();
  Expected<Shape> shape = reader.readIntegers(suffix, 2);
  if (!shape)
    return shape.takeError();
  if (Shape ours{reader.getProduct().n, reader.getProduct().k}; *shape != ours)
    return makeInputError("tensor {0} says {1}, but the codes are {2}",
                          reader.spell(suffix), formatShape(*shape),
                          formatShape(ours));
  return Error::success();
}

static Error quantizeInput(LayerReader &reader, Settings input,
                           ElementType codes) {
  if (Error error = input.expect("num_bits", "8"))
    return error;
  if (Error error = input.choose("type", {"int", "float"}, "int").takeError())
    return error;
  if (input.getWord("symmetric", "true") != "true")
    return makeInputError("asymmetric activations are not supported");
  // Any other would round the scales, as to powers of two.
  if (Error error =
          input
              .choose("scale_dtype",
                      {"torch.float32", "torch.bfloat16", "torch.float16"},
                      "torch.float32")
              .takeError())
    return error;
  Expected<bool> isDynamic = input.getFlag("dynamic", false);
  if (!isDynamic)
    return isDynamic.takeError();
  if (!*isDynamic) {
    if (Error error = input.expect("strategy", "tensor"))
      return error;
    return reader.setStaticInput(codes, ".input_scale");
  }
  Expected<Blocking> blocking = getBlocking(input, {"token", "group"});
  if (!blocking)
    return blocking.takeError();
  reader.setDynamicInput({.codes = codes, .recipe = Recipe::Divide}, *blocking);
  return Error::success();
}

static Error readInput(LayerReader &reader, Settings group) {
  Expected<Settings> input = group.getSection("input_activations");
  if (!input)
    return input.takeError();
  // Older versions store parameters that the scheme has no use for.
  reader.ignore({".input_scale", ".input_global_scale"});
  reader.ignoreZeros(".input_zero_point");
  if (input->empty())
    return Error::success();
  ElementType codes = input->getWord("type") != "float"   ? S8
                      : input->getWord("num_bits") == "4" ? E2M1
                                                          : E4M3;
  if (!reader.quantizesInput(codes)) {
    reader.ignore({".input_zero_point"});
    return Error::success();
  }
  if (Error error = quantizeInput(reader, *input, codes))
    return makeInputError("'input_activations': {0}; the layer can run "
                          "weight-only",
                          toString(std::move(error)));
  return Error::success();
}

Error qgemm::readCompressedTensors(LayerReader &reader) {
  if (Error error = checkDense(reader.config.getQuantization()))
    return error;
  Expected<Settings> group = findGroup(reader);
  if (!group)
    return group.takeError();
  if (Error error = takeWeight(reader, *group))
    return error;
  if (Error error = checkStoredShape(reader))
    return error;
  // Older versions store them for symmetric codes too.
  reader.ignoreZeros(".weight_zero_point");
  if (group->isSet("output_activations")) {
    if (Error error = reader.needWeightOnly("output_activations"))
      return error;
    reader.ignore(
        {".output_scale", ".output_global_scale", ".output_zero_point"});
  }
  return readInput(reader, *group);
}
