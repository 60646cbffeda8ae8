//===- AutoRound.cpp - The layers of AutoRound's own method ---------------===//

#include "Families.h"

using namespace llvm;
using namespace qgemm;
using enum ElementType;

static Error readIntegers(LayerReader &reader, Settings settings) {
  // Older versions call it `backend`, which newer ones use for a kernel.
  StringRef key = settings.find("packing_format") ||
                          !StringRef(settings.getWord("backend")).contains(':')
                      ? "packing_format"
                      : "backend";
  std::string word = settings.getWord(key, "auto");
  StringRef packing = word;
  if (Error error = checkExportedInput(reader, settings))
    return error;
  if (packing.contains("awq"))
    return takeAwq(reader, settings, settings.getWord("sym") == "true");
  // GPTQ's first version stores each zero less one.
  if (packing == "auto" ||
      (packing.contains("gptq") && !packing.contains("gptqmodel")))
    return takeGptq(reader, settings, upstream::GptqVersion::V1);
  if (packing.contains("gptqmodel") ||
      is_contained(
          {"auto_round", "auto_round:exllamav2", "auto_round:tritonv2"},
          packing))
    return takeGptq(reader, settings, upstream::GptqVersion::V2);
  return settings
      .choose(key,
              {"auto_round", "auto_round:auto_gptq", "auto_round:auto_awq"})
      .takeError();
}

static Error takeFloats(LayerReader &reader, Settings settings) {
  Expected<std::string> type =
      settings.choose("data_type", {"int", "fp", "fp8", "mx_fp", "mx_fp4",
                                    "mx_fp8", "mx_fp_rceil", "mx_fp4_rceil",
                                    "mx_fp8_rceil", "nv_fp", "nv_fp4"});
  if (!type)
    return type.takeError();
  Expected<std::string> bits = settings.choose("bits", {"4", "8"});
  if (!bits)
    return bits.takeError();
  if (type->starts_with("mx"))
    return *bits == "8" ? takeMxfp8(reader)
                        : takeMxfp4(reader, ".weight_packed", ".weight_scale");
  if (type->starts_with("nv"))
    return takePackedNvfp4(reader);
  if (!settings.getWord("group_size").starts_with('['))
    return takeFp8Rows(reader);
  Expected<Blocking> blocks = settings.getBlocks("group_size");
  return blocks ? takeFp8(reader, *blocks) : blocks.takeError();
}

static Error readFloatInput(LayerReader &reader, Settings settings) {
  reader.ignore({".input_scale", ".input_global_scale"});
  std::string bits = settings.getWord("act_bits", "16");
  std::string type = settings.getWord("act_data_type", "fp");
  if (bits == "16" || bits == "32")
    return Error::success();
  if (bits == "4" && (type.starts_with("mx_fp") || type.starts_with("nv_fp"))) {
    reader.skipFp4Input(type.starts_with("mx") ? "MXFP4" : "NVFP4");
    return Error::success();
  }
  if (bits != "8")
    return reader.needWeightOnly("act_bits");
  bool isMx = type.starts_with("mx_fp") && !StringRef(type).contains("e5m2");
  if (!isMx && !is_contained({"fp", "fp8", "fp8_sym", "fp8_e4m3"}, type))
    return reader.needWeightOnly("act_data_type");
  if (!reader.quantizesInput(E4M3))
    return Error::success();
  if (isMx) {
    reader.setMxInput();
    return Error::success();
  }
  if (settings.getWord("act_dynamic") == "false")
    return reader.setStaticInput(E4M3, ".input_scale");
  Expected<Blocking> groups = settings.getWord("act_group_size") == "0"
                                  ? perTensor
                                  : settings.getGroups("act_group_size");
  if (groups)
    reader.setDynamicInput({.codes = E4M3, .recipe = Recipe::Divide}, *groups);
  return groups.takeError();
}

Error qgemm::readAutoRound(LayerReader &reader) {
  Expected<Settings> settings = getLayerSettings(reader);
  if (!settings)
    return settings.takeError();
  if (settings->getWord("data_type", "int").starts_with("int"))
    return readIntegers(reader, *settings);
  if (Error error = takeFloats(reader, *settings))
    return error;
  return readFloatInput(reader, *settings);
}
