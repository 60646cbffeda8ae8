//===- QTile.cpp - The qtile dialect and its types ------------------------===//

#include "QTile/QTile.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace qgemm::qtile;

static ParseResult parseShape(AsmParser &parser, SmallVector<int64_t> &shape,
                              Type &element) {
  return failure(parser.parseDimensionList(shape) || parser.parseType(element));
}

static void printShape(AsmPrinter &printer, ArrayRef<int64_t> shape,
                       Type element) {
  printer.printDimensionList(shape);
  printer << 'x' << element;
}

static ParseResult parseConstant(AsmParser &parser, bool &constant) {
  constant = succeeded(parser.parseOptionalComma());
  return constant ? parser.parseKeyword("constant") : ParseResult::success();
}

static void printConstant(AsmPrinter &printer, bool constant) {
  if (constant)
    printer << ", constant";
}

static ParseResult parseSides(AsmParser &parser, int64_t &rows,
                              int64_t &columns, bool &isInteger) {
  if (parser.parseInteger(rows) || parser.parseXInDimensionList() ||
      parser.parseInteger(columns))
    return failure();
  isInteger = succeeded(parser.parseOptionalKeyword("xi32"));
  return success();
}

static void printSides(AsmPrinter &printer, int64_t rows, int64_t columns,
                       bool isInteger) {
  printer << rows << 'x' << columns << (isInteger ? "xi32" : "");
}

#include "QTile/Dialect.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "QTile/Types.cpp.inc"

void QTileDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "QTile/Types.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "QTile/Ops.cpp.inc"
      >();
}

using EmitError = function_ref<InFlightDiagnostic()>;

static int getBytes(Type element) {
  return static_cast<int>(element.getIntOrFloatBitWidth() / 8);
}

static LogicalResult verifyElement(EmitError emitError, Type element) {
  if (!element.isIntOrFloat() ||
      !llvm::is_contained({8U, 16U, 32U, 64U}, element.getIntOrFloatBitWidth()))
    return emitError() << "elements are " << element
                       << ", but must be numbers of 1, 2, 4 or 8 bytes";
  return success();
}

LogicalResult GlobalType::verify(EmitError emitError, ArrayRef<int64_t> shape,
                                 Type element, int alignment,
                                 bool /*constant*/) {
  if (shape.size() != 2 && shape.size() != 3)
    return emitError() << "a matrix has 2 sides, or 3 in a stack, not "
                       << shape.size();
  if (failed(verifyElement(emitError, element)))
    return failure();
  if (alignment < getBytes(element) || !llvm::isPowerOf2_32(alignment))
    return emitError() << "alignment is " << alignment
                       << ", but must be a power of two of at least "
                       << getBytes(element);
  return success();
}

GlobalType GlobalType::getMatrix() const {
  return get(getContext(), getShape().take_back(2), getElementType(),
             getAlignment(), getConstant());
}

int GlobalType::getElementBytes() const { return getBytes(getElementType()); }

LogicalResult SharedType::verify(EmitError emitError, ArrayRef<int64_t> shape,
                                 Type element, int swizzle) {
  if (shape.size() < 2 || shape.size() > 3 || *llvm::min_element(shape) < 1)
    return emitError() << "shared memory needs 2 or 3 fixed, positive sides";
  if (failed(verifyElement(emitError, element)))
    return failure();
  if (!llvm::is_contained({0, 32, 64, 128}, swizzle))
    return emitError() << "swizzle is " << swizzle
                       << ", but must be 32, 64 or 128";
  int64_t rowBytes = shape.back() * getBytes(element);
  if (swizzle != 0 &&
      (rowBytes % swizzle != 0 || shape.drop_back().back() % 8 != 0))
    return emitError() << "a swizzled tile is made of whole 8-row by "
                       << swizzle << "-byte patterns";
  return success();
}

SharedType SharedType::getTile() const {
  return get(getContext(), getShape().take_back(2), getElementType(),
             getSwizzle());
}

SharedType SharedType::getArray(int64_t count) const {
  return get(getContext(), {count, getRows(), getColumns()}, getElementType(),
             getSwizzle());
}

int SharedType::getElementBytes() const { return getBytes(getElementType()); }

int64_t SharedType::getSlabColumns() const {
  if (getSwizzle() != 0)
    return getSwizzle() / getElementBytes();
  constexpr int64_t widest = 256;
  if (getColumns() <= widest)
    return getColumns();
  if (!getElementType().isInteger(64) || getColumns() % 128 == 0)
    return std::gcd(getColumns(), widest);
  // Packed codes of an odd width would take dozens of such slabs.
  int64_t step = std::gcd(getColumns(), 16);
  int64_t slab = widest;
  while (getColumns() % slab != 0)
    slab -= step;
  return slab;
}

int64_t SharedType::getTileBytes() const {
  return getRows() * getColumns() * getElementBytes();
}

// TMA needs 128 bytes, and a swizzle pattern repeats every eight rows.
int64_t SharedType::getAlignment() const {
  return std::max(128, 8 * getSwizzle());
}

int64_t SharedType::getTileStride() const {
  return llvm::alignToPowerOf2(getTileBytes(), getAlignment());
}

LogicalResult FragmentType::verify(EmitError emitError, int64_t rows,
                                   int64_t columns, bool /*isInteger*/) {
  bool isWide = columns >= 8 && columns <= 256 && columns % 8 == 0;
  if (rows == height ? isWide || columns == 1 : rows == 1 && isWide)
    return success();
  return emitError() << "a fragment is 64 x n, 64 x 1 or 1 x n, with n from 8 "
                        "to 256 in steps of 8";
}

Type FragmentType::getElementType() const {
  Builder builder(getContext());
  return getIsInteger() ? Type(builder.getI32Type()) : builder.getF32Type();
}

LogicalResult OperandType::verify(EmitError emitError, ArrayRef<int64_t> shape,
                                  Type element) {
  if (!isa<Float16Type, BFloat16Type, Float8E4M3FNType, Float8E5M2Type>(
          element) &&
      !element.isSignlessInteger(8))
    return emitError() << "an operand holds f16, bf16, FP8 or i8";
  if (shape.size() != 2 || shape[0] != FragmentType::height || shape[1] < 1 ||
      shape[1] > 256 || shape[1] * getBytes(element) % 32 != 0)
    return emitError()
           << "an operand is 64 x k, with k up to 256 in steps of 32 bytes";
  return success();
}

Type qgemm::qtile::getTypeOfElements(Type factor) {
  if (auto tile = dyn_cast<SharedType>(factor))
    return tile.getElementType();
  return cast<OperandType>(factor).getElementType();
}

LogicalResult RingType::verify(EmitError emitError, int depth) {
  if (depth < 1)
    return emitError() << "a ring needs at least one slot";
  return success();
}

LogicalResult MailboxesType::verify(EmitError emitError, int count) {
  if (count < 1)
    return emitError() << "there must be at least one mailbox";
  return success();
}
