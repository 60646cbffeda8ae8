//===- Fp8.cpp - DeepSeek's, Qwen's and GPTQModel's FP8 layers ------------===//

#include "LayerReader.h"

#include "qgemm/Support/Scalars.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using enum ElementType;

static Error readInput(LayerReader &reader, Settings settings,
                       Blocking blocks) {
  // A static scale is of no use to activations that are not quantised by it.
  reader.ignore({".input_scale", ".activation_scale"});
  if (!reader.quantizesInput(E4M3))
    return Error::success();
  if (settings.isSet("act_bits"))
    if (Error error = settings.choose("act_bits", {"8", "16"}).takeError())
      return error;
  Expected<std::string> scheme =
      settings.choose("activation_scheme", {"dynamic", "static"},
                      reader.has(".input_scale") ? "static" : "dynamic");
  if (!scheme)
    return scheme.takeError();
  if (*scheme == "static")
    return reader.setStaticInput(E4M3, ".input_scale");
  Expected<std::string> scales =
      settings.choose("scale_fmt", {"float", "ue8m0"}, "float");
  if (!scales)
    return scales.takeError();
  Blocking rows{.rows = {1}, .columns = blocks.columns};
  bool powerOfTwo = *scales == "ue8m0";
  // DeepGEMM's cast.
  reader.setDynamicInput(
      {.codes = E4M3,
       .recipe = powerOfTwo ? Recipe::InverseScale : Recipe::InverseAmax,
       .powerOfTwo = powerOfTwo,
       .floor = 1e-4F},
      rows);
  return Error::success();
}

/// GPTQModel's `weight_scale_inv` divides the codes. Its layers are
/// weight-only.
static Error takeDivisors(LayerReader &reader, Settings settings,
                          Blocking blocks) {
  constexpr StringRef suffix = ".weight_scale_inv";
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
  Blocking blocks = perTensor;
  if (settings.find("weight_block_size"))
    if (Error error = settings.getBlocks("weight_block_size").moveInto(blocks))
      return error;
  if (Error error = reader.takePlainCodes(E4M3))
    return error;
  if (settings.find("weight_scale_semantics") ||
      settings.find("weight_scale_method"))
    return takeDivisors(reader, settings, blocks);

  // Both names multiply.
  bool isPlain = reader.has(".weight_scale") || blocks == perTensor;
  StringRef suffix = isPlain && !reader.has(".weight_scale_inv")
                         ? ".weight_scale"
                         : ".weight_scale_inv";
  std::optional<Scale> &scale = reader.getFormat().scale;
  if (Error error = reader
                        .takeFactor(Operand::BScale, suffix,
                                    {F32, BF16, F16, E8M0, U8}, blocks)
                        .moveInto(scale))
    return error;
  if (scale->type == U8)
    scale->type = E8M0;
  return readInput(reader, settings, blocks);
}
