//===- Fp4.cpp - ModelOpt's NVFP4 and gpt-oss's MXFP4 layers --------------===//

#include "LayerReader.h"

#include "qgemm/Layout/Upstream.h"

using namespace llvm;
using namespace qgemm;
using Shape = LayerReader::Shape;
using enum ElementType;

Error qgemm::takeNvfp4Blocks(LayerReader &reader, StringRef suffix) {
  Expected<Shape> shape = reader.getShape(suffix);
  if (!shape)
    return shape.takeError();
  int64_t k = 2 * shape->back();
  if (Error error = reader.setSizes(shape->front(), k, E2M1))
    return error;
  if (Error error =
          reader.take(Operand::B, suffix, U8, *shape, upstream::getE2M1Pairs(k))
              .takeError())
    return error;
  return reader.takeFactor(Operand::BScale, ".weight_scale", E4M3, perGroup(16))
      .moveInto(reader.getFormat().scale);
}

Error qgemm::readModelOpt(LayerReader &reader) {
  Settings settings = reader.config.getQuantization();
  if (Error error = settings.choose("quant_algo", {"nvfp4"}).takeError())
    return error;
  if (Error error = settings.expect("group_size", "16"))
    return error;
  if (reader.has(".pre_quant_scale"))
    return makeInputError("tensor {0} belongs to NVFP4's AWQ variant, which is "
                          "not supported",
                          reader.spell(".pre_quant_scale"));
  if (Error error = takeNvfp4Blocks(reader, ".weight"))
    return error;
  Expected<float> scale = reader.readScale(".weight_scale_2");
  if (!scale)
    return scale.takeError();
  reader.setOuterScale(".weight_scale_2", *scale);
  reader.quantizesInput(E2M1);
  reader.ignore({".input_scale"});
  return Error::success();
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
      .take(Operand::BScale, stem + "scales", {U8, E8M0}, Shape{n, blocks})
      .takeError();
}
