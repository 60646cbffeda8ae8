//===- Gptq.cpp - AutoGPTQ's and GPTQModel's layers -----------------------===//

#include "Families.h"
#include "Words.h"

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
            settings.choose(key, {"gptq", "gptq_v2", "gptq_p"}, fallback)
                .takeError())
      return error;
  if (settings.getWord("format", fallback) != fallback)
    return makeInputError("the config's 'checkpoint_format' and 'format' "
                          "disagree");
  return fallback == "gptq" ? GptqVersion::V1 : GptqVersion::V2;
}

/// The zero point of every group, if they are all the same.
static std::optional<uint32_t> findCommonZero(const StoredMatrix &zeros) {
  // Each has a byte, unless several fill a word.
  int bits = zeros.layout.bits;
  size_t period = 32 % bits == 0 ? sizeof(uint32_t) : 1;
  if (!std::ranges::equal(zeros.bytes.subspan(period),
                          zeros.bytes.first(zeros.bytes.size() - period)))
    return std::nullopt;
  for (int bit = 0; period > 1 && bit < 32; bit += bits)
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
  format.codes = getIntegerCodes(zeros.layout.bits, /*isSigned=*/true);
  format.zero.reset();
  reader.drop(Operand::BZero);
  reader.getMatrix(Operand::B).layout.offsetBinary = true;
  return zero;
}

/// Gives each code and zero a byte. The first version stores each zero less
/// one.
static void unpackWords(LayerReader &reader, int bits, int64_t groups,
                        GptqVersion version, bool isPlanar) {
  auto [n, k] = std::pair{reader.getProduct().n, reader.getProduct().k};
  Words codes{reader.getMatrix(Operand::B).bytes,
              bits,
              n,
              k,
              /*runsDown=*/true,
              isPlanar};
  reader.replaceLater(Operand::B, bits, k,
                      [=] { return codes.unpack(0, /*transposes=*/false); });
  Words zeros{reader.getMatrix(Operand::BZero).bytes,
              bits,
              groups,
              n,
              /*runsDown=*/false,
              isPlanar};
  BitLayout layout = upstream::getChannelsLast(8, n);
  layout.bits = bits;
  reader.replace(Operand::BZero,
                 zeros.unpack(version == GptqVersion::V1 ? 1 : 0,
                              /*transposes=*/false),
                 layout);
}

static Error takeTensors(LayerReader &reader, int bits, Blocking groups,
                         GptqVersion version, bool isPlanar) {
  Expected<Shape> shape = reader.getShape(".qweight");
  if (!shape)
    return shape.takeError();
  int64_t n = shape->back();
  int64_t k = shape->front() * 32 / bits;
  bool spansWords = 32 % bits != 0;
  if (spansWords && (shape->front() % bits != 0 || (isPlanar && n % 32 != 0)))
    return makeInputError("tensor {0} has shape {1}, but {2}-bit codes are "
                          "packed 32 at a time",
                          reader.spell(".qweight"), formatShape(*shape), bits);
  ElementType codes = getIntegerCodes(bits, /*isSigned=*/false);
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
                                    divideCeilSigned(n * bits, 32)},
                              upstream::getGptqZeros(bits, n, version))
                        .takeError())
    return error;
  if (spansWords)
    unpackWords(reader, bits, groups.columns.countBlocks(k), version, isPlanar);
  return reader.has(".g_idx") ? reader.takeGroupIndex(".g_idx")
                              : Error::success();
}

/// Before version 7, GPTQModel took constants from each word of 3-bit zeros,
/// which are not a one for each zero.
static Error checkThreeBitWriter(Settings settings) {
  Settings meta =
      expectedToOptional(settings.getSection("meta")).value_or(Settings());
  std::string writers = meta.getWord("quantizer");
  StringRef version = StringRef(writers).split("gptqmodel:").second;
  if (int major = 0; !version.consumeInteger(10, major) && major < 7)
    return makeInputError("3-bit zeros from GPTQModel {0} are not supported in "
                          "the format 'gptq'; save them as 'gptq_v2'",
                          major);
  return Error::success();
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
  bool hasThreeBits = settings->getWord("bits") == "3";
  if (hasThreeBits && *version == GptqVersion::V1)
    if (Error error = checkThreeBitWriter(*settings))
      return error;
  // GPTQModel has 5, 6 and 7 bits only in planes, whatever the format says.
  bool isPlanar = settings->getWord("checkpoint_format",
                                    settings->getWord("format")) == "gptq_p" ||
                  !hasThreeBits;
  return takeGptq(reader, *settings, *version, isPlanar);
}

Error qgemm::takeGptq(LayerReader &reader, Settings settings,
                      GptqVersion version, bool isPlanar) {
  Expected<int> bits = settings.getBits("bits");
  if (!bits)
    return bits.takeError();
  Expected<Blocking> groups = settings.getGroups("group_size");
  if (!groups)
    return groups.takeError();
  Expected<bool> isSymmetric = settings.getFlag("sym", false);
  if (!isSymmetric)
    return isSymmetric.takeError();
  if (Error error = takeTensors(reader, *bits, *groups, version, isPlanar))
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
