//===- Epilogue.cpp - A group's maps on fragments or runs -----------------===//

#include "Epilogue.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace qgemm;

Epilogue::Known &Epilogue::find(Value tensor, Slot slot) {
  ArrayRef<int64_t> shape = cast<ShapedType>(tensor.getType()).getShape();
  bool hasParts = !shape.empty() && group.isWide(shape.back());
  return known[{tensor.getAsOpaquePointer(), slot.place,
                hasParts ? slot.part : 0}];
}

void Epilogue::define(Value tensor, Slot slot, Value values, bool isRounded) {
  find(tensor, slot) = {values, isRounded ? values : nullptr};
}

void Epilogue::emitSplit(SplitOp split, int place) {
  SmallVector<Value> parts{get(split.getInput(), {place, 0}),
                           get(split.getInput(), {place, 1})};
  if (split.getInterleaved())
    parts = qtile::RunUnzipOp::create(builder, parts[0], parts[1]).getResults();
  define(split.getFirst(), {place}, parts[0]);
  define(split.getSecond(), {place}, parts[1]);
}

Value Epilogue::emitMap(MapOp map, Slot slot) {
  auto inputs = llvm::map_to_vector(
      map.getInputs(), [&](Value input) { return get(input, slot); });
  auto tiled = qtile::MapOp::create(builder, map.getLoc(), type, inputs);
  IRMapping mapping;
  map.getRegion().cloneInto(&tiled.getRegion(), mapping);
  return tiled;
}

Value Epilogue::emitSiluMul(SiluMulOp op, int place) {
  SmallVector<Value> halves{get(op.getInput(), {place, 0}),
                            get(op.getInput(), {place, 1})};
  auto tiled = qtile::MapOp::create(builder, type, halves);
  OpBuilder::InsertionGuard guard(builder);
  Type real = builder.getF32Type();
  Block *body = builder.createBlock(&tiled.getRegion(), {}, {real, real},
                                    {op.getLoc(), op.getLoc()});
  Value gate = SiluOp::create(builder, body->getArgument(0));
  if (op.getRoundSilu())
    gate = RoundOp::create(builder, gate, op.getType().getElementType());
  YieldOp::create(builder,
                  arith::MulFOp::create(builder, gate, body->getArgument(1)));
  return tiled;
}

Value Epilogue::getUnrounded(Value tensor, Slot slot) {
  Known &values = find(tensor, slot);
  if (values.unrounded)
    return values.unrounded;
  if (isa<BlockArgument>(tensor))
    define(tensor, slot, produce(tensor, slot));
  else if (auto split = tensor.getDefiningOp<SplitOp>())
    emitSplit(split, slot.place);
  else if (auto map = tensor.getDefiningOp<MapOp>())
    values.unrounded = emitMap(map, slot);
  else if (auto gate = tensor.getDefiningOp<SiluMulOp>())
    values.unrounded = emitSiluMul(gate, slot.place);
  else
    values.unrounded = produce(tensor, slot);
  return values.unrounded;
}

Value Epilogue::get(Value tensor, Slot slot) {
  Value unrounded = getUnrounded(tensor, slot);
  Type element = cast<ShapedType>(tensor.getType()).getElementType();
  Value &rounded = find(tensor, slot).rounded;
  if (!rounded)
    rounded = element.isF32()
                  ? unrounded
                  : qtile::RoundOp::create(builder, unrounded, element);
  return rounded;
}
