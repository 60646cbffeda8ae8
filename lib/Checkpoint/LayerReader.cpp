//===- LayerReader.cpp - From a layer's tensors to its problem ------------===//

#include "LayerReader.h"

#include "Combine.h"

#include "qgemm/Layout/Upstream.h"
#include "qgemm/Support/Scalars.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using Shape = LayerReader::Shape;
using enum ElementType;

bool LayerReader::has(StringRef suffix) const {
  return files.tensors.contains((name + suffix).str());
}

std::string LayerReader::spell(StringRef suffix) const {
  return quote((name + suffix).str());
}

Expected<const Tensor *> LayerReader::get(StringRef suffix) const {
  used.insert(suffix);
  return files.get((name + suffix).str());
}

void LayerReader::ignore(ArrayRef<StringRef> suffixes) {
  used.insert_range(suffixes);
}

void LayerReader::ignoreZeros(StringRef suffix) {
  auto found = files.tensors.find((name + suffix).str());
  if (found != files.tensors.end() && found->second.bytes.ltrim('\0').empty())
    ignore(suffix);
}

Expected<Shape> LayerReader::getShape(StringRef suffix, size_t rank) const {
  Expected<const Tensor *> tensor = get(suffix);
  if (!tensor)
    return tensor.takeError();
  const Shape &shape = (*tensor)->shape;
  if (shape.size() != rank ||
      any_of(shape, [](int64_t size) { return size < 1 || size > maxExtent; }))
    return makeInputError(
        "tensor {0} has shape {1}, but must have {2} axes of 1 to {3}",
        spell(suffix), formatShape(shape), rank, maxExtent);
  return shape;
}

Expected<ElementType> LayerReader::check(StringRef suffix,
                                         ArrayRef<ElementType> types,
                                         ArrayRef<Shape> shapes) const {
  Expected<const Tensor *> tensor = get(suffix);
  if (!tensor)
    return tensor.takeError();
  Expected<ElementType> type = findType(**tensor, spell(suffix), types);
  if (!type || is_contained(shapes, (*tensor)->shape))
    return type;
  return makeInputError(
      "tensor {0} has shape {1}, but the config and the other tensors need {2}",
      spell(suffix), formatShape((*tensor)->shape),
      join(map_range(shapes, formatShape), " or "));
}

Expected<Shape> LayerReader::readIntegers(StringRef suffix,
                                          int64_t count) const {
  SmallVector<Shape, 2> shapes{{count}};
  if (count == 1)
    shapes.emplace_back();
  Expected<ElementType> type = check(suffix, {I32, I64}, shapes);
  if (!type)
    return type.takeError();
  const char *bytes = cantFail(get(suffix))->bytes.data();
  Shape values;
  for (int64_t index : seq(count))
    values.push_back(
        *type == I32
            ? static_cast<int32_t>(support::endian::read32le(bytes + 4 * index))
            : static_cast<int64_t>(
                  support::endian::read64le(bytes + 8 * index)));
  return values;
}

Expected<float> LayerReader::readScale(StringRef suffix) const {
  Expected<ElementType> type = check(suffix, floatTypes, {{}, {1}, {1, 1}});
  if (!type)
    return type.takeError();
  double value = 0;
  decode(*type, cantFail(get(suffix))->bytes.bytes_begin(), value);
  auto scale = static_cast<float>(value);
  if (!std::isnormal(scale) || scale < 0)
    return makeInputError("tensor {0} is {1:E}, but must be finite and above 0",
                          spell(suffix), value);
  return scale;
}

Error LayerReader::setSizes(int64_t n, int64_t k, ElementType codes) {
  layer.gemm.n = n;
  layer.gemm.k = k;
  layer.gemm.b.codes = codes;
  layer.parts = {{WeightPart()}};
  return toError(checkSizes(0, n, k));
}

Error LayerReader::setExperts(int64_t count) {
  layer.storedExperts = count;
  if (Error error = checkExperts(count, options))
    return error;
  layer.parts.assign(count, {WeightPart()});
  return Error::success();
}

Expected<ElementType> LayerReader::take(Operand operand, StringRef suffix,
                                        ArrayRef<ElementType> types,
                                        ArrayRef<Shape> shapes,
                                        std::optional<BitLayout> layout) {
  SmallVector<Shape> stacked(shapes);
  if (isStack())
    for (Shape &shape : stacked)
      shape.insert(shape.begin(), layer.storedExperts);
  Expected<ElementType> type = check(suffix, types, stacked);
  if (!type)
    return type;
  if (int bits = getBitWidth(*type); !layout)
    layout = BitLayout::getRowMajor(bits, bits * shapes.front().back());

  ArrayRef<uint8_t> bytes = arrayRefFromStringRef(cantFail(get(suffix))->bytes);
  size_t plane = bytes.size() / layer.parts.size();
  for (auto [expert, parts] : enumerate(layer.parts)) {
    parts[0].operands[operand] = {bytes.slice(expert * plane, plane), *layout};
    parts[0].sources[operand].tensor = (name + suffix).str();
  }
  return type;
}

