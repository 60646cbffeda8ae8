//===- RowEpilogue.cpp - A group's ops on a thread's runs -----------------===//

#include "RowEpilogue.h"

#include "Reduce.h"
#include "RoutedRows.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

Value RowEpilogue::load(Operand operand, int part, Integer row,
                        Integer column) {
  const Buffer &input = builder.signature[operand];
  Value matrix = builder.getMatrix(operand);
  bool hasRows = input.rows.followsM();
  int64_t width = input.columns.count;
  if (width == 1 && group.rows.columns > 1)
    return builder.fetch(operand, hasRows ? Integer::Other(row) : 0, 0);
  int64_t first = 0;
  if (group.isWide(width) && group.pairing == Pairing::Interleaved) {
    column = column * 2 + part * runLength;
  } else if (group.isWide(width)) {
    width /= 2;
    first = part * width;
  }
  return RunLoadOp::create(builder, matrix, hasRows ? row : Integer(builder, 0),
                           column, first, width, hasRows ? stream : nullptr,
                           /*exists=*/nullptr);
}

int RowEpilogue::addRun(RowVector run, Integer source) {
  auto place = static_cast<int>(runs.size());
  // Threads go by slots, so that a token's copies are made while L2 has it, and
  // only the store waits for the index.
  if (DispatchOp op = group.dispatch) {
    run.row = findPlace(builder, source);
    Integer exists = run.row < builder.getM();
    run.isLive = run.isLive & exists;
    define(op, {place}, emitDispatch(builder, source, run.column),
           /*isRounded=*/!op.getWeights() &&
               op.getType() == op.getInput().getType());
    source = exists.select(run.row, 0);
  }
  runs.push_back(run);
  if (group.combine)
    define(group.combine, {place},
           emitCombine(builder, source, run.column, stream),
           /*isRounded=*/false);
  for (Operand operand : group.inputs) {
    Value tensor = group.values.at(operand);
    if (!group.isTaken(tensor, /*inFragments=*/false) ||
        isDefined(tensor, {place}))
      continue;
    int parts = group.isWide(builder.signature[operand].columns.count) ? 2 : 1;
    for (int part = 0; part < parts; ++part)
      define(tensor, {place, part}, load(operand, part, source, run.column));
  }
  for (qgemm::ReduceOp reduce : group.sideReductions) {
    if (isDefined(reduce, {place}))
      continue;
    SideReduction side(builder, reduce, lanes);
    define(reduce, {place},
           side.combine(side.load(source, run.column / runLength)));
  }
  return place;
}

SmallVector<RowVector> RowEpilogue::getClipped(Value tensor, float fill) {
  SmallVector<RowVector> clipped = runs;
  for (auto [place, run] : llvm::enumerate(clipped))
    run.values = get(tensor, {static_cast<int>(place)});
  if (isRagged)
    for (RowVector &run : clipped)
      run.values = RunClipOp::create(builder, run.values, run.column,
                                     group.rows.columns, APFloat(fill));
  return clipped;
}

// With a reduction, all of a thread's runs are of one row.
Value RowEpilogue::produce(Value tensor, Slot slot) {
  if (slot.place != 0)
    return get(tensor, {0});
  auto reduce = tensor.getDefiningOp<qgemm::ReduceOp>();
  auto values =
      llvm::map_to_vector(getClipped(reduce.getInput(), getIdentity(reduce)),
                          [](const RowVector &run) { return run.values; });
  return reduceRuns(builder, reduce, values, sharers);
}

void RowEpilogue::storeReduced(Operand operand, qgemm::ReduceOp reduce) {
  Value matrix = builder.getMatrix(operand);
  if (reduce.isWhole()) {
    Value value = get(reduce, {0});
    const RowVector &first = runs.front();
    return emitIf(builder, first.isLive & first.column.equals(0), [&] {
      PutOp::create(builder, value, matrix, first.row, first.column);
    });
  }
  int64_t length = reduce.getLength();
  for (size_t place = 0; place < runs.size(); ++place) {
    Value value = reduceRuns(builder, reduce,
                             get(reduce.getInput(), {static_cast<int>(place)}),
                             {static_cast<int>(length / runLength), nullptr});
    const RowVector &run = runs[place];
    Integer isFirst = run.isLive & (run.column % length).equals(0);
    emitIf(builder, isFirst & (run.column < group.rows.columns), [&] {
      PutOp::create(builder, value, matrix, run.row, run.column / length);
    });
  }
}

void RowEpilogue::store(Operand operand, Value tensor) {
  if (auto reduce = tensor.getDefiningOp<qgemm::ReduceOp>())
    return storeReduced(operand, reduce);
  Value matrix = builder.getMatrix(operand);
  SmallVector<RowVector> stored = runs;
  const std::optional<Quantization> &how = group.rows.quantization;
  bool isCodes = how && tensor == group.quantize.getCodes();
  if (isCodes) {
    stored = getClipped(group.quantize.getInput(), 0);
    quantize(builder, *how, stored, sharers);
  } else {
    for (auto [place, run] : llvm::enumerate(stored))
      run.values = getUnrounded(tensor, {static_cast<int>(place)});
  }
  for (const RowVector &run : stored) {
    auto write = [&](Value paired = nullptr) {
      RunStoreOp::create(builder, run.values, matrix, run.row, run.column,
                         cast<ShapedType>(tensor.getType()).getElementType(),
                         isCodes && how->tiesAway, paired);
    };
    if (lanes % 2 == 0 && !isCodes)
      write(run.isLive);
    else
      emitIf(builder, run.isLive, write);
  }
}

void RowEpilogue::finish() {
  for (Operation *op : group.ops)
    for (Value result : op->getResults())
      if (std::optional<Operand> operand = group.findOutput(result);
          operand && getRole(*operand) == Operand::Out &&
          !group.isStoredFromFragments(result))
        store(*operand, result);
}
