//===- Hqq.cpp - HQQ's layers ---------------------------------------------===//
//
// Each layer keeps its own settings as tensors, which repeat the config's.
//
//===----------------------------------------------------------------------===//

#include "Families.h"

using namespace llvm;
using namespace qgemm;
using Shape = LayerReader::Shape;
using enum ElementType;

static Expected<int> readBits(const LayerReader &reader) {
  Expected<Shape> values = reader.readIntegers(".nbits", 1);
  if (!values)
    return values.takeError();
  int64_t bits = values->front();
  if (bits != 4 && bits != 8)
    return makeInputError("{0}-bit codes are not supported: tensor {1} must be "
                          "4 or 8",
                          bits, reader.spell(".nbits"));
  if (reader.has(".packing"))
    if (StringRef packing = cantFail(reader.get(".packing"))->bytes;
        packing != std::to_string(bits) + "bit_u8")
      return makeInputError("packing {0} is not supported for {1}-bit codes",
                            quote(packing), bits);
  return bits;
}

static Error checkVariant(const LayerReader &reader) {
  Expected<Shape> axis = reader.readIntegers(".axis", 1);
  if (!axis)
    return axis.takeError();
  if (axis->front() != 1)
    return makeInputError("HQQ's axis {0} is not supported: groups must lie "
                          "along K, as with axis 1",
                          axis->front());
  for (StringRef flag : {".quant_scale", ".quant_zero"})
    if (reader.has(flag) &&
        !cantFail(reader.get(flag))->bytes.trim('\0').empty())
      return makeInputError("quantised scales and zeros are not supported, and "
                            "tensor {0} is set",
                            reader.spell(flag));
  return Error::success();
}

/// With no `group_size`, a row is one group. The scales' shape must agree.
static Expected<int64_t> readGroupSize(const LayerReader &reader, int64_t k) {
  if (!reader.has(".group_size"))
    return k;
  Expected<Shape> size = reader.readIntegers(".group_size", 1);
  if (!size)
    return size.takeError();
  if (size->front() < 1)
    return k;
  if (k % size->front() != 0)
    return makeInputError("groups of {0} would run from one row of K = {1} "
                          "into the next, which is not supported",
                          size->front(), k);
  return size->front();
}

/// The weight's first half is in the high bits, and its second in the low. With
/// an odd N they meet inside a row, which no layout can say.
static void splitHalves(LayerReader &reader) {
  std::span pairs = reader.getMatrix(Operand::B).bytes;
  std::vector<uint8_t> codes;
  codes.reserve(2 * pairs.size());
  for (int shift : {4, 0})
    for (uint8_t pair : pairs)
      codes.push_back(pair >> shift & 0xF);
  BitLayout layout = BitLayout::getRowMajor(8, 8 * reader.getProduct().k);
  layout.bits = 4;
  reader.replace(Operand::B, std::move(codes), layout);
}

static Error takeCodes(LayerReader &reader, int bits, int64_t groupSize) {
  auto [n, k] = std::pair{reader.getProduct().n, reader.getProduct().k};
  int64_t groups = n * k / groupSize;
  if (bits == 4 && groups % 2 != 0)
    return makeInputError("4-bit HQQ packs groups in pairs, but there are {0}",
                          groups);
  Expected<const Tensor *> tensor = reader.get(".W_q");
  if (!tensor)
    return tensor.takeError();
  // With `view_as_float`, the same bytes have a float's type.
  Expected<ElementType> type =
      findType(**tensor, reader.spell(".W_q"), {U8, F16, BF16, F32});
  if (!type)
    return type.takeError();
  if (groupSize % getByteWidth(*type) != 0)
    type = U8;
  Shape shape{groups * bits / 8, groupSize / getByteWidth(*type)};
  if (Error error = reader
                        .take(Operand::B, ".W_q", *type, shape,
                              upstream::getHqqCheckpointCodes(bits, n, k))
                        .takeError())
    return error;
  if (bits == 4 && n % 2 != 0)
    splitHalves(reader);
  return Error::success();
}

Error qgemm::readHqq(LayerReader &reader) {
  // They tell how it was made and loaded, or what the other tensors show.
  reader.ignore({".channel_wise", ".compute_dtype", ".encoded_state_dict",
                 ".offload_meta", ".optimize", ".round_zero",
                 ".stores_quant_config", ".unpack_view_dtype",
                 ".view_as_float"});
  if (Error error = checkVariant(reader))
    return error;
  Expected<int> bits = readBits(reader);
  if (!bits)
    return bits.takeError();
  Expected<Shape> shape = reader.readIntegers(".shape", 2);
  if (!shape)
    return shape.takeError();
  auto [n, k] = std::pair{shape->front(), shape->back()};
  if (Error error = reader.setSizes(n, k, *bits == 4 ? U4 : U8))
    return error;
  Expected<int64_t> groupSize = readGroupSize(reader, k);
  if (!groupSize)
    return groupSize.takeError();
  if (Error error = takeCodes(reader, *bits, *groupSize))
    return error;

  int64_t groups = k / *groupSize;
  Format &format = reader.getFormat();
  for (auto [operand, suffix, factor] :
       {std::tuple{Operand::BScale, ".scale", &format.scale},
        {Operand::BZero, ".zero", &format.zero}}) {
    Expected<ElementType> type = reader.take(
        operand, suffix, LayerReader::floatTypes, Shape{n * groups, 1});
    if (!type)
      return type.takeError();
    *factor = Scale{*type, perGroup(*groupSize)};
    int width = getBitWidth(*type);
    reader.getMatrix(operand).layout =
        BitLayout::getRowMajor(width, width * groups);
  }
  return Error::success();
}
