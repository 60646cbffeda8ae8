//===- ReadRouting.cpp - The operands of the routing ops ------------------===//

#include "ReadRouting.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qgemm;

static Buffer describe(Operand operand, Value tensor, Extent rows,
                       Extent columns) {
  ElementType type = getElementType(tensor);
  Buffer buffer{operand, type, rows, columns, 0, getByteWidth(type)};
  if (operand == Operand::A)
    buffer.alignToRows();
  return buffer;
}

SmallVector<std::pair<Buffer, Value>> qgemm::readRouting(Operation *op) {
  using enum Operand;
  SmallVector<std::pair<Buffer, Value>> inputs;
  auto add = [&](Operand operand, Value tensor, Extent rows) {
    if (tensor)
      inputs.emplace_back(describe(operand, tensor, rows, {getColumns(tensor)}),
                          tensor);
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](RouteOp route) {
        add(Ids, route.getIds(), Extent::perRow());
        add(ExpertMap, route.getExpertMap(), {});
      })
      .Case([&](DispatchOp dispatch) {
        Extent tokens{1, {dispatch.getTopK()}};
        add(A, dispatch.getInput(), tokens);
        add(RouterWeights, dispatch.getWeights(), tokens);
        add(Ids, dispatch.getPlaces(), tokens);
      })
      .Case([&](CombineOp combine) {
        int topK = combine.getTopK();
        int summed = combine.getUnsummed() ? 1 : topK;
        Extent tokens{1, {topK / summed}};
        add(A, combine.getInput(), {summed, {1}});
        add(RouterWeights, combine.getWeights(), tokens);
        add(Ids, combine.getPlaces(), tokens);
      });
  return inputs;
}

Buffer qgemm::describeRouted(RouteOp route, Value result) {
  Extent rows = result == route.getCounts() ? Extent() : Extent::perRow();
  return describe(Operand::Out, result, rows, {getColumns(result)});
}
