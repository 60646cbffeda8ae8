//===- QTileQueries.cpp - What passes ask of loads and tiles --------------===//

#include "QTile/QTile.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qgemm::qtile;

GlobalType qgemm::qtile::getLoadedMatrix(Operation *op) {
  return TypeSwitch<Operation *, GlobalType>(op)
      .Case<CopyOp, GatherOp>(
          [](auto load) { return load.getSource().getType(); })
      .Default(nullptr);
}

OpOperand &qgemm::qtile::getLoadedTile(Operation *op) {
  if (auto copy = dyn_cast<CopyOp>(op))
    return copy.getDestinationMutable();
  return cast<GatherOp>(op).getDestinationMutable();
}

Operation *qgemm::qtile::getMatrixView(Value matrix) {
  Operation *op = matrix.getDefiningOp();
  return isa_and_present<SelectOp, ClipOp>(op) ? op : nullptr;
}

bool qgemm::qtile::isTmaCopy(Operation *op) {
  auto copy = dyn_cast<CopyOp>(op);
  return copy && copy.usesTma();
}

TypedValue<SharedType> qgemm::qtile::getAllocation(Value tile) {
  auto view = tile.getDefiningOp<ViewOp>();
  return view ? view.getArray() : cast<TypedValue<SharedType>>(tile);
}

SmallVector<Operation *> qgemm::qtile::getAccesses(Value allocation) {
  SmallVector<Operation *> accesses;
  for (Operation *user : allocation.getUsers()) {
    if (isa<ViewOp>(user))
      llvm::append_range(accesses, user->getUsers());
    else
      accesses.push_back(user);
  }
  return accesses;
}
