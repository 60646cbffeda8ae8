//===- RoutedRows.cpp - Runs that are loaded by a row index ---------------===//

#include "RoutedRows.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace qgemm;

static Value loadRun(KernelBuilder &builder, Integer row, Integer column,
                     Value stream = nullptr, Value exists = nullptr) {
  return qtile::RunLoadOp::create(builder, builder.getMatrix(Operand::A), row,
                                  column, 0, builder.group.rows.columns, stream,
                                  exists);
}

static Value getWeight(KernelBuilder &builder, Integer token, Integer choice) {
  return builder.signature.find(Operand::RouterWeights)
             ? builder.fetch(Operand::RouterWeights, token, choice)
             : builder.getReal(1);
}

Integer qgemm::findPlace(KernelBuilder &builder, Integer slot) {
  int topK = builder.group.dispatch.getTopK();
  Integer token = slot / topK;
  return {builder, builder.fetch(Operand::Ids, token, slot % topK)};
}

Value qgemm::emitDispatch(KernelBuilder &builder, Integer slot,
                          Integer column) {
  int topK = builder.group.dispatch.getTopK();
  Integer token = slot / topK;
  Value run = loadRun(builder, token, column);
  if (!builder.group.dispatch.getWeights())
    return run;
  return qtile::MultiplyOp::create(builder, run,
                                   getWeight(builder, token, slot % topK));
}

/// `terms` are runs, each followed by its weight.
static Value addTerms(KernelBuilder &builder, ValueRange terms) {
  auto map = qtile::MapOp::create(builder, terms.front().getType(), terms);
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&map.getRegion());
  Value sum;
  for (size_t index = 0; index < terms.size(); index += 2) {
    Value value = body->addArgument(builder.getF32Type(), builder.getLoc());
    Value weight = body->addArgument(builder.getF32Type(), builder.getLoc());
    sum = sum ? Value(math::FmaOp::create(builder, value, weight, sum))
              : arith::MulFOp::create(builder, value, weight);
  }
  YieldOp::create(builder, sum);
  return map;
}

Value qgemm::emitCombine(KernelBuilder &builder, Integer row, Integer column,
                         Value stream) {
  int topK = builder.group.combine.getTopK();
  // The slots that each row of the result adds up.
  int count = builder.group.combine.getUnsummed() ? 1 : topK;
  Integer token = row / (topK / count);
  Integer first = row % (topK / count);
  Integer inputRows = builder.getM() * count;
  // Every index is on its way before the first row is asked for.
  SmallVector<Integer> places;
  for (int index = 0; index < count; ++index)
    places.emplace_back(builder,
                        builder.fetch(Operand::Ids, token, first + index));
  Value zero = builder.getReal(0);
  Value notANumber = builder.getReal(NAN);
  SmallVector<Value> terms;
  for (auto [index, place] : llvm::enumerate(places)) {
    Value weight = getWeight(builder, token, first + index);
    Integer exists = place < inputRows;
    terms.push_back(loadRun(builder, place, column, stream, exists));
    Value otherwise = arith::SelectOp::create(
        builder, place.equals(RouteOp::skipped), zero, notANumber);
    terms.push_back(
        arith::SelectOp::create(builder, exists, weight, otherwise));
  }
  return addTerms(builder, terms);
}
