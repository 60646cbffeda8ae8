//===- QGemm.cpp - The qgemm dialect and its attributes -------------------===//

#include "QGemm/QGemm.h"

#include "qgemm/Base/Architecture.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qgemm;

#include "QGemm/Dialect.cpp.inc"
#include "QGemm/Enums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "QGemm/Attrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "QGemm/Types.cpp.inc"

void QGemmDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "QGemm/Attrs.cpp.inc"
      >();
  addTypes<NF4Type>();
  addOperations<
#define GET_OP_LIST
#include "QGemm/Ops.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// Attributes of functions
//===----------------------------------------------------------------------===//

static LogicalResult refuseAttribute(Operation *op, NamedAttribute attribute) {
  return op->emitOpError() << "has an unknown or misplaced attribute "
                           << attribute.getName();
}

static LogicalResult verifyAlignment(Operation *op, Attribute value) {
  auto bytes = dyn_cast<IntegerAttr>(value);
  if (!bytes || !bytes.getValue().isPowerOf2() || bytes.getValue().ugt(4096))
    return op->emitOpError() << "has an alignment of " << value
                             << ", but needs a power of two up to 4096";
  return success();
}

LogicalResult QGemmDialect::verifyOperationAttribute(Operation *op,
                                                     NamedAttribute attribute) {
  if (op->getName().getStringRef() != "func.func")
    return refuseAttribute(op, attribute);
  if (attribute.getName() == scheduleName &&
      isa<ScheduleAttr>(attribute.getValue()))
    return success();
  auto name = dyn_cast<StringAttr>(attribute.getValue());
  if (attribute.getName() != architectureName || !name)
    return refuseAttribute(op, attribute);
  if (auto found = findArchitecture(name.getValue()); found.failed())
    return op->emitError(found.getFailure().message);
  return success();
}

LogicalResult QGemmDialect::verifyRegionArgAttribute(Operation *op,
                                                     unsigned /*region*/,
                                                     unsigned /*argument*/,
                                                     NamedAttribute attribute) {
  if (attribute.getName() == alignmentName)
    return verifyAlignment(op, attribute.getValue());
  if (attribute.getName() != constantName)
    return refuseAttribute(op, attribute);
  if (!isa<UnitAttr>(attribute.getValue()))
    return op->emitOpError()
           << "gives " << constantName << " a value, but it takes none";
  return success();
}

LogicalResult
QGemmDialect::verifyRegionResultAttribute(Operation *op, unsigned /*region*/,
                                          unsigned /*result*/,
                                          NamedAttribute attribute) {
  if (attribute.getName() == alignmentName)
    return verifyAlignment(op, attribute.getValue());
  return refuseAttribute(op, attribute);
}

//===----------------------------------------------------------------------===//
// BlockAttr
//===----------------------------------------------------------------------===//

llvm::hash_code qgemm::hash_value(const Blocking &blocking) {
  return llvm::hash_combine(blocking.rows.size, blocking.rows.origin,
                            blocking.columns.size, blocking.columns.origin,
                            blocking.columnMajor);
}

static ParseResult parseSize(AsmParser &parser, BlockAxis &axis) {
  if (succeeded(parser.parseOptionalKeyword("all")))
    return success();
  SMLoc location = parser.getCurrentLocation();
  if (parser.parseInteger(axis.size))
    return failure();
  if (axis.isWhole())
    return parser.emitError(location, "a block's side is 'all' or positive");
  return success();
}

Attribute BlockAttr::parse(AsmParser &parser, Type /*type*/) {
  SMLoc location = parser.getCurrentLocation();
  Blocking blocking;
  if (parser.parseLess() || parseSize(parser, blocking.rows) ||
      parser.parseXInDimensionList() || parseSize(parser, blocking.columns))
    return {};
  while (succeeded(parser.parseOptionalComma())) {
    if (succeeded(parser.parseOptionalKeyword("column_major")))
      blocking.columnMajor = true;
    else if (parser.parseKeyword("origin", " or 'column_major'") ||
             parser.parseEqual() || parser.parseLSquare() ||
             parser.parseInteger(blocking.rows.origin) || parser.parseComma() ||
             parser.parseInteger(blocking.columns.origin) ||
             parser.parseRSquare())
      return {};
  }
  if (parser.parseGreater())
    return {};
  return parser.getChecked<BlockAttr>(location, parser.getContext(), blocking);
}

void BlockAttr::print(AsmPrinter &printer) const {
  auto [rows, columns, columnMajor] = getBlocking();
  auto format = [](BlockAxis axis) {
    return axis.isWhole() ? "all" : std::to_string(axis.size);
  };
  printer << '<' << format(rows) << " x " << format(columns);
  if (rows.origin != 0 || columns.origin != 0)
    printer << ", origin = [" << rows.origin << ", " << columns.origin << ']';
  if (columnMajor)
    printer << ", column_major";
  printer << '>';
}

LogicalResult BlockAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                Blocking blocking) {
  for (BlockAxis axis : {blocking.rows, blocking.columns}) {
    if (axis.size < 0 || axis.size > maxExtent)
      return emitError() << "a block's side is " << axis.size
                         << ", but must be 1 to " << maxExtent;
    int64_t last = std::max<int64_t>(axis.size - 1, 0);
    if (axis.origin < 0 || axis.origin > last)
      return emitError() << "origin is " << axis.origin
                         << ", but must be inside the first block: 0 to "
                         << last;
  }
  return success();
}

//===----------------------------------------------------------------------===//
// ScheduleAttr
//===----------------------------------------------------------------------===//

// Only what no target could mean is refused here. Whether a schedule fits its
// GEMM and its GPU is for `checkSchedule` to say.
LogicalResult ScheduleAttr::verify(
    function_ref<InFlightDiagnostic()> emitError, DenseI32ArrayAttr tile,
    BoolAttr /*swap*/, std::optional<int> warpgroups, std::optional<int> stages,
    std::optional<int> promote, std::optional<int> partials,
    std::optional<int> splitK, std::optional<int> teams,
    std::optional<Multicast> /*multicast*/, std::optional<int> band,
    std::optional<int> occupancy, std::optional<int> storeBuffers,
    BoolAttr /*stream*/, BoolAttr /*wgmma*/, BoolAttr /*deferNext*/) {
  if (tile && tile.size() != 3)
    return emitError() << "tile has " << tile.size()
                       << " sides, but needs [M, N, K]";

  struct Knob {
    StringRef name;
    std::optional<int> value;
    int least;
  };
  SmallVector<Knob> knobs{{"warpgroups", warpgroups, 1},
                          {"stages", stages, 1},
                          {"promote", promote, 0},
                          {"partials", partials, 1},
                          {"split_k", splitK, 1},
                          {"teams", teams, 1},
                          {"band", band, 1},
                          {"occupancy", occupancy, 1},
                          {"store_buffers", storeBuffers, 0}};
  if (tile)
    for (int side : tile.asArrayRef())
      knobs.push_back({"a side of the tile", side, 1});

  constexpr int most = 1024;
  for (auto [name, value, least] : knobs)
    if (value && (*value < least || *value > most))
      return emitError() << name << " is " << *value << ", but must be "
                         << least << " to " << most;
  return success();
}
