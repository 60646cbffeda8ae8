//===- FragmentEpilogue.cpp - A GEMM's epilogue on one tile ---------------===//

#include "FragmentEpilogue.h"

#include "Reduce.h"
#include "RowEpilogue.h"
#include "qgemm/Schedule/Legality.h"
#include "qgemm/Schedule/TileGeometry.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

FragmentEpilogue::FragmentEpilogue(KernelBuilder &builder, const GemmSpec &gemm,
                                   const Schedule &schedule,
                                   const Storage &storage, Tile tile)
    : Epilogue(builder, builder.getType<FragmentType>(
                            hardware::mmaRows, schedule.getWidth(), false)),
      gemm(gemm), schedule(schedule), storage(storage), tile(tile) {
  reduceOnSide(builder, storage.reduced, tile.firstM, schedule.countWarps());
  // Threads that load for themselves need more for addresses.
  int margin = schedule.getArchitecture().hasTma ? 24 : 64;
  int64_t spare = countSpareRegisters(gemm, schedule) - margin;
  if (!group.pastExchange.empty())
    for (Operand operand : group.inputs)
      if (group.isTaken(group.values.at(operand), /*inFragments=*/false))
        loadRunEarly(operand, spare);
  spare = std::min<int64_t>(spare, 32);
  for (Operand operand : group.inputs)
    if (group.isTaken(group.values.at(operand), /*inFragments=*/true))
      loadEarly(operand, spare);
}

FragmentEpilogue::Storage FragmentEpilogue::allocate(KernelBuilder &builder,
                                                     const Schedule &schedule) {
  auto allocateTile = [&](ArrayRef<int64_t> shape, Value tensor, int swizzle) {
    Type element = cast<ShapedType>(tensor.getType()).getElementType();
    return AllocOp::create(builder,
                           builder.getType<SharedType>(shape, element, swizzle),
                           /*offset=*/nullptr);
  };
  Storage storage;
  if (Value tensor = builder.group.exchanged)
    storage.exchange = allocateTile(
        {schedule.tileM, schedule.tileN}, tensor,
        std::min(hardware::slabBytes,
                 schedule.tileN * getByteWidth(getElementType(tensor))));
  for (qgemm::ReduceOp reduce : builder.group.sideReductions)
    storage.reduced[reduce] = allocateTile({1, schedule.tileM}, reduce, 0);
  return storage;
}

std::pair<Integer, Integer> FragmentEpilogue::locate(int place) {
  std::pair corner{tile.ownM, tile.firstN};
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

void FragmentEpilogue::loadRunEarly(Operand operand, int64_t &spareRegisters) {
  const Buffer &input = builder.signature[operand];
  if (input.rows.followsM() || input.columns.count == 1 ||
      runLength > spareRegisters)
    return;
  // It needs room to be widened, but can wait as it was loaded.
  spareRegisters -= runLength * getByteWidth(input.type) / 4;
  Integer thread = builder.read(qthread::Register::ThreadId);
  Integer column = thread * runLength % schedule.tileN + tile.firstN;
  earlyRuns.emplace_back(
      group.values.at(operand),
      RunLoadOp::create(builder, builder.getMatrix(operand),
                        Integer(builder, 0), column, 0, input.columns.count,
                        /*stream=*/nullptr, /*exists=*/nullptr));
}

Value FragmentEpilogue::produce(Value tensor, Slot slot) {
  if (Value reduced = storage.reduced.lookup(tensor))
    return SpreadOp::create(
        builder,
        builder.getType<FragmentType>(schedule.swap ? 1 : hardware::mmaRows,
                                      schedule.swap ? schedule.tileM : 1,
                                      false),
        reduced, /*segment=*/0, /*skip=*/nullptr,
        schedule.swap ? nullptr : tile.fragmentRows[slot.place], /*step=*/1,
        /*finite=*/false, /*until=*/nullptr);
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

void FragmentEpilogue::finishAsRows(ArrayRef<Value> fragments) {
  Value exchange = storage.exchange;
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
    for (auto [tensor, values] : earlyRuns)
      rows.define(tensor, {0}, values);
    for (qgemm::ReduceOp reduce : group.sideReductions)
      rows.define(reduce, {0},
                  GetOp::create(builder, storage.reduced.at(reduce),
                                row.min(schedule.tileM - 1)));
    row = row + tile.firstM;
    RowVector run{nullptr, row, tile.firstN / parts + column, row < end};
    rows.addRun(run, row.min(builder.getLiveRows() - 1).max(0));
    rows.finish();
  }
}

void FragmentEpilogue::finish(function_ref<Value(Slot)> finishSum,
                              Value order) {
  getSum = finishSum;
  for (auto [operand, tensor] : group.values) {
    if (!isOutput(operand) || !group.isStoredFromFragments(tensor))
      continue;
    for (auto [place, fragment] : llvm::enumerate(getFragments(tensor))) {
      auto [row, column] = locate(static_cast<int>(place));
      StoreOp::create(builder, fragment, builder.getMatrix(operand), row,
                      column, schedule.swap, order);
    }
  }
  if (group.exchanged)
    finishAsRows(getFragments(group.exchanged));
}
