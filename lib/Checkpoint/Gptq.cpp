//===- Gptq.cpp - AutoGPTQ's and GPTQModel's layers -----------------------===//

#include "Families.h"

#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace qgemm;
using Shape = LayerReader::Shape;
using upstream::GptqVersion;
using enum ElementType;

static Expected<GptqVersion> getVersion(Settings settings) {
  if (Error error = settings.expect("is_marlin_format", "false"))
    return error;
  std::string fallback =
      settings.getWord("checkpoint_format", settings.getWord("format", "gptq"));
  for (StringRef key : {"checkpoint_format", "format"})
    if (Error error =
            settings.choose(key, {"gptq", "gptq_v2"}, fallback).takeError())
      return error;
  if (settings.getWord("format", fallback) != fallback)
    return makeInputError("the config's 'checkpoint_format' and 'format' "
                          "disagree");
  return fallback == "gptq" ? GptqVersion::V1 : GptqVersion::V2;
}

/// The zero point of every group, if they are all the same.
static std::optional<uint32_t> findCommonZero(const StoredMatrix &zeros) {
  constexpr size_t word = sizeof(uint32_t);
  if (!std::ranges::equal(zeros.bytes.subspan(word),
                          zeros.bytes.first(zeros.bytes.size() - word)))
    return std::nullopt;
  for (int bit = 0; bit < 32; bit += zeros.layout.bits)
    if (zeros.read(bit) != zeros.read(0))
      return std::nullopt;
  return zeros.read(0);
}

// Signed codes are quicker to decode.
std::optional<uint32_t> qgemm::dropSymmetricZeros(LayerReader &reader) {
  const StoredMatrix &zeros = reader.getMatrix(Operand::BZero);
  std::optional<uint32_t> zero = findCommonZero(zeros);
  if (zero != 1U << (zeros.layout.bits - 1))
    return zero;
  Format &format = reader.getFormat();
  format.codes = format.codes == U4 ? S4 : S8;
  format.zero.reset();
  reader.drop(Operand::BZero);
  reader.getMatrix(Operand::B).layout.offsetBinary = true;
  return zero;
}

static Error takeTensors(LayerReader &reader, int bits, Blocking groups,
                         GptqVersion version) {
  Expected<Shape> shape = reader.getShape(".qweight");
  if (!shape)
    return shape.takeError();
  int64_t perWord = 32 / bits;
  int64_t n = shape->back();
  int64_t k = shape->front() * perWord;
  ElementType codes = bits == 4 ? U4 : U8;
  if (Error error = reader.setSizes(n, k, codes))
    return error;
  if (Error error = reader
                        .take(Operand::B, ".qweight", I32, *shape,
                              upstream::getGptqCodes(bits, n))
                        .takeError())
    return error;
  if (Error error = reader.takeChannelsLastScales(".scales", groups))
    return error;
  reader.getFormat().zero = Scale{codes, groups};
  if (Error error = reader
                        .take(Operand::BZero, ".qzeros", I32,
                              Shape{groups.columns.countBlocks(k),
                                    divideCeilSigned(n, perWord)},
                              upstream::getGptqZeros(bits, n, version))
                        .takeError())
    return error;
  return reader.has(".g_idx") ? reader.takeGroupIndex(".g_idx")
                              : Error::success();
}

Error qgemm::readGptq(LayerReader &reader) {
  Expected<Settings> settings = getLayerSettings(reader);
  if (!settings)
    return settings.takeError();
  if (Error error = checkIntegerExport(reader, *settings))
    return error;
  Expected<GptqVersion> version = getVersion(*settings);
  if (!version)
    return version.takeError();
  if (Error error =
          settings->choose("pack_dtype", {"int32", "torch.int32"}, "int32")
              .takeError())
    return error;
  return takeGptq(reader, *settings, *version);
}

Error qgemm::takeGptq(LayerReader &reader, Settings settings,
                      GptqVersion version) {
  Expected<int> bits = settings.getBits("bits");
  if (!bits)
    return bits.takeError();
  Expected<Blocking> groups = settings.getGroups("group_size");
  if (!groups)
    return groups.takeError();
  Expected<bool> isSymmetric = settings.getFlag("sym", false);
  if (!isSymmetric)
    return isSymmetric.takeError();
  if (Error error = takeTensors(reader, *bits, *groups, version))
    return error;
  if (!*isSymmetric)
    return Error::success();
  std::optional<uint32_t> zero = dropSymmetricZeros(reader);
  if (zero && std::abs(*zero - (int64_t{1} << (*bits - 1))) == 1)
    return makeInputError("the config says 'sym', but every zero point in {0} "
                          "is {1}: its format names the wrong version",
                          reader.spell(".qzeros"), *zero);
  return Error::success();
}
