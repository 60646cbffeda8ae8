//===- Emitter.cpp - Builds what one thread does --------------------------===//

#include "Emitter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

VectorType qgemm::getRegisterType(FragmentType fragment) {
  int64_t rows = fragment.getRows() > 1 ? 2 : 1;
  int64_t columns = std::max<int64_t>(fragment.getColumns() / 4, 1);
  return VectorType::get(rows * columns, fragment.getElementType());
}

void Emitter::pinLane() {
  lane = unpack(qthread::PinOp::create(*this, pack(lane))).front();
}

Integer Emitter::getWarpRow() {
  return Integer(*this, frame.warp) % hardware::warpgroupWarps *
         FragmentType::warpHeight;
}

Integer Emitter::getThreadRow() {
  Integer first = getWarpRow();
  return first + getLane() / 4;
}

Integer Emitter::getThreadColumn() { return getLane() % 4 * 2; }

Integer Emitter::getSharedAddress(SharedType tile, Integer base, Integer row,
                                  Integer column, int64_t below) {
  int64_t slab = tile.getSlabColumns();
  if (slab < tile.getColumns()) {
    row = row + column / slab * tile.getRows();
    column = column % slab;
  }
  Integer offset = (row * slab + column) * tile.getElementBytes();
  // Each 128 bytes permute their 16-byte pieces by their own index.
  if (tile.getSwizzle() != 0)
    offset = offset ^ (offset / 128 % (tile.getSwizzle() / 16) * 16);
  return base + offset + below * slab * tile.getElementBytes();
}

// A constant that is added last becomes part of the load. Added first, each sum
// would be hoisted out of the loop into a register of its own.
Integer Emitter::getEntryAddress(SharedType tile, Integer segment,
                                 Integer element, int64_t distance,
                                 int64_t step) {
  int bytes = tile.getElementBytes();
  return segment + (element + distance % step) / step * bytes +
         distance / step * bytes;
}

Value Emitter::getPlane(Value matrix) {
  auto select = matrix.getDefiningOp<SelectOp>();
  return select ? Value(getLowered(select.getIndex())) : nullptr;
}

Integer Emitter::getGlobalAddress(Value matrix, Integer row, Integer column) {
  Integer start = row.widen() * frame.getRowStride(matrix);
  Integer base(*this, frame.getAddress(matrix));
  if (Value plane = getPlane(matrix))
    base = base + Integer(*this, plane).widen() * frame.getPlaneStride(matrix);
  start = start + base;
  return start + column.widenSigned() *
                     cast<GlobalType>(matrix.getType()).getElementBytes();
}

Integer Emitter::getExtent(Value matrix, unsigned axis) {
  if (auto clip = matrix.getDefiningOp<ClipOp>(); clip && axis == 0)
    return getLowered(clip.getRows());
  int64_t extent = cast<GlobalType>(matrix.getType()).getShape()[axis];
  return ShapedType::isDynamic(extent) ? Integer(*this, frame.getRows())
                                       : Integer(*this, extent);
}

static Value emitEither(Emitter &emit, Type type, Value condition,
                        function_ref<Value()> yes, function_ref<Value()> no) {
  auto branch =
      scf::IfOp::create(emit, type, condition, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(emit);
  emit.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(emit, yes());
  emit.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(emit, no());
  return branch.getResult(0);
}

Value Emitter::emitOrZero(Type type, Value condition,
                          function_ref<Value()> body) {
  return emitEither(*this, type, condition, body, [&] {
    return arith::ConstantOp::create(*this, getZeroAttr(type));
  });
}

Value Emitter::emitRarely(Type type, Value condition,
                          function_ref<Value()> rare,
                          function_ref<Value()> usual) {
  return emitEither(
      *this, type, condition,
      [&] { return qthread::PinOp::create(*this, rare()); }, usual);
}

Value Emitter::loadOrZero(Type type, Value address, Value isInside) {
  return emitOrZero(type, isInside, [&] {
    return qthread::LoadOp::create(*this, type, address);
  });
}

// A negative column compares as large, so it is outside too.
std::pair<Integer, Integer> Emitter::findColumn(Value matrix, Value order,
                                                Integer column) {
  Integer columns = getExtent(matrix, 1);
  if (!order)
    return {column, column < columns};
  Integer isInside = column < getExtent(order, 1);
  Integer entry = isInside.select(column, 0).widen() * sizeof(int32_t) +
                  frame.getAddress(order);
  if (Value plane = getPlane(order))
    entry = entry + Integer(*this, plane).widen() * frame.getPlaneStride(order);
  Integer found(*this, qthread::LoadOp::create(*this, getI32Type(), entry));
  return {found, isInside & (found < columns)};
}

Value Emitter::getReal(float value) {
  return arith::ConstantOp::create(*this, getF32FloatAttr(value));
}

Integer Emitter::toBits(Value real) {
  return {*this, arith::BitcastOp::create(*this, getI32Type(), real)};
}

Value Emitter::fromBits(Value bits) {
  return arith::BitcastOp::create(*this, getF32Type(), bits);
}

SmallVector<Value> Emitter::unpack(Value vector) {
  return vector::ToElementsOp::create(*this, vector).getResults();
}

Value Emitter::expand(FragmentType type, Value registers, FragmentType full) {
  if (type.isFull())
    return registers;
  SmallVector<Value> few = unpack(registers);
  SmallVector<Value> all;
  for (int64_t index = 0; index < getRegisterType(full).getNumElements();
       ++index) {
    RegisterPlace place(index);
    all.push_back(few[type.getRows() > 1 ? place.half : place.slot]);
  }
  return pack(all);
}

Value Emitter::pack(ValueRange elements) {
  auto type = VectorType::get(std::ssize(elements), elements.front().getType());
  return vector::FromElementsOp::create(*this, type, elements);
}

// The hardware would serialise the lanes, with a fence for each.
void Emitter::initBarriers(Integer first, int count, uint32_t arrivals) {
  emitIf(*this, Integer(*this, frame.warp).equals(0), [&] {
    emitElected([&] {
      for (int index = 0; index < count; ++index)
        qthread::BarrierInitOp::create(
            *this, first + index * hardware::barrierBytes, arrivals);
    });
  });
}

void Emitter::emitElected(function_ref<void()> body) {
  emitIf(*this, qthread::ElectOp::create(*this), body);
}

void Emitter::emitLoop(Integer first, Integer::Other end, Integer::Other step,
                       function_ref<void(Integer)> body) {
  Value limit = first.materialize(end);
  auto loop = scf::ForOp::create(*this, first, limit, first.materialize(step));
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  body({*this, loop.getInductionVar()});
}
