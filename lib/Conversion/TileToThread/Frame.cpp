//===- Frame.cpp - A kernel's parameters and thread indices ---------------===//

#include "Frame.h"

#include "QTile/QTile.h"
#include "qgemm/Schedule/Hardware.h"
#include "qgemm/Transforms/Integer.h"
#include "qgemm/Transforms/Kernel.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qthread;

Frame::Frame(func::FuncOp kernel)
    : architecture(getArchitecture(kernel)), kernel(kernel),
      matrices(kernel.getNumArguments() - 1) {
  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &kernel.front());
  Integer index(builder, ReadOp::create(builder, Register::ThreadId));
  thread = index;
  lane = index % hardware::warpThreads;
  warp = UniformOp::create(builder, index / hardware::warpThreads);
  sharedBase = SharedBaseOp::create(builder);
}

int Frame::countThreads() const { return LaunchShape::get(kernel).threads; }

Value Frame::getParameter(ParameterKind kind, Value matrix, Type type) {
  if (Operation *view = qtile::getMatrixView(matrix))
    matrix = view->getOperand(0);
  auto wanted =
      ParameterAttr::get(kernel.getContext(), kind,
                         cast<BlockArgument>(matrix).getArgNumber() - 1);
  for (auto [attribute, argument] :
       llvm::zip_equal(added, kernel.getArguments().take_back(added.size())))
    if (attribute == wanted && argument.getType() == type)
      return argument;
  added.push_back(wanted);
  return kernel.front().addArgument(type, matrix.getLoc());
}

Value Frame::getAddress(Value matrix) {
  return getParameter(ParameterKind::Address, matrix,
                      Builder(kernel).getI64Type());
}

Value Frame::getRowStride(Value matrix) {
  return getParameter(ParameterKind::RowStride, matrix,
                      Builder(kernel).getI64Type());
}

Value Frame::getPlaneStride(Value stack) {
  return getParameter(ParameterKind::PlaneStride, stack,
                      Builder(kernel).getI64Type());
}

Value Frame::getTensorMap(Value matrix, int64_t rows, int64_t columns,
                          int swizzle, bool isTail) {
  ParameterKind kind =
      isTail ? ParameterKind::TailMap : ParameterKind::TensorMap;
  return getParameter(
      matrix.getDefiningOp<qtile::ClipOp>() ? ParameterKind::ClippedMap : kind,
      matrix,
      TensorMapType::get(kernel.getContext(), static_cast<int>(rows),
                         static_cast<int>(columns), swizzle));
}

Value Frame::getScratch() {
  return getParameter(ParameterKind::Scratch, kernel.getArgument(1),
                      Builder(kernel).getI64Type());
}

Value Frame::getSetting(ParameterKind kind) {
  return getParameter(kind, kernel.getArgument(1),
                      Builder(kernel).getI32Type());
}

void Frame::replaceMatrices() {
  Block &entry = kernel.front();
  ImplicitLocOpBuilder builder(kernel.getLoc(), kernel.getContext());
  entry.eraseArguments(1, matrices);
  kernel.setFunctionType(builder.getFunctionType(entry.getArgumentTypes(), {}));
  kernel.removeArgAttrsAttr();

  constexpr StringLiteral name =
      QThreadDialect::ParameterAttrHelper::getNameStr();
  kernel.setArgAttr(0, name,
                    builder.getAttr<ParameterAttr>(ParameterKind::Rows, 0U));
  for (auto [index, attribute] : llvm::enumerate(added))
    kernel.setArgAttr(1 + index, name, attribute);

  SmallVector<Value> maps(
      llvm::make_filter_range(entry.getArguments(), [](Value argument) {
        return isa<TensorMapType>(argument.getType());
      }));
  if (maps.empty())
    return;
  // The first warp is about to initialise barriers, so the second does this.
  builder.setInsertionPointAfterValue(sharedBase);
  emitIf(builder, Integer(builder, thread).equals(hardware::warpThreads), [&] {
    for (Value map : maps)
      TmaPrefetchMapOp::create(builder, map);
  });
}
