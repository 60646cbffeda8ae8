//===- Bitsandbytes.cpp - bitsandbytes' NF4 layers ------------------------===//
//
// The weight is flattened, and cut into blocks that may run from one row into
// the next. Each layer keeps its own settings, as JSON in a tensor.
//
//===----------------------------------------------------------------------===//

#include "Families.h"

#include "qgemm/Support/Json.h"

#include "llvm/ADT/StringExtras.h"

#include <cstring>
#include <numeric>

using namespace llvm;
using namespace qgemm;
using Shape = LayerReader::Shape;
using enum ElementType;

static float readFloat(StringRef bytes, int64_t index) {
  float value = 0;
  std::memcpy(&value, bytes.data() + index * sizeof(value), sizeof(value));
  return value;
}

/// The bytes of a vector of `count` values of `type`.
static Expected<StringRef> getVector(const LayerReader &reader,
                                     StringRef suffix, ElementType type,
                                     int64_t count) {
  if (Error error = reader.check(suffix, type, Shape{count}).takeError())
    return error;
  return cantFail(reader.get(suffix))->bytes;
}

static Error checkTable(const LayerReader &reader) {
  constexpr StringRef suffix = ".weight.quant_map";
  std::span table = getTable(NF4);
  Expected<StringRef> stored =
      getVector(reader, suffix, F32, std::ssize(table));
  if (!stored)
    return stored.takeError();
  for (int64_t code = 0; code < std::ssize(table); ++code)
    if (readFloat(*stored, code) != table[code])
      return makeInputError("tensor {0} is not NF4's table",
                            reader.spell(suffix));
  return Error::success();
}

static Error takeCodes(LayerReader &reader, Settings state) {
  Expected<Blocking> shape = state.getBlocks("shape");
  if (!shape)
    return shape.takeError();
  auto [n, k] = std::pair{shape->rows.size, shape->columns.size};
  if (Error error = reader.setSizes(n, k, NF4))
    return error;
  if (k % 2 != 0)
    return makeInputError("K = {0} is odd, so rows would share a byte", k);
  Expected<const Tensor *> tensor = reader.get(".weight");
  if (!tensor)
    return tensor.takeError();
  // For sharded training, the same bytes may have a float's type.
  Expected<ElementType> type =
      findType(**tensor, reader.spell(".weight"), {U8, S8, F16, BF16, F32});
  if (!type)
    return type.takeError();
  BitLayout layout = upstream::getTinygemmCodes(k);
  layout.offsetBinary = false;
  int64_t count = divideCeilSigned(n * k / 2, getByteWidth(*type));
  return reader
      .take(Operand::B, ".weight", *type, {{count, 1}, {count}}, layout)
      .takeError();
}

using ScaleReader = std::function<float(int64_t block)>;

/// Nested scales are codes themselves, with a table, scales and an offset.
static Expected<ScaleReader> readNested(const LayerReader &reader,
                                        Settings state, StringRef codes) {
  Expected<Blocking> blocks = state.getGroups("nested_blocksize");
  if (!blocks)
    return blocks.takeError();
  BlockAxis axis = blocks->columns;
  Expected<StringRef> table =
      getVector(reader, ".weight.nested_quant_map", F32, 256);
  if (!table)
    return table.takeError();
  Expected<StringRef> scales = getVector(reader, ".weight.nested_absmax", F32,
                                         axis.countBlocks(std::ssize(codes)));
  if (!scales)
    return scales.takeError();
  float offset = 0;
  if (!to_float(state.getWord("nested_offset", "none"), offset))
    return makeInputError("its state has no number for 'nested_offset'");
  return [=, table = *table, scales = *scales](int64_t block) {
    float centred = readFloat(table, codes.bytes_begin()[block]) *
                    readFloat(scales, axis.getBlock(block));
    return centred + offset;
  };
}

static Error takeScales(LayerReader &reader, Settings state) {
  Expected<Blocking> blocks = state.getGroups("blocksize");
  if (!blocks)
    return blocks.takeError();
  auto [n, k] = std::pair{reader.getProduct().n, reader.getProduct().k};
  BlockAxis axis = blocks->columns;
  bool isNested = state.find("nested_offset");
  if (Error error =
          reader
              .take(Operand::BScale, ".weight.absmax", isNested ? U8 : F32,
                    Shape{axis.countBlocks(n * k)})
              .takeError())
    return error;
  StringRef stored = cantFail(reader.get(".weight.absmax"))->bytes;
  ScaleReader read = [=](int64_t block) { return readFloat(stored, block); };
  if (isNested)
    if (Error error = readNested(reader, state, stored).moveInto(read))
      return error;

  // Groups of this size keep to one row and to one block.
  int64_t size = std::gcd(k, axis.size);
  reader.getFormat().scale = Scale{F32, perGroup(size)};
  reader.replaceLater(Operand::BScale, 32, k / size, [=] {
    std::vector<uint8_t> bytes(n * k / size * sizeof(float));
    for (int64_t group = 0; group < n * k / size; ++group) {
      float scale = read(axis.getBlock(group * size));
      std::memcpy(&bytes[group * sizeof(scale)], &scale, sizeof(scale));
    }
    return bytes;
  });
  return Error::success();
}

Error qgemm::readBitsandbytes(LayerReader &reader) {
  constexpr StringRef suffix = ".weight.quant_state.bitsandbytes__nf4";
  if (!reader.has(suffix)) {
    Settings settings = reader.config.getQuantization();
    for (auto [key, supported] :
         {std::pair{"load_in_8bit", "false"}, {"bnb_4bit_quant_type", "nf4"}})
      if (Error error = settings.expect(key, supported))
        return error;
  }
  Expected<const Tensor *> text = reader.get(suffix);
  if (!text)
    return text.takeError();
  Expected<json::Object> object =
      parseJsonObject((*text)->bytes, "tensor " + reader.spell(suffix));
  if (!object)
    return object.takeError();
  if (Error error = checkTable(reader))
    return error;
  if (Error error = takeCodes(reader, Settings(&*object)))
    return error;
  return takeScales(reader, Settings(&*object));
}
