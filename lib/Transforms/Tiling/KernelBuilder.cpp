//===- KernelBuilder.cpp - A kernel's matrices and its work items ---------===//

#include "KernelBuilder.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static GlobalType getMatrixType(Builder &builder, const Buffer &buffer) {
  ElementType stored = buffer.type;
  // Packed scales are written a byte at a time.
  if (buffer.layout == ScaleLayout::Packed)
    stored = ElementType::E8M0;
  Type element = isInteger(stored)
                     ? builder.getIntegerType(8 * getByteWidth(stored))
                     : getType(builder.getContext(), stored);
  SmallVector<int64_t> shape;
  if (buffer.isStack())
    shape.push_back(buffer.planes);
  for (Extent side : {buffer.rows, buffer.columns})
    shape.push_back(side.followsM() ? ShapedType::kDynamic : side.count);
  return builder.getType<GlobalType>(shape, element, buffer.alignment,
                                     buffer.isConstant);
}

KernelBuilder::KernelBuilder(func::FuncOp function, FusionGroup &group)
    : ImplicitLocOpBuilder(group.ops.back()->getLoc(), function.getContext()),
      group(group), signature(group.getPackedSignature()) {
  std::vector<Operand> operands = signature.getOperands();
  SmallVector<Type> types{getI32Type()};
  for (const Buffer &buffer : signature.buffers)
    types.push_back(getMatrixType(*this, buffer));

  source.takeBody(function.getBody());
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function.setFunctionType(getFunctionType(types, {}));
  setInsertionPointToStart(function.addEntryBlock());
  setInsertionPoint(func::ReturnOp::create(*this));

  m = liveRows = function.getArgument(0);
  firstRow = Integer(*this, 0);
  for (auto [operand, matrix] :
       llvm::zip_equal(operands, function.getArguments().drop_front()))
    matrices[operand] = matrix;
}

Value KernelBuilder::getMatrix(Operand operand) { return matrices.at(operand); }

Value KernelBuilder::getReal(float value) {
  return arith::ConstantOp::create(*this, getF32FloatAttr(value));
}

Value KernelBuilder::fetch(Operand operand, Integer::Other row,
                           Integer::Other column) {
  Value rowIndex = getM().materialize(row);
  Type type =
      isInteger(signature[operand].type) ? Type(getI32Type()) : getF32Type();
  return FetchOp::create(*this, type, getMatrix(operand), rowIndex,
                         getM().materialize(column));
}

Integer KernelBuilder::enterLoop(Integer first, Integer end, Integer step) {
  auto loop = scf::ForOp::create(*this, first, end, step);
  setInsertionPointToStart(loop.getBody());
  return {*this, loop.getInductionVar()};
}

void KernelBuilder::selectExpert(Value expert) {
  for (auto &[operand, matrix] : matrices)
    if (signature[operand].isStack())
      matrix = SelectOp::create(*this, matrix, expert);
}

Value KernelBuilder::poisonStrayRows(Value fragment, Integer row,
                                     bool transposed) {
  return PoisonOp::create(*this, fragment, getMatrix(Operand::Groups), row,
                          rowsExpert.getExpert(), rowsExpert.getMixed(),
                          transposed);
}

CountTilesOp KernelBuilder::countTiles(int height) {
  auto tiles = CountTilesOp::create(*this, getMatrix(Operand::Groups), height);
  if (signature[Operand::Groups].isConstant)
    for (Operation *wait : getBlock()->getOps<qthread::GridWaitOp>())
      tiles->moveBefore(wait);
  return tiles;
}

Integer KernelBuilder::enterExpert(CountTilesOp tiles, Integer item,
                                   int64_t across) {
  bool isRagged = signature.moeLayout == MoeLayout::Ragged;
  auto found = FindTileOp::create(
      *this, tiles.getCounts(), item / across, tiles.getTilesBefore(),
      isRagged ? tiles.getRowsBefore() : nullptr, tiles.getHeight());
  selectExpert(found.getExpert());
  liveRows = found.getRows();
  if (isRagged) {
    firstRow = getM().min(found.getStart());
    liveRows = getM().min(getFirstRow() + found.getRows());
    for (auto &[operand, matrix] : matrices)
      if (getRole(operand) == Operand::Out)
        matrix = ClipOp::create(*this, matrix, liveRows);
  }
  return item - Integer(*this, found.getFirst()) * across;
}

Integer KernelBuilder::enterHalves(Integer first, Integer clusters) {
  Integer rest = getItems() % clusters;
  Integer halved = (clusters < rest * 2).select(Integer(*this, 0), rest);
  Integer trip = enterLoop(first, getItems() + halved, clusters);
  Integer isFirst = trip < getItems();
  otherHalf =
      (trip + halved < getItems()).select(Integer(*this, -1), isFirst.widen());
  return isFirst.select(trip, trip - halved);
}

Integer KernelBuilder::leavesHalf(Integer half) {
  return half.equals(otherHalf);
}

void KernelBuilder::emitItems(int height, int64_t across, int band,
                              function_ref<void(Integer, Integer)> emitItem,
                              bool halves) {
  bool isRagged = signature.moeLayout == MoeLayout::Ragged;
  // Without a GEMM, ragged rows are all alike. A dispatch goes by its slots.
  if (isRagged && !group.gemm && !group.dispatch)
    liveRows = getM().min(countTiles(1).getTotal());
  Integer down = getLiveRows().divideCeil(height);
  CountTilesOp tiles;
  if (signature.moeLayout == MoeLayout::Masked || (isRagged && group.gemm)) {
    tiles = countTiles(height);
    // Counts may ask for more than M rows, and so for more tiles than a launch
    // has.
    down = isRagged ? (down + (signature.experts - 1)).min(tiles.getTotal())
                    : Integer(*this, tiles.getTotal());
  }
  items = down * across;
  Integer first = read(qthread::Register::ClusterId);
  Integer clusters = read(qthread::Register::ClusterCount);
  Integer item = halves ? enterHalves(first, clusters)
                        : enterLoop(first, getItems(), clusters);
  if (tiles) {
    item = enterExpert(tiles, item, across);
    down = (getLiveRows() - firstRow).divideCeil(height);
  }
  // The tiles of rows past M repeat another.
  if (tiles && isRagged) {
    down = down.max(1);
    item = item.min(down * across - 1);
  }

  Integer indexM = item / (band * across) * band;
  Integer indexN = item % (band * across);
  if (band > 1) {
    Integer inBand = (down - indexM).min(band);
    indexM = indexM + indexN % inBand;
    indexN = indexN / inBand;
  }
  if (signature.moeLayout == MoeLayout::Contiguous) {
    rowsExpert =
        FindExpertOp::create(*this, getMatrix(Operand::Groups), indexM * height,
                             height, signature.experts);
    // A loop, which padding skips, because rings are carried only through
    // loops.
    Integer trips = Integer(*this, rowsExpert.getLive()).widen();
    Integer zero(*this, 0);
    enterLoop(zero, trips, Integer(*this, 1));
    selectExpert(rowsExpert.getExpert());
  }
  emitItem(indexM, indexN);
}