Error LayerReader::takePlainCodes(ArrayRef<ElementType> types) {
  Expected<Shape> shape = getShape(".weight");
  if (!shape)
    return shape.takeError();
  if (Error error = setSizes(shape->front(), shape->back(), types.front()))
    return error;
  return take(Operand::B, ".weight", types, *shape).moveInto(getFormat().codes);
}

void LayerReader::narrowBytes(Operand operand, int bits) {
  // The low bits of a signed byte are the same value, if it fits them.
  getMatrix(operand).layout.bits = bits;
  getPart().sources[operand].isInBytes = true;
}

Error LayerReader::takePairs(StringRef suffix, ElementType codes) {
  Expected<Shape> shape = getShape(suffix);
  if (!shape)
    return shape.takeError();
  int64_t k = 2 * shape->back();
  if (Error error = setSizes(shape->front(), k, codes))
    return error;
  return take(Operand::B, suffix, {U8, S8}, *shape, upstream::getE2M1Pairs(k))
      .takeError();
}

Expected<Scale> LayerReader::takeFactor(Operand operand, StringRef suffix,
                                        ArrayRef<ElementType> types,
                                        Blocking blocking) {
  int64_t rows = blocking.rows.countBlocks(layer.gemm.n);
  int64_t columns = blocking.columns.countBlocks(layer.gemm.k);
  SmallVector<Shape> shapes{{rows, columns}};
  if (columns == 1)
    shapes.push_back({rows});
  if (columns == 1 && rows == 1)
    shapes.emplace_back();
  // ModelOpt keeps the axes that it reduced.
  if (blocking.rows.size > 1)
    shapes.push_back({rows, 1, columns, 1});
  Scale factor{.blocking = blocking};
  if (Error error = take(operand, suffix, types, shapes).moveInto(factor.type))
    return error;
  return factor;
}

Error LayerReader::takeScales(StringRef suffix, ArrayRef<ElementType> types,
                              Blocking blocking) {
  Expected<Scale> scale = takeFactor(Operand::BScale, suffix, types, blocking);
  if (!scale)
    return scale.takeError();
  getFormat().scale = {scale->type == U8 ? E8M0 : scale->type, blocking};
  return Error::success();
}

Error LayerReader::takeChannelsLastScales(StringRef suffix, Blocking groups) {
  auto [n, k] = std::pair{layer.gemm.n, layer.gemm.k};
  Scale &scale = getFormat().scale.emplace(Scale{.blocking = groups});
  if (Error error = take(Operand::BScale, suffix, floatTypes,
                         Shape{groups.columns.countBlocks(k), n})
                        .moveInto(scale.type))
    return error;
  getMatrix(Operand::BScale).layout =
      upstream::getChannelsLast(getBitWidth(scale.type), n);
  return Error::success();
}

Error LayerReader::takeGroupIndex(StringRef suffix) {
  int64_t k = layer.gemm.k;
  Expected<Shape> groups = readIntegers(suffix, k);
  if (!groups)
    return groups.takeError();
  BlockAxis axis = getFormat().scale->blocking.columns;
  if (all_of(seq(k), [&](int64_t column) {
        return (*groups)[column] == axis.getBlock(column);
      }))
    return Error::success();
  if (Error error =
          take(Operand::BGroupIndex, suffix, I32, Shape{k}).takeError())
    return error;
  getFormat().hasGroupIndex = true;
  if (Status status =
          checkGroupIndex(layer.gemm, getMatrix(Operand::BGroupIndex));
      status.failed())
    return makeInputError("tensor {0}: {1}", spell(suffix),
                          status.getFailure().message);
  return Error::success();
}

Error LayerReader::takeBias(StringRef suffix) {
  if (!has(suffix))
    return Error::success();
  return take(Operand::Bias, suffix, floatTypes, Shape{layer.gemm.n})
      .moveInto(layer.gemm.bias);
}

void LayerReader::replaceLater(Operand operand, int bits, int64_t columns,
                               std::function<std::vector<uint8_t>()> convert) {
  int width = std::max(bits, 8);
  getMatrix(operand) = {{}, BitLayout::getRowMajor(width, width * columns)};
  getMatrix(operand).layout.bits = bits;
  getPart().sources[operand].convert = std::move(convert);
}

void LayerReader::setOuterScale(StringRef suffix, float value) {
  getFormat().outerScale = Scale{F32, perTensor};
  replace(Operand::BOuterScale, std::vector{value},
          BitLayout::getRowMajor(32, 32));
  getPart().sources[Operand::BOuterScale].tensor = (name + suffix).str();
}

bool LayerReader::quantizesInput(ElementType codes) {
  if (isFp8(codes) && !options.hasFp8)
    layer.note = "the config's FP8 activations stay in 16 bits, since this GPU "
                 "has no FP8 arithmetic";
  else if (options.weightOnly)
    layer.note = "weight-only was asked for, so activations stay in 16 bits";
  return layer.note.empty();
}

