//===- CompressedTensors.cpp - llm-compressor's layers --------------------===//

#include "Families.h"
#include "Words.h"

#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace qgemm;
using Shape = LayerReader::Shape;
using enum ElementType;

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
  if (Error error =
          reader.setSizes(n, k, getIntegerCodes(*bits, /*isSigned=*/true)))
    return error;
  return reader
      .take(Operand::B, ".weight_packed", I32,
            Shape{n, divideCeilSigned(k * *bits, 32)},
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
    int64_t n = reader.getProduct().n;
    if (Error error =
            reader
                .take(Operand::BZero, suffix, I32,
                      Shape{divideCeilSigned(n * bits, 32), groups},
                      upstream::getCompressedTensorsZeros(bits, groups))
                .takeError())
      return error;
    Words words{reader.getMatrix(Operand::BZero).bytes, bits, groups, n,
                /*runsDown=*/true};
    if (32 % bits != 0)
      reader.replaceLater(Operand::BZero, bits, groups, [=] {
        return words.unpack(1 << (bits - 1), /*transposes=*/true);
      });
    return Error::success();
  }
  if (Error error =
          reader.takeFactor(Operand::BZero, suffix, S8, blocking).takeError())
    return error;
  reader.narrowBytes(Operand::BZero, bits);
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
  if (Error error = reader.takeScales(".weight_scale", LayerReader::floatTypes,
                                      *blocking))
    return error;
  Expected<bool> isSymmetric = weights.getFlag("symmetric", true);
  if (!isSymmetric)
    return isSymmetric.takeError();
  if (!*isSymmetric)
    if (Error error = takeZeros(reader, *blocking))
      return error;
  return takeGroupIndex(reader);
}

/// The formats that fix the codes, the groups and the scales' type.
static Error takeBlockFloats(LayerReader &reader, Settings weights,
                             StringRef format) {
  bool isMx = format.starts_with("mx");
  for (auto [key, supported] :
       {std::pair{"group_size", isMx ? "32" : "16"}, {"symmetric", "true"}})
    if (Error error = weights.expect(key, supported))
      return error;
  if (Error error = !isMx ? takePackedNvfp4(reader)
                    : format == "mxfp8-quantized"
                        ? takeMxfp8(reader)
                        : takeMxfp4(reader, ".weight_packed", ".weight_scale"))
    return error;
  return takeGroupIndex(reader);
}

static Error takeBytes(LayerReader &reader, Settings weights) {
  Expected<std::string> type = weights.choose("type", {"int", "float"}, "int");
  if (!type)
    return type.takeError();
  if (Error error = reader.takePlainCodes(*type == "float" ? E4M3 : S8))
    return error;
  // Every kernel for bytes has a twin for 4 bits, which reads half as much.
  if (*type == "int" &&
      is_contained({"1", "2", "3", "4"}, weights.getWord("num_bits"))) {
    reader.getFormat().codes = S4;
    reader.narrowBytes(Operand::B, 4);
  }
  return Error::success();
}

static Error takeWeight(LayerReader &reader, Settings group) {
  Expected<std::string> format =
      (group.find("format") ? group : reader.config.getQuantization())
          .choose("format",
                  {"pack-quantized", "int-quantized", "float-quantized",
                   "naive-quantized", "nvfp4-pack-quantized",
                   "mxfp4-pack-quantized", "mxfp8-quantized"});
  if (!format)
    return format.takeError();
  Expected<Settings> weights = group.getSection("weights");
  if (!weights)
    return weights.takeError();
  if (StringRef(*format).contains("fp"))
    return takeBlockFloats(reader, *weights, *format);
  if (Error error = *format == "pack-quantized"
                        ? takePackedCodes(reader, *weights)
                        : takeBytes(reader, *weights))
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
  Expected<bool> isSymmetric = input.getFlag("symmetric", true);
  if (!isSymmetric)
    return isSymmetric.takeError();
  if (!*isSymmetric && codes != S8)
    return makeInputError("asymmetric float activations are not supported");
  if (codes == E4M3 && input.getWord("scale_dtype") == "torch.uint8" &&
      input.getWord("group_size") == "32") {
    reader.setMxInput();
    return input.expect("dynamic", "true");
  }
  // Any other would round the scales.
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
    if (Error error = reader.setStaticInput(codes, ".input_scale"))
      return error;
    return *isSymmetric ? Error::success()
                        : reader.setStaticZero(".input_zero_point");
  }
  Expected<Blocking> blocking =
      getBlocking(input, {"token", "group", "tensor"});
  if (!blocking)
    return blocking.takeError();
  if (!*isSymmetric && *blocking != perRow)
    return makeInputError("dynamic asymmetric activations need the strategy "
                          "'token'");
  reader.setDynamicInput(
      {.codes = codes, .recipe = Recipe::Divide, .hasZero = !*isSymmetric},
      *blocking);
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
  ElementType codes = input->getWord("type") == "float" ? E4M3 : S8;
  bool isFp4 = codes == E4M3 && input->getWord("num_bits") == "4";
  if (isFp4)
    reader.skipFp4Input(input->getWord("group_size") == "32" ? "MXFP4"
                                                             : "NVFP4");
  if (isFp4 || !reader.quantizesInput(codes)) {
    reader.ignore({".input_zero_point"});
    return Error::success();
  }
  if (Error error = quantizeInput(reader, *input, codes))
    return makeInputError("'input_activations': {0}; the layer can run "
                          "weight-only",
                          toString(std::move(error)));
  return Error::success();
}

static Error readAs(LayerReader &reader, Settings group) {
  if (Error error = takeWeight(reader, group))
    return error;
  if (Error error = checkStoredShape(reader))
    return error;
  // Older versions store them for symmetric codes too.
  reader.ignoreZeros(".weight_zero_point");
  if (group.isSet("output_activations")) {
    if (Error error = reader.needWeightOnly("output_activations"))
      return error;
    reader.ignore(
        {".output_scale", ".output_global_scale", ".output_zero_point"});
  }
  return readInput(reader, group);
}

/// The only one of `groups` that the tensors fit, or else the likeliest.
static Expected<Settings> findFittingGroup(const LayerReader &reader,
                                           ArrayRef<Settings> groups) {
  if (groups.size() == 1)
    return groups.front();
  SmallVector<Settings> fitting(make_filter_range(groups, [&](Settings group) {
    LayerReader trial = reader;
    return !errorToBool(takeWeight(trial, group));
  }));
  if (fitting.empty())
    return groups.front();
  for (Settings other : fitting)
    for (StringRef key : {"input_activations", "output_activations"})
      if (other.getWord(key) != fitting.front().getWord(key) &&
          !StringRef(fitting.front().getWord("targets")).contains("\"linear\""))
        return makeInputError("its tensors fit the groups that target {0} and "
                              "{1}, and nothing says which class it has",
                              quote(fitting.front().getWord("targets")),
                              quote(other.getWord("targets")));
  return fitting.front();
}

Error qgemm::readCompressedTensors(LayerReader &reader) {
  if (Error error = checkDense(reader.config.getQuantization()))
    return error;
  Expected<SmallVector<Settings>> groups = findGroups(reader);
  if (!groups)
    return groups.takeError();
  Expected<Settings> group = findFittingGroup(reader, *groups);
  return group ? readAs(reader, *group) : group.takeError();
}
