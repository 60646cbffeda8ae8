//===- Products.cpp - Products on the tensor cores ------------------------===//

#include "Emitter.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

/// A thread's registers of the tall operand, for each 32 bytes of K.
static constexpr size_t perProduct = 4;

//===----------------------------------------------------------------------===//
// By a warpgroup
//===----------------------------------------------------------------------===//

/// Descriptors count addresses in units of 16 bytes.
static constexpr int64_t descriptorUnit = 16;

/// Where `row` of `tile` lies, in a descriptor's terms. The slot comes in last,
/// so that one instruction separates it from the first `wgmma`.
static Integer locateRow(Emitter &emit, TypedValue<SharedType> tile,
                         Integer row) {
  constexpr int64_t addressMask = 0x3FFFF;
  auto view = tile.getDefiningOp<ViewOp>();
  Integer base = emit.getLowered(getAllocation(tile));
  Integer start = ((base + row * tile.getType().getSwizzle()) & addressMask) /
                  descriptorUnit;
  if (!view)
    return start;
  return start + emit.getLowered(view.getIndex()) *
                     (tile.getType().getTileStride() / descriptorUnit);
}

/// Describes to `wgmma` the K-major rows from `start`, at column `k`. The high
/// word has the distance between groups of 8 rows, and the swizzle.
static Value describe(SharedType tile, Integer start, int64_t k) {
  int64_t swizzle = tile.getSwizzle();
  int64_t slab = tile.getSlabColumns();
  int64_t offset =
      k / slab * tile.getRows() * swizzle + k % slab * tile.getElementBytes();
  uint64_t mode = 1 + llvm::Log2_64(hardware::slabBytes / swizzle);
  return (start + offset / descriptorUnit).widen() |
         (static_cast<uint64_t>(8 * swizzle / descriptorUnit) << 32 |
          mode << 62);
}

static Value lowerIssue(Emitter &emit, MmaIssueOp op, MmaIssueOp::Adaptor in) {
  SharedType rhs = op.getRhs().getType();
  auto tile = dyn_cast<TypedValue<SharedType>>(op.getLhs());
  int64_t depth = hardware::mmaBytes / rhs.getElementBytes();
  SmallVector<Value> lefts;
  if (tile) {
    Integer start = locateRow(emit, tile, emit(in.getRow()));
    for (int64_t k = op.getBegin(); k < op.getEnd(); k += depth)
      lefts.push_back(describe(tile.getType(), start, k));
  } else {
    // The registers must be written before the fence.
    SmallVector<Value> registers =
        emit.unpack(qthread::PinOp::create(emit, in.getLhs()));
    for (size_t first = 0; first < registers.size(); first += perProduct)
      lefts.push_back(emit.pack(ArrayRef(registers).slice(first, perProduct)));
  }

  Integer start = locateRow(emit, op.getRhs(), emit(0));
  Value sum = in.getAccumulator();
  qthread::WgmmaFenceOp::create(emit);
  for (auto [index, left] : llvm::enumerate(lefts))
    sum = qthread::WgmmaOp::create(
        emit, getRegisterType(op.getType()), left,
        describe(rhs, start,
                 op.getBegin() + static_cast<int64_t>(index) * depth),
        sum, op.getOverwrite() && index == 0,
        getTypeOfElements(op.getLhs().getType()), rhs.getElementType());
  qthread::WgmmaCommitOp::create(emit);
  return sum;
}

static ValueRange lowerWait(Emitter &emit, MmaWaitOp op,
                            MmaWaitOp::Adaptor in) {
  ValueRange sums = in.getAccumulators();
  return qthread::WgmmaWaitOp::create(emit, sums.getTypes(), op.getPending(),
                                      sums)
      .getResults();
}

//===----------------------------------------------------------------------===//
// By each warp
//===----------------------------------------------------------------------===//

