//===- StageStores.cpp - Write the output through TMA ---------------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Schedule/Tiling.h"
#include "qgemm/Transforms/Integer.h"
#include "qgemm/Transforms/Kernel.h"

namespace qgemm {
#define GEN_PASS_DEF_STAGESTORESPASS
#include "qgemm/Transforms/Passes.h.inc"
} // namespace qgemm

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

/// What one warp's staged store of `store`'s fragment goes through.
static SharedType getBufferType(StoreOp store) {
  GlobalType matrix = store.getDestination().getType();
  std::array<int64_t, 2> shape{
      FragmentType::warpHeight,
      getStoreWidth(static_cast<int>(store.getValue().getType().getColumns()))};
  if (store.getTransposed())
    std::swap(shape[0], shape[1]);
  int rowBytes = static_cast<int>(shape[1]) * matrix.getElementBytes();
  int swizzle = llvm::is_contained({32, 64, 128}, rowBytes) ? rowBytes : 0;
  return SharedType::get(store.getContext(), shape, matrix.getElementType(),
                         swizzle);
}

/// How many later pieces are started before the one at `index` in a tile's
/// `pieces` takes its buffer again.
static int64_t countBetweenUses(int64_t index, int64_t pieces,
                                int64_t buffers) {
  if (index >= buffers)
    return buffers - 1;
  int64_t lastOfPreviousTile = index + (pieces - 1 - index) / buffers * buffers;
  return pieces - 1 - lastOfPreviousTile + index;
}

static void stageStores(func::FuncOp kernel, ArrayRef<StoreOp> stores,
                        int64_t buffers) {
  StoreOp first = stores.front();
  int64_t width = first.getValue().getType().getColumns();
  int64_t pieceWidth = getStoreWidth(static_cast<int>(width));
  int64_t pieces = std::ssize(stores) * width / pieceWidth;
  buffers = std::min(buffers, pieces);
  int64_t warps = LaunchShape::get(kernel).threads / hopper::warpThreads;

  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(first.getLoc(), &kernel.front());
  Value array =
      AllocOp::create(builder, getBufferType(first).getArray(warps * buffers),
                      /*offset=*/nullptr);
  builder.setInsertionPoint(first);
  Integer firstBuffer = Integer(builder, WarpOp::create(builder)) * buffers;

  int64_t index = 0;
  for (StoreOp store : stores) {
    builder.setInsertionPoint(store);
    for (int64_t column = 0; column < width; column += pieceWidth, ++index)
      StagedStoreOp::create(
          builder, store.getValue(),
          ViewOp::create(builder, array, firstBuffer + index % buffers),
          store.getDestination(), store.getRow(), store.getColumn(), column,
          countBetweenUses(index, pieces, buffers), store.getTransposed());
    store.erase();
  }

  // Shared memory must outlive the copies that read it.
  builder.setInsertionPoint(kernel.front().getTerminator());
  qthread::TmaWaitOp::create(builder, 0U);
}

namespace {

struct StageStores : qgemm::impl::StageStoresPassBase<StageStores> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    int buffers = getSchedule(kernel).storeBuffers;
    SmallVector<StoreOp> stores = collect<StoreOp>(kernel);
    if (buffers == 0 || stores.empty())
      return;
    for (StoreOp store : stores) {
      if (store.getOrder()) {
        store.emitOpError("has an order, which TMA cannot follow");
        return signalPassFailure();
      }
      if (store->getBlock() != stores[0]->getBlock() ||
          store.getValue().getType() != stores[0].getValue().getType() ||
          getBufferType(store) != getBufferType(stores[0])) {
        store.emitOpError("must be like the first store, and beside it, to "
                          "share its buffers");
        return signalPassFailure();
      }
    }
    stageStores(kernel, stores, buffers);
  }
};

} // namespace
