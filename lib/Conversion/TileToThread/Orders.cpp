//===- Orders.cpp - Moving columns by an order ----------------------------===//

#include "Emitter.h"

#include <numeric>

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static Value lowerReadOrder(Emitter &emit, ReadOrderOp op,
                            ReadOrderOp::Adaptor in) {
  GlobalType order = op.getOrder().getType();
  int64_t columns = order.getShape()[1];
  int64_t count = op.getType().getNumElements();
  int64_t width =
      std::gcd(std::gcd(count, columns),
               std::min(order.getAlignment(), 16) / order.getElementBytes());
  auto type = VectorType::get(width, emit.getI32Type());
  SmallVector<Value> entries;
  for (int64_t offset = 0; offset < count; offset += width) {
    Integer column = emit(in.getColumn()) + offset;
    Integer isInside = column < columns;
    Integer address = emit.getGlobalAddress(op.getOrder(), emit(0),
                                            isInside.select(column, 0));
    for (Value entry :
         emit.unpack(qthread::LoadOp::create(emit, type, address)))
      entries.push_back(isInside.select(emit(entry), -1));
  }
  return emit.pack(entries);
}

static void lowerPick(Emitter &emit, PickOp op, PickOp::Adaptor in) {
  Value destination = op.getDestination();
  int bytes = op.getDestination().getType().getElementBytes();
  Type element = emit.getIntegerType(8 * bytes);
  auto tile = dyn_cast<SharedType>(op.getSource().getType());
  Integer row = emit(in.getRow());
  Integer columns =
      tile ? emit(tile.getColumns()) : emit.getExtent(op.getSource(), 1);

  SmallVector<Value> values;
  for (Value entry : emit.unpack(in.getEntries())) {
    // A negative entry compares as large, so it is outside too.
    Integer exists = emit(entry) < columns;
    Integer column = exists.select(emit(entry), 0);
    Integer address = tile ? column * bytes + in.getSource()
                           : emit.getGlobalAddress(op.getSource(), row, column);
    values.push_back(exists.select(
        emit(qthread::LoadOp::create(emit, element, address)), 0));
  }
  Value piece = emit.pack(values);
  Integer column = emit(in.getColumn());
  emitIf(emit, column < emit.getExtent(destination, 1), [&] {
    qthread::StoreOp::create(emit, piece,
                             emit.getGlobalAddress(destination, row, column));
  });
}

void qgemm::addOrderLowerings(TileLowerings &lowerings) {
  lowerings.add(lowerReadOrder, lowerPick);
}
