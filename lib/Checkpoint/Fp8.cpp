//===- Fp8.cpp - FP8 layers, and the 4-bit experts beside them ------------===//

#include "Families.h"

#include "qgemm/Support/Scalars.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using enum ElementType;

/// All of these names multiply. A second such tensor is refused as unread.
static StringRef findScales(const LayerReader &reader, Blocking blocks) {
  for (StringRef suffix : {".weight_scale_inv", ".weight_scale", ".scale"})
    if (reader.has(suffix))
      return suffix;
  return blocks.columns.isWhole() ? ".weight_scale" : ".weight_scale_inv";
}

Error qgemm::takeFp8(LayerReader &reader, Blocking blocks) {
  if (Error error = reader.takePlainCodes(E4M3))
    return error;
  return reader.takeScales(findScales(reader, blocks),
                           {F32, BF16, F16, E8M0, U8}, blocks);
}

Error qgemm::takeFp8Rows(LayerReader &reader) {
  Expected<const Tensor *> scales = reader.get(findScales(reader, perRow));
  if (!scales)
    return scales.takeError();
  return takeFp8(reader,
                 product_of((*scales)->shape) == 1 ? perTensor : perRow);
}

Error qgemm::takeMxfp8(LayerReader &reader) {
  constexpr Blocking blocks = perGroup(32);
  if (Error error = reader.takePlainCodes(E4M3))
    return error;
  return reader.takeScales(findScales(reader, blocks),
                           LayerReader::exponentTypes, blocks);
}

void qgemm::setBlockInput(LayerReader &reader, BlockAxis columns,
                          bool powerOfTwo) {
  reader.setDynamicInput(
      {.codes = E4M3,
       .recipe = powerOfTwo ? Recipe::InverseScale : Recipe::InverseAmax,
       .powerOfTwo = powerOfTwo,
       .floor = 1e-4F},
      {.rows = {1}, .columns = columns});
}

static Error readInput(LayerReader &reader, Settings settings,
                       Blocking blocks) {
  // A static scale is of no use to activations that are not quantised by it.
  reader.ignore({".input_scale", ".activation_scale"});
  if (!reader.quantizesInput(E4M3))
    return Error::success();
  if (settings.isSet("act_bits"))
    if (Error error = settings.choose("act_bits", {"8", "16"}).takeError())
      return error;
  // The second is Transformers' name.
  StringRef given =
      reader.has(".activation_scale") && !reader.has(".input_scale")
          ? ".activation_scale"
          : ".input_scale";
  Expected<std::string> scheme =
      settings.choose("activation_scheme", {"dynamic", "static"},
                      reader.has(given) ? "static" : "dynamic");
  if (!scheme)
    return scheme.takeError();
  if (*scheme == "static")
    return reader.setStaticInput(E4M3, given);
  Expected<std::string> scales =
      settings.choose("scale_fmt", {"float", "ue8m0"}, "float");
  if (!scales)
    return scales.takeError();
  setBlockInput(reader, blocks.columns, *scales == "ue8m0");
  return Error::success();
}

/// GPTQModel's `weight_scale_inv` divides the codes. Its layers are
/// weight-only.
static Error takeDivisors(LayerReader &reader, Settings settings,
                          Blocking blocks) {
  constexpr StringRef suffix = ".weight_scale_inv";
  if (Error error = reader.takePlainCodes(E4M3))
    return error;
  if (Error error = settings.expect("weight_scale_semantics", "inverse"))
    return error;
  Expected<std::string> method =
      settings.choose("weight_scale_method", {"tensor", "row", "block"},
                      blocks == perTensor ? "row" : "block");
  if (!method)
    return method.takeError();
  if (*method != "block")
    blocks = *method == "row" ? perRow : perTensor;
  Expected<Scale> stored = reader.takeFactor(Operand::BScale, suffix,
                                             LayerReader::floatTypes, blocks);
  if (!stored)
    return stored.takeError();

  std::span bytes = reader.getMatrix(Operand::BScale).bytes;
  std::vector<double> divisors(bytes.size() / getByteWidth(stored->type));
  decode(stored->type, bytes.data(), divisors);
  std::vector<float> scales;
  for (double divisor : divisors) {
    scales.push_back(static_cast<float>(1 / divisor));
    if (!std::isfinite(divisor) || !std::isfinite(scales.back()))
      return makeInputError("tensor {0} has a NaN, an infinity or a zero",
                            reader.spell(suffix));
  }
  int64_t columns = blocks.columns.countBlocks(reader.getProduct().k);
  reader.replace(Operand::BScale, std::move(scales),
                 BitLayout::getRowMajor(32, 32 * columns));
  reader.getFormat().scale = Scale{F32, blocks};
  return settings.find("activation_scheme")
             ? readInput(reader, settings, blocks)
             : Error::success();
}