/// Loads `count` matrices, whose lines the lanes name.
static SmallVector<Value> loadMatrices(Emitter &emit,
                                       TypedValue<SharedType> tile, Integer row,
                                       Integer column, int64_t below, int64_t k,
                                       int64_t count) {
  SharedType type = tile.getType();
  int64_t slab = type.getSlabColumns();
  Integer address =
      emit.getSharedAddress(type, emit.getLowered(tile), row, column + k % slab,
                            k / slab * type.getRows() + below);
  return emit.unpack(qthread::LoadMatrixOp::create(
      emit, VectorType::get(count, emit.getI32Type()), address));
}

// Sums are visited column by column, so that each piece of the wide operand is
// soon dead, and a sum's next product is far away.
static SmallVector<Value> lowerSynchronous(Emitter &emit, MmaSyncOp op,
                                           MmaSyncOp::Adaptor in) {
  constexpr int64_t perSum = 4;
  auto fragment = cast<FragmentType>(op.getType(0));
  Type rhsType = op.getRhs().getType().getElementType();
  int64_t depth = hardware::mmaBytes / op.getRhs().getType().getElementBytes();
  auto sumType = VectorType::get(perSum, fragment.getElementType());
  int64_t groups = fragment.getColumns() / hardware::mmaColumnStep;

  Value zero = arith::ConstantOp::create(emit, emit.getZeroAttr(sumType));
  SmallVector<SmallVector<Value>> sums(op.getNumResults(),
                                       SmallVector<Value>(groups, zero));
  for (auto [accumulator, own] : llvm::zip(in.getAccumulators(), sums)) {
    SmallVector<Value> values = emit.unpack(accumulator);
    for (auto [group, sum] : llvm::enumerate(own))
      sum = emit.pack(ArrayRef(values).slice(group * perSum, perSum));
  }

  Integer lane = emit.getLane();
  auto getLeft = [&](size_t index, int64_t k) {
    auto tile = dyn_cast<TypedValue<SharedType>>(op.getLhs()[index]);
    if (!tile)
      return emit.pack(
          ArrayRef<Value>(emit.unpack(in.getLhs()[index]))
              .slice((k - op.getBegin()) / depth * perProduct, perProduct));
    Integer row = emit.getWarpRow() + in.getRows()[index];
    row = row + lane % 16;
    return emit.pack(loadMatrices(emit, tile, row, lane / 16 * (depth / 2), 0,
                                  k, perProduct));
  };
  Integer line = lane % 8;
  Integer lineOfPair = line + lane / 16 * 8;
  Integer half = lane / 8 % 2 * (depth / 2);
  for (int64_t k = op.getBegin(); k < op.getEnd(); k += depth) {
    // Unless a warp barrier keeps them back, ptxas lifts loads until it spills,
    // and moves the sums about to make room.
    if (constexpr int64_t many = 64; std::ssize(sums) * groups * perSum >= many)
      qthread::SyncOp::create(emit, qthread::Scope::Warp);
    SmallVector<Value> lefts;
    for (size_t index = 0; index < sums.size(); ++index)
      lefts.push_back(getLeft(index, k));
    SmallVector<Value> rights;
    for (int64_t group = 0; group < groups; ++group) {
      bool isPair = group + 1 < groups;
      if (group % 2 == 0)
        rights =
            loadMatrices(emit, op.getRhs(), isPair ? lineOfPair : line, half,
                         group * hardware::mmaColumnStep, k, isPair ? 4 : 2);
      Value right = emit.pack(ArrayRef(rights).slice(group % 2 * 2, 2));
      for (auto [left, own] : llvm::zip_equal(lefts, sums))
        own[group] = qthread::MmaOp::create(
            emit, left, right, own[group],
            getTypeOfElements(op.getLhs().front().getType()), rhsType);
    }
  }

  return llvm::map_to_vector(sums, [&](ArrayRef<Value> own) {
    SmallVector<Value> values;
    for (Value sum : own)
      values.append(emit.unpack(sum));
    return emit.pack(values);
  });
}

void qgemm::addProductLowerings(TileLowerings &lowerings) {
  lowerings.add(lowerIssue, lowerWait, lowerSynchronous);
}
