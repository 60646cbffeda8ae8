//===- Awq.cpp - AutoAWQ's layers -----------------------------------------===//

#include "Families.h"

using namespace llvm;
using namespace qgemm;
using Shape = LayerReader::Shape;
using enum ElementType;

Error qgemm::readAwq(LayerReader &reader) {
  Settings settings;
  if (Error error = getLayerSettings(reader).moveInto(settings))
    return error;
  if (Error error = checkIntegerExport(reader, settings))
    return error;
  // Any other backend is only a choice of kernels.
  if (is_contained({"llm-awq", "llm_awq"}, settings.getWord("backend")))
    return settings.expect("backend", "autoawq");
  for (auto [key, supported] : {std::pair{"version", "gemm"},
                                {"format", "gemm"},
                                {"checkpoint_format", "gemm"}})
    if (Error error = settings.expect(key, supported))
      return error;
  // Symmetric layers store their zeros all the same.
  Expected<bool> hasZeros = settings.getFlag("zero_point", true);
  if (!hasZeros)
    return hasZeros.takeError();
  return takeAwq(reader, settings, !*hasZeros);
}

Error qgemm::takeAwq(LayerReader &reader, Settings settings, bool isSymmetric) {
  // `w_bit` and `q_group_size` are the names in quant_config.json.
  for (StringRef key : {"bits", "w_bit"})
    if (Error error = settings.expect(key, "4"))
      return error;
  Expected<Blocking> groups = settings.getGroups(
      settings.find("q_group_size") ? "q_group_size" : "group_size");
  if (!groups)
    return groups.takeError();

  Expected<Shape> shape = reader.getShape(".qweight");
  if (!shape)
    return shape.takeError();
  auto [k, words] = std::pair{shape->front(), shape->back()};
  int64_t n = 8 * words;
  if (Error error = reader.setSizes(n, k, U4))
    return error;
  reader.getFormat().zero = Scale{U4, *groups};
  for (auto [operand, suffix, rows] :
       {std::tuple{Operand::B, ".qweight", k},
        {Operand::BZero, ".qzeros", groups->columns.countBlocks(k)}})
    if (Error error = reader
                          .take(operand, suffix, I32, Shape{rows, words},
                                upstream::getAwqCodes(n))
                          .takeError())
      return error;
  if (isSymmetric)
    dropSymmetricZeros(reader);
  return reader.takeChannelsLastScales(".scales", *groups);
}
