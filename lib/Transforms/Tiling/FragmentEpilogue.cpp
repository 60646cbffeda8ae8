//===- FragmentEpilogue.cpp - A GEMM's epilogue on one tile ---------------===//

#include "FragmentEpilogue.h"

#include "RowEpilogue.h"
#include "qgemm/Schedule/Legality.h"
#include "qgemm/Schedule/TileGeometry.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

FragmentEpilogue::FragmentEpilogue(KernelBuilder &builder, const GemmSpec &gemm,
                                   const Schedule &schedule, Tile tile)
    : Epilogue(builder, builder.getType<FragmentType>(
                            hardware::mmaRows, schedule.getWidth(), false)),
      gemm(gemm), schedule(schedule), tile(tile) {
  // Threads that load for themselves need more for addresses.
  int margin = schedule.getArchitecture().hasTma ? 24 : 64;
  int64_t spare = std::min(32, countSpareRegisters(gemm, schedule) - margin);
  for (Operand operand : group.inputs)
    if (llvm::any_of(group.values.at(operand).getUsers(), [&](Operation *user) {
          return !isa<MatmulOp, DequantizeOp>(user) &&
                 group.isInFragments(user->getResult(0));
        }))
      loadEarly(operand, spare);
}

Value FragmentEpilogue::allocateExchange(KernelBuilder &builder,
                                         const Schedule &schedule) {
  Value tensor = builder.group.exchanged;
  if (!tensor)
    return nullptr;
  ElementType element = getElementType(tensor);
  return AllocOp::create(builder,
                         builder.getType<SharedType>(
                             ArrayRef<int64_t>{schedule.tileM, schedule.tileN},
                             getType(builder.getContext(), element),
                             std::min(hardware::slabBytes,
                                      schedule.tileN * getByteWidth(element))),
                         /*offset=*/nullptr);
}

std::pair<Integer, Integer> FragmentEpilogue::locate(int place) {
  std::pair corner{tile.firstM, tile.firstN};
  Integer &tall = schedule.swap ? corner.second : corner.first;
  tall = tall + tile.fragmentRows[place];
  return corner;
}

FragmentType FragmentEpilogue::getInputType(const Buffer &input) {
  bool isTall = input.rows.followsM();
  bool isWide = input.columns.count > 1;
  if (schedule.swap)
    std::swap(isTall, isWide);
  return builder.getType<FragmentType>(isTall || !isWide ? hardware::mmaRows
                                                         : 1,
                                       isWide ? schedule.getWidth() : 1, false);
}

void FragmentEpilogue::loadEarly(Operand operand, int64_t &spareRegisters) {
  const Buffer &input = builder.signature[operand];
  int parts =
      group.pairing == Pairing::Halves && group.isWide(input.columns.count) ? 2
                                                                            : 1;
  FragmentType type = getInputType(input);
  int64_t registers = (type.getRows() > 1 ? 2 : 1) *
                      std::max<int64_t>(type.getColumns() / 4, 1) * parts *
                      schedule.countFragments();
  // A prefetch would not help: L2 loses it, and A and B, before the tile ends.
  if (registers > spareRegisters)
    return;
  spareRegisters -= registers;
  for (int place = 0; place < schedule.countFragments(); ++place)
    for (int part = 0; part < parts; ++part)
      get(group.values.at(operand), {place, part});
}

Value FragmentEpilogue::produce(Value tensor, Slot slot) {
  std::optional<Operand> operand = group.findInput(tensor);
  if (!operand)
    return getSum(slot);
  const Buffer &input = builder.signature[*operand];
  int64_t width = input.columns.count;
  int64_t first = 0;
  if (group.pairing == Pairing::Halves && group.isWide(width)) {
    width /= 2;
    first = slot.part * width;
  }
  auto [row, column] = locate(slot.place);
  return LoadOp::create(
      builder, getInputType(input), builder.getMatrix(*operand), row, column,
      first, width, schedule.swap,
      width % schedule.getWorkColumns() == 0 && getNShift(gemm) == 0);
}

SmallVector<Value> FragmentEpilogue::getFragments(Value tensor) {
  SmallVector<Value> fragments;
  for (auto [place, row] : llvm::enumerate(tile.fragmentRows)) {
    Value fragment = getUnrounded(tensor, {static_cast<int>(place)});
    if (gemm.moeLayout == MoeLayout::Contiguous)
      fragment = builder.poisonStrayRows(
          fragment, schedule.swap ? tile.firstM : tile.firstM + row,
          schedule.swap);
    fragments.push_back(fragment);
  }
  return fragments;
}

void FragmentEpilogue::finishAsRows(ArrayRef<Value> fragments, Value exchange) {
  qthread::SyncFirstOp::create(builder, schedule.countWarps());
  for (auto [fragment, row] : llvm::zip_equal(fragments, tile.fragmentRows))
    DepositOp::create(builder, fragment, exchange, row, schedule.swap);
  qthread::SyncFirstOp::create(builder, schedule.countWarps());

  int parts = group.pairing == Pairing::Interleaved ? 2 : 1;
  int width = schedule.tileN / parts;
  int lanes = width / RunType::length;
  Integer thread = builder.read(qthread::Register::ThreadId);
  Integer column = thread % lanes * RunType::length;
  Integer end = (tile.firstM + schedule.tileM).min(builder.getLiveRows());
  for (int top = 0; top < schedule.tileM;
       top += schedule.countWarps() * hardware::warpThreads / lanes) {
    RowEpilogue rows(builder, {}, lanes, group.rows.columns % width != 0);
    Integer row = thread / lanes + top;
    for (int part = 0; part < parts; ++part)
      rows.define(group.exchanged, {0, part},
                  RunReadOp::create(builder, exchange,
                                    row.min(schedule.tileM - 1),
                                    column * parts + part * RunType::length));
    row = row + tile.firstM;
    RowVector run{nullptr, row, tile.firstN / parts + column, row < end};
    rows.addRun(run, row.min(builder.getLiveRows() - 1).max(0));
    rows.finish();
  }
}

void FragmentEpilogue::finish(function_ref<Value(Slot)> finishSum, Value order,
                              Value exchange) {
  getSum = finishSum;
  for (auto [operand, tensor] : group.values) {
    if (!isOutput(operand) || !group.isInFragments(tensor))
      continue;
    for (auto [place, fragment] : llvm::enumerate(getFragments(tensor))) {
      auto [row, column] = locate(static_cast<int>(place));
      StoreOp::create(builder, fragment, builder.getMatrix(operand), row,
                      column, schedule.swap, order);
    }
  }
  if (group.exchanged)
    finishAsRows(getFragments(group.exchanged), exchange);
}
