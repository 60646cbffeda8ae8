//===- Fp8.cpp - DeepSeek's and Qwen's FP8 layers -------------------------===//

#include "LayerReader.h"

using namespace llvm;
using namespace qgemm;
using enum ElementType;

static Error readInput(LayerReader &reader, Settings settings,
                       Blocking blocks) {
  if (!reader.quantizesInput(E4M3))
    return Error::success();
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

Error qgemm::readFp8(LayerReader &reader) {
  Settings settings = reader.config.getQuantization();
  if (Error error =
          settings.choose("fmt", {"e4m3", "e4m3fn", "float8_e4m3fn"}, "e4m3")
              .takeError())
    return error;
  Blocking blocks = perTensor;
  if (settings.find("weight_block_size"))
    if (Error error = settings.getBlocks("weight_block_size").moveInto(blocks))
      return error;
  if (Error error = reader.takePlainCodes(E4M3))
    return error;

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
