//===- StageStores.cpp - Write the output through TMA ---------------------===//

#include "qgemm/Transforms/Passes.h"

#include "qgemm/Schedule/TileGeometry.h"
#include "qgemm/Transforms/Integer.h"
#include "qgemm/Transforms/Kernel.h"

#include <numeric>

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

/// Each warpgroup writes all its fragments, and then starts a few large copies.
/// Many small ones would fill TMA's queue, and make it wait.
static void stageByWarpgroup(func::FuncOp kernel, ArrayRef<StoreOp> stores) {
  StoreOp last = stores.back();
  std::array<int64_t, 2> shape{FragmentType::height,
                               last.getValue().getType().getColumns()};
  if (last.getTransposed())
    std::swap(shape[0], shape[1]);
  GlobalType matrix = last.getDestination().getType();
  auto type = SharedType::get(
      kernel.getContext(), shape, matrix.getElementType(),
      std::gcd(static_cast<int>(shape[1]) * matrix.getElementBytes(),
               hardware::slabBytes));
  int64_t warpgroups =
      LaunchShape::get(kernel).threads / hardware::warpgroupThreads;
  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(last.getLoc(), &kernel.front());
  Value array =
      AllocOp::create(builder, type.getArray(warpgroups * std::ssize(stores)),
                      /*offset=*/nullptr);

  Integer firstTile = Integer(builder, WarpOp::create(builder)) /
                      hardware::warpgroupWarps * stores.size();
  SmallVector<Value> tiles;
  while (tiles.size() < stores.size())
    tiles.push_back(ViewOp::create(builder, array, firstTile + tiles.size()));

  builder.setInsertionPoint(last);
  Integer zero(builder, 0);
  qthread::TmaWaitOp::create(builder, 0U);
  qthread::SyncOp::create(builder, qthread::Scope::Warpgroup);
  for (auto [store, tile] :
       llvm::zip_equal(SmallVector<StoreOp>(stores), tiles))
    DepositOp::create(builder, store.getValue(), tile, zero,
                      store.getTransposed());
  qthread::FenceOp::create(builder, qthread::FenceKind::AsyncProxy);
  qthread::SyncOp::create(builder, qthread::Scope::Warpgroup);
  for (auto [store, tile] :
       llvm::zip_equal(SmallVector<StoreOp>(stores), tiles))
    WriteBackOp::create(builder, tile, zero, WriteBackOp::countParts(type),
                        store.getDestination(), store.getRow(),
                        store.getColumn());
  qthread::TmaCommitOp::create(builder);
  for (StoreOp store : stores)
    store.erase();
}

static void stageByWarp(func::FuncOp kernel, ArrayRef<StoreOp> stores,
                        int64_t buffers) {
  StoreOp first = stores.front();
  int64_t width = first.getValue().getType().getColumns();
  int64_t pieceWidth = getStoreWidth(static_cast<int>(width));
  int64_t pieces = std::ssize(stores) * width / pieceWidth;
  buffers = std::min(buffers, pieces);
  int64_t warps = LaunchShape::get(kernel).threads / hardware::warpThreads;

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
    auto width = static_cast<int>(stores[0].getValue().getType().getColumns());
    if (storesByWarpgroup(getSchedule(kernel), width,
                          static_cast<int>(stores.size())))
      stageByWarpgroup(kernel, stores);
    else
      stageByWarp(kernel, stores, buffers);

    if (!getArchitecture(kernel).hasTma)
      return;
    // Shared memory must outlive the copies that read it.
    auto builder = ImplicitLocOpBuilder::atBlockTerminator(kernel.getLoc(),
                                                           &kernel.front());
    qthread::TmaWaitOp::create(builder, 0U);
  }
};

} // namespace
