//===- ModelOpt.cpp - ModelOpt's layers -----------------------------------===//

#include "Families.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace qgemm;
using enum ElementType;

namespace {
enum class Weight : uint8_t { Fp8, Fp8Blocks, Int8, Mxfp4, Mxfp8, Nvfp4 };

enum class Input : uint8_t {
  None,
  /// FP8, under the stored scale if there is one.
  Static,
  Tokens,
  Blocks,
  Mxfp4,
  Mxfp8,
  Nvfp4
};

struct Algorithm {
  StringRef name;
  Weight weight;
  Input input;
};
} // namespace

static constexpr std::array<Algorithm, 12> algorithms{
    {{"fp8", Weight::Fp8, Input::Static},
     {"fp8_per_channel_per_token", Weight::Fp8, Input::Tokens},
     {"fp8_pb_wo", Weight::Fp8Blocks, Input::None},
     {"fp8_block_scales", Weight::Fp8Blocks, Input::Blocks},
     {"w8a16_fp8", Weight::Fp8, Input::None},
     {"w8a16", Weight::Int8, Input::None},
     {"mxfp8", Weight::Mxfp8, Input::Mxfp8},
     {"mxfp4", Weight::Mxfp4, Input::Mxfp4},
     {"w4a16_mxfp4", Weight::Mxfp4, Input::None},
     {"w4a8_mxfp4_fp8", Weight::Mxfp4, Input::Static},
     {"nvfp4", Weight::Nvfp4, Input::Nvfp4},
     {"w4a16_nvfp4", Weight::Nvfp4, Input::None}}};

/// With mixed precision, the entry of the layer, or of a module around it.
static Expected<Settings> findSettings(const LayerReader &reader) {
  Settings common = reader.config.getQuantization();
  if (common.getWord("quant_algo") != "mixed_precision")
    return common;
  Expected<Settings> layers = common.getSection("quantized_layers");
  if (!layers)
    return layers;
  for (StringRef name = reader.name;; name = name.rsplit('.').first) {
    if (std::optional<Settings> own = layers->findNamed(name))
      return *own;
    if (!name.contains('.'))
      return makeInputError("its tensors are quantised, but the config's "
                            "'quantized_layers' does not name it");
  }
}

static Error takeNvfp4(LayerReader &reader, Settings settings) {
  if (Error error = settings.expect("group_size", "16"))
    return error;
  if (Error error = takeNvfp4Blocks(reader, ".weight"))
    return error;
  Expected<float> scale = reader.readScale(".weight_scale_2");
  if (!scale)
    return scale.takeError();
  reader.setOuterScale(".weight_scale_2", *scale);
  return Error::success();
}

static Error takeWeight(LayerReader &reader, Settings settings, Weight kind) {
  switch (kind) {
  case Weight::Fp8:
    return takeFp8Rows(reader);
  case Weight::Fp8Blocks: {
    Expected<Blocking> side = settings.find("group_size")
                                  ? settings.getGroups("group_size")
                                  : perBlock;
    if (!side)
      return side.takeError();
    return takeFp8(reader, {side->columns, side->columns});
  }
  case Weight::Int8:
    if (Error error = reader.takePlainCodes(S8))
      return error;
    return reader.takeScales(".weight_scale", LayerReader::floatTypes, perRow);
  case Weight::Mxfp4:
    return takeMxfp4(reader, ".weight", ".weight_scale");
  case Weight::Mxfp8:
    return takeMxfp8(reader);
  case Weight::Nvfp4:
    return takeNvfp4(reader, settings);
  }
  llvm_unreachable("unknown weight");
}

static Error readInput(LayerReader &reader, Input kind) {
  reader.ignore({".input_scale"});
  if (kind == Input::Mxfp4 || kind == Input::Nvfp4) {
    reader.skipFp4Input(kind == Input::Mxfp4 ? "MXFP4" : "NVFP4");
    return Error::success();
  }
  if (kind == Input::None || !reader.quantizesInput(E4M3))
    return Error::success();
  if (kind == Input::Static && reader.has(".input_scale"))
    return reader.setStaticInput(E4M3, ".input_scale");
  if (kind == Input::Mxfp8)
    reader.setMxInput();
  else if (kind == Input::Blocks)
    setBlockInput(reader, reader.getFormat().scale->blocking.columns,
                  /*powerOfTwo=*/false);
  else
    reader.setDynamicInput({.codes = E4M3, .recipe = Recipe::Divide}, perRow);
  return Error::success();
}

Error qgemm::readModelOpt(LayerReader &reader) {
  Expected<Settings> settings = findSettings(reader);
  if (!settings)
    return settings.takeError();
  Expected<std::string> name = settings->choose(
      "quant_algo", to_vector(map_range(algorithms, [](const Algorithm &each) {
        return each.name;
      })));
  if (!name)
    return name.takeError();
  if (reader.has(".pre_quant_scale"))
    return makeInputError("tensor {0} belongs to an AWQ variant, which is not "
                          "supported",
                          reader.spell(".pre_quant_scale"));
  const Algorithm &algorithm =
      *std::ranges::find(algorithms, StringRef(*name), &Algorithm::name);
  if (Error error = takeWeight(reader, *settings, algorithm.weight))
    return error;
  return readInput(reader, algorithm.input);
}
