//===- QThread.cpp - The qthread dialect ----------------------------------===//

#include "QThread/QThread.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qgemm::qthread;

/// The type of an operand that is a descriptor unless it says otherwise.
static ParseResult parseRegisterType(OpAsmParser &parser, Type &type) {
  type = parser.getBuilder().getI64Type();
  return succeeded(parser.parseOptionalColon()) ? parser.parseType(type)
                                                : ParseResult::success();
}

static void printRegisterType(OpAsmPrinter &printer, Operation * /*op*/,
                              Type type) {
  if (isa<VectorType>(type))
    printer << " : " << type;
}

#include "QThread/Dialect.cpp.inc"
#include "QThread/Enums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "QThread/Attrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "QThread/Types.cpp.inc"

#define GET_OP_CLASSES
#include "QThread/Ops.cpp.inc"

void QThreadDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "QThread/Attrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "QThread/Types.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "QThread/Ops.cpp.inc"
      >();
}

int64_t qgemm::qthread::getByteSize(Type type) {
  Type element = getElementTypeOrSelf(type);
  auto vector = dyn_cast<VectorType>(type);
  if (!element.isIntOrFloat() || (!vector && element != type))
    return 0;
  return (vector ? vector.getNumElements() : 1) *
         (element.getIntOrFloatBitWidth() / 8);
}

LogicalResult TensorMapType::verify(function_ref<InFlightDiagnostic()> error,
                                    int rows, int columns, int swizzle) {
  if (std::min(rows, columns) < 1 || std::max(rows, columns) > 256)
    return error() << "box is " << rows << " x " << columns
                   << ", but TMA needs each side to be 1 to 256";
  if (!llvm::is_contained({0, 32, 64, 128}, swizzle))
    return error() << "swizzle is " << swizzle
                   << " bytes, but TMA has 0, 32, 64 and 128";
  return success();
}

LogicalResult LaunchAttr::verify(function_ref<InFlightDiagnostic()> error,
                                 int threads, int sharedBytes, int clusterSize,
                                 int occupancy, int workRows, int workColumns,
                                 bool /*persistent*/, int splits,
                                 int scratchBytes, bool /*overlaps*/,
                                 bool /*halves*/, int band) {
  if (threads < 32 || threads > 1024 || threads % 32 != 0)
    return error() << "threads is " << threads
                   << ", but must be 32 to 1024 in steps of 32";
  if (sharedBytes < 0 || scratchBytes < 0 ||
      std::min({clusterSize, occupancy, workRows, workColumns, splits, band}) <
          1)
    return error() << "a launch needs positive sizes";
  return success();
}

LogicalResult
QThreadDialect::verifyOperationAttribute(Operation *op,
                                         NamedAttribute attribute) {
  if (attribute.getName() == LaunchAttrHelper::getNameStr() &&
      isa<LaunchAttr>(attribute.getValue()))
    return success();
  return op->emitOpError() << "has an unknown or misplaced attribute "
                           << attribute.getName();
}

LogicalResult SetRegistersOp::verify() {
  if (getCount() < 24 || getCount() > 256 || getCount() % 8 != 0)
    return emitOpError() << "asks for " << getCount()
                         << " registers, but needs 24 to 256 in steps of 8";
  return success();
}

static LogicalResult verifyAccess(Operation *op, Type type) {
  if (!llvm::is_contained({1, 2, 4, 8, 16}, getByteSize(type)))
    return op->emitOpError()
           << "moves " << type << ", but needs 1, 2, 4, 8 or 16 bytes";
  return success();
}

LogicalResult LoadOp::verify() { return verifyAccess(*this, getType()); }

LogicalResult StoreOp::verify() {
  return verifyAccess(*this, getValue().getType());
}

template <typename Op>
static LogicalResult verifyTypes(Op op) {
  Type lhs = op.getLhsType();
  Type rhs = op.getRhsType();
  auto isFp8 = llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type>;
  bool isInteger = lhs.isSignlessInteger(8);
  if (isFp8(lhs) ? !isFp8(rhs)
                 : lhs != rhs || !(isInteger || lhs.isF16() || lhs.isBF16()))
    return op.emitOpError() << "multiplies " << lhs << " by " << rhs
                            << ", but needs two of FP8, i8, f16 or bf16";
  if (isInteger != op.getType().getElementType().isInteger())
    return op.emitOpError()
           << "cannot sum " << lhs << " to " << op.getType().getElementType();
  return success();
}

LogicalResult MmaOp::verify() { return verifyTypes(*this); }

LogicalResult WgmmaOp::verify() {
  int64_t width = 2 * getType().getNumElements();
  if (width % 8 != 0 || width > 256)
    return emitOpError() << "is " << width
                         << " wide, but needs 8 to 256 in steps of 8";
  if (failed(verifyTypes(*this)))
    return failure();
  if (getLhsType().isInteger() && width > 32 && width % 16 != 0)
    return emitOpError() << "is " << width
                         << " wide, but integers need steps of 16 above 32";
  if (getAccumulator() && getAccumulator().getType() != getType())
    return emitOpError() << "accumulates into " << getAccumulator().getType()
                         << ", but returns " << getType();
  if (getOverwrite() && !getAccumulator())
    return emitOpError("has no accumulator to overwrite");
  return success();
}