/// Whether its codes are integers, which hold two narrower codes each.
static bool hasPairs(const LayerReader &reader) {
  return reader.has(".weight") &&
         is_contained({"I8", "U8"}, cantFail(reader.get(".weight"))->dtype);
}

/// DeepSeek-V4 keeps MXFP4 experts among FP8 layers.
static Error takeExpert(LayerReader &reader, Settings settings) {
  for (Settings each : {reader.config.getModel(), settings})
    for (StringRef key : {"expert_dtype", "store_dtype"})
      if (Error error = each.choose(key, {"fp4", "mxfp4"}, "fp4").takeError())
        return makeInputError("its codes are pairs in bytes, but {0}",
                              toString(std::move(error)));
  return takeMxfp4(reader, ".weight", findScales(reader, perGroup(32)));
}

static Expected<Blocking> getBlocks(Settings settings, Blocking fallback) {
  return settings.find("weight_block_size")
             ? settings.getBlocks("weight_block_size")
             : fallback;
}

Error qgemm::readFp8(LayerReader &reader) {
  Settings settings;
  if (Error error = getLayerSettings(reader).moveInto(settings))
    return error;
  for (StringRef key : {"fmt", "format", "checkpoint_format"})
    if (Error error =
            settings
                .choose(key, {"e4m3", "e4m3fn", "float8_e4m3fn", "fp8"}, "e4m3")
                .takeError())
      return error;
  Expected<Blocking> blocks = getBlocks(settings, perTensor);
  if (!blocks)
    return blocks.takeError();
  if (settings.find("weight_scale_semantics") ||
      settings.find("weight_scale_method"))
    return takeDivisors(reader, settings, *blocks);
  // A `weight_scale_inv` for each row might divide, as GPTQModel's does.
  bool mayHaveRows = *blocks == perTensor && reader.has(".weight_scale");
  if (Error error = hasPairs(reader) ? takeExpert(reader, settings)
                    : mayHaveRows    ? takeFp8Rows(reader)
                                     : takeFp8(reader, *blocks))
    return error;
  return readInput(reader, settings, *blocks);
}

Error qgemm::readMxfp8(LayerReader &reader) {
  Settings settings = reader.config.getQuantization();
  Expected<Blocking> blocks = getBlocks(settings, perGroup(32));
  if (!blocks)
    return blocks.takeError();
  if (*blocks != perGroup(32))
    return makeInputError("the config's 'weight_block_size' must be [1, 32]");
  if (Error error = takeMxfp8(reader))
    return error;
  if (!reader.quantizesInput(E4M3))
    return Error::success();
  reader.setMxInput();
  return settings.expect("activation_scheme", "dynamic");
}

Error qgemm::readFbgemm(LayerReader &reader) {
  if (Error error = takeFp8(reader, perRow))
    return error;
  // The config repeats the first, and dynamic scales need no second.
  reader.ignore({".input_scale_ub", ".input_scale"});
  if (!reader.quantizesInput(E4M3))
    return Error::success();
  Quantization how{.codes = E4M3, .recipe = Recipe::Divide};
  // Transformers' default.
  std::string bound =
      reader.config.getQuantization().getWord("activation_scale_ub", "1200");
  if (!to_float(bound, how.ceiling) || !(how.ceiling >= how.floor))
    return makeInputError("the config's 'activation_scale_ub' is {0}, but must "
                          "be a number above 0",
                          quote(bound));
  reader.setDynamicInput(how, perRow);
  return Error::success();
}

Error qgemm::readW4aFp8(LayerReader &reader) {
  Settings settings = reader.config.getQuantization();
  bool isExpert = hasPairs(reader);
  Expected<Blocking> blocks = !isExpert ? getBlocks(settings, perBlock)
                              : settings.find("group_size")
                                  ? settings.getGroups("group_size")
                                  : perGroup(128);
  if (!blocks)
    return blocks.takeError();
  if (!isExpert) {
    if (Error error = takeFp8(reader, *blocks))
      return error;
    return readInput(reader, settings, *blocks);
  }
  if (Error error = reader.takePairs(".weight", S4))
    return error;
  // A scale for each token saturates nothing, as the experts' static ones may.
  reader.ignore({".input_scale"});
  if (reader.quantizesInput(E4M3))
    reader.setDynamicInput({.codes = E4M3, .recipe = Recipe::Divide}, perRow);
  return reader.takeScales(findScales(reader, *blocks), LayerReader::floatTypes,
                           *blocks);
}
