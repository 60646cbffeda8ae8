//===- Fp4.cpp - NVFP4 and MXFP4 weights, and gpt-oss's layers ------------===//

#include "Families.h"

using namespace llvm;
using namespace qgemm;
using Shape = LayerReader::Shape;
using enum ElementType;

Error qgemm::takeNvfp4Blocks(LayerReader &reader, StringRef suffix) {
  if (Error error = reader.takePairs(suffix, E2M1))
    return error;
  return reader.takeScales(".weight_scale", E4M3, perGroup(16));
}

Error qgemm::takePackedNvfp4(LayerReader &reader) {
  if (Error error = takeNvfp4Blocks(reader, ".weight_packed"))
    return error;
  Expected<float> divisor = reader.readScale(".weight_global_scale");
  if (!divisor)
    return divisor.takeError();
  reader.setOuterScale(".weight_global_scale", 1 / *divisor);
  return Error::success();
}

Error qgemm::takeMxfp4(LayerReader &reader, StringRef codes, StringRef scales) {
  if (Error error = reader.takePairs(codes, E2M1))
    return error;
  return reader.takeScales(scales, LayerReader::exponentTypes, perGroup(32));
}

Error qgemm::readMxfp4(LayerReader &reader) {
  constexpr int64_t block = 32;
  std::string stem = reader.has("_weight.blocks") ? "_weight." : "_";
  Expected<Shape> shape = reader.getShape(stem + "blocks", 4);
  if (!shape)
    return shape.takeError();
  auto [n, blocks] = std::pair{(*shape)[1], (*shape)[2]};
  if (Error error = reader.setSizes(n, blocks * block, E2M1))
    return error;
  if (Error error = reader.setExperts(shape->front()))
    return error;
  if (Error error = reader
                        .take(Operand::B, stem + "blocks", U8,
                              Shape{n, blocks, block / 2},
                              upstream::getE2M1Pairs(blocks * block))
                        .takeError())
    return error;
  reader.getFormat().scale = Scale{E8M0, perGroup(block)};
  return reader
      .take(Operand::BScale, stem + "scales", LayerReader::exponentTypes,
            Shape{n, blocks})
      .takeError();
}