void LayerReader::skipFp4Input(StringRef format) {
  layer.note = formatv("the config's {0} activations stay in 16 bits, since "
                       "this GPU has no FP4 arithmetic",
                       format);
}

Error LayerReader::needWeightOnly(StringRef key) {
  if (!quantizesInput(S8))
    return Error::success();
  return makeInputError("the config's '{0}' is not supported; the layer can "
                        "run weight-only",
                        key);
}

void LayerReader::setDynamicInput(Quantization how, Blocking blocking) {
  // Such weights decode exactly, and scaling each sum of 32 takes longer.
  if (const Format &weight = getFormat();
      weight.codes == E4M3 && weight.scale && weight.scale->type == E8M0 &&
      blocking.columns.size == 32) {
    layer.note = "the config's MXFP8 activations stay in 16 bits, which is "
                 "faster on this GPU";
    return;
  }
  // As TMA loads them.
  blocking.columnMajor = !blocking.columns.isWhole();
  how.scale = Scale{F32, blocking};
  if (blocking == perTensor)
    how.makePerTensor();
  inputQuantization = how;
}

void LayerReader::setMxInput() {
  setDynamicInput({.codes = E4M3, .powerOfTwo = true, .floor = 1e-30F},
                  perGroup(32));
}

Error LayerReader::setStaticInput(ElementType codes, StringRef suffix) {
  inputQuantization = Quantization{.codes = codes, .recipe = Recipe::Divide};
  inputQuantization->makeStatic();
  return readScale(suffix).moveInto(layer.inputScale);
}

Error LayerReader::setStaticZero(StringRef suffix) {
  Expected<ElementType> type = check(suffix, {S8, I32}, {{}, {1}, {1, 1}});
  if (!type)
    return type.takeError();
  double zero = 0;
  decode(*type, cantFail(get(suffix))->bytes.bytes_begin(), zero);
  if (zero < INT8_MIN || zero > INT8_MAX)
    return makeInputError("tensor {0} is {1:F0}, but must be a code",
                          spell(suffix), zero);
  layer.inputZero = static_cast<int32_t>(zero);
  inputQuantization->hasZero = true;
  return Error::success();
}

ElementType LayerReader::getInputType() const {
  if (options.input)
    return *options.input;
  const Format &weight = layer.gemm.b;
  if (getBitWidth(weight.codes) == 16)
    return weight.codes;
  Settings model = config.getModel();
  std::string dtype = model.getWord("dtype", model.getWord("torch_dtype"));
  if (dtype.ends_with("float16"))
    return dtype.ends_with("bfloat16") ? BF16 : F16;
  return weight.scale && weight.scale->type == F16 ? F16 : BF16;
}

/// Whether the tensor serves the KV cache or a router's choice of experts. It
/// is stored with a layer, but acts after it.
static bool actsLater(StringRef suffix) {
  return is_contained({".k_scale", ".v_scale", ".kv_scale", ".k_bias",
                       ".v_bias", ".e_score_correction_bias", ".expert_bias",
                       ".tid2eid"},
                      suffix);
}

Error LayerReader::checkAllUsed() {
  // Older writers keep the KV cache's scales as those of these outputs.
  if ((name.ends_with("k_proj") || name.ends_with("v_proj")) &&
      is_contained({"fp8", "compressed-tensors"},
                   config.getQuantization().getWord("quant_method")))
    ignore({".output_scale", ".output_zero_point"});
  for (char separator : StringRef(isStack() ? "._" : "."))
    for (const auto &[key, tensor] : files.findUnder(name, separator))
      if (StringRef suffix = StringRef(key).drop_front(name.size());
          !used.contains(suffix) && !actsLater(suffix))
        return makeInputError("tensor {0} is not supported, and may change "
                              "what the layer computes",
                              quote(key));
  return Error::success();
}

Expected<CheckpointLayer> LayerReader::finish() {
  if (Error error = checkAllUsed())
    return error;
  Problem &gemm = layer.gemm;
  if (isStack() && options.moeLayout != MoeLayout::None) {
    gemm.moeLayout = options.moeLayout;
    gemm.experts = layer.storedExperts;
  } else if (isStack()) {
    layer.parts = {layer.parts[options.expert]};
  }

  gemm.a.codes = gemm.output = getInputType();
  gemm.constantWeights = true;
  if (inputQuantization) {
    Problem &quantizer = layer.quantizer.emplace();
    quantizer.hasGemm = false;
    quantizer.n = quantizer.k = gemm.k;
    quantizer.a.codes = quantizer.output = gemm.output;
    quantizer.quantization = inputQuantization;
    gemm.a.codes = inputQuantization->codes;
    gemm.a.scale = inputQuantization->scale.value_or(Scale{F32, perTensor});
    if (inputQuantization->hasZero)
      gemm.a.zero = Scale{I32, perRow};
  }
  return std::move(layer);
}
