//===- ReadChain.cpp - From the qgemm dialect to a Problem ----------------===//

#include "qgemm/Transforms/Chain.h"

#include "Supported.h"
#include "qgemm/Formats/Schemes.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qgemm;

bool qgemm::isLink(Operation *op) {
  return isa_and_present<MatmulOp, SiluMulOp, QuantizeOp>(op);
}

bool qgemm::holdsChain(func::FuncOp function) {
  return !function.isExternal() &&
         llvm::any_of(function.getOps(),
                      [](Operation &op) { return isLink(&op); });
}

static Attribute getArgumentAttribute(Value value, StringRef name) {
  auto argument = dyn_cast<BlockArgument>(value);
  auto function =
      argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
               : nullptr;
  return function ? function.getArgAttr(argument.getArgNumber(), name)
                  : nullptr;
}

Attribute qgemm::findAlignment(Value value) {
  if (isa<BlockArgument>(value))
    return getArgumentAttribute(value, QGemmDialect::alignmentName);
  for (OpOperand &use : value.getUses())
    if (auto exit = dyn_cast<func::ReturnOp>(use.getOwner()))
      return exit.getParentOp().getResultAttr(use.getOperandNumber(),
                                              QGemmDialect::alignmentName);
  return nullptr;
}

void qgemm::appendLink(Problem &problem, Operation *link) {
  if (auto gate = dyn_cast<SiluMulOp>(link))
    problem.gate = gate.getRoundSilu() ? Gate::RoundedSilu : Gate::Silu;
  else
    problem.quantization = cast<QuantizeOp>(link).getQuantization();
}

namespace {

class Reader {
public:
  FailureOr<Chain> read(ArrayRef<Operation *> links);

private:
  LogicalResult readMatmul(MatmulOp matmul);
  LogicalResult readFormat(Value matrix, Operand codes, Format &format);
  LogicalResult readScale(Value values, Blocking blocking, Operand operand,
                          std::optional<Scale> &scale);
  FailureOr<ElementType> readType(Value value, Operand operand);
  template <typename Op>
  void readRows(Op link);
  LogicalResult readBuffer(Value value, Operand operand);

  Chain chain;
  Problem &problem = chain.problem;
};

} // namespace

FailureOr<ElementType> Reader::readType(Value value, Operand operand) {
  chain.values[operand] = value;
  ArrayRef<ElementType> supported = getSupportedTypes(operand);
  std::optional<ElementType> type =
      findElementType(getElementTypeOrSelf(value));
  if (type && llvm::is_contained(supported, *type))
    return *type;
  InFlightDiagnostic error = emitError(value.getLoc());
  error << getName(operand) << " is " << getElementTypeOrSelf(value)
        << ", but kernels are generated only for ";
  llvm::interleaveComma(supported, error, [&](ElementType candidate) {
    error << getType(value.getContext(), candidate);
  });
  return error;
}

LogicalResult Reader::readBuffer(Value value, Operand operand) {
  if (cast<RankedTensorType>(value.getType()).getEncoding())
    return emitError(value.getLoc())
           << getName(operand) << " has an encoding, which is not supported";
  if (isWeight(operand) &&
      !getArgumentAttribute(value, QGemmDialect::constantName))
    problem.constantWeights = false;
  if (auto bytes = dyn_cast_if_present<IntegerAttr>(findAlignment(value))) {
    int given = static_cast<int>(bytes.getValue().getZExtValue());
    if (given < getByteWidth(problem.getStorage(operand, 1).type))
      return emitError(value.getLoc())
             << getName(operand) << " has an alignment of " << given
             << ", less than one element";
    problem.alignments[static_cast<size_t>(operand)] = given;
  }
  return success();
}

LogicalResult Reader::readScale(Value values, Blocking blocking,
                                Operand operand, std::optional<Scale> &scale) {
  FailureOr<ElementType> type = readType(values, operand);
  if (succeeded(type))
    scale = Scale{*type, blocking};
  return type;
}

LogicalResult Reader::readFormat(Value matrix, Operand codes, Format &format) {
  auto source = matrix.getDefiningOp<DequantizeOp>();
  FailureOr<ElementType> type =
      readType(source ? source.getCodes() : matrix, codes);
  if (failed(type))
    return failure();
  format.codes = *type;
  if (!source)
    return success();
  if (codes == Operand::A && (source.getOffset() || source.getGroupIndex()))
    return source.emitOpError(
        "can give an offset or a group_index only to weights");
  format.hasGroupIndex = bool(source.getGroupIndex());
  format.groupCount = source.countUnevenGroups();
  if (format.hasGroupIndex)
    chain.values[Operand::BGroupIndex] = source.getGroupIndex();

  auto read = [&](Value values, BlockAttr block, Operand operand,
                  std::optional<Scale> &scale) {
    return !block ||
           succeeded(readScale(values, block.getBlocking(), operand, scale));
  };
  return success(read(source.getScale(), source.getScaleBlock(),
                      getFactorOf(codes, 1), format.scale) &&
                 read(source.getOuterScale(), source.getOuterBlockAttr(),
                      getFactorOf(codes, 2), format.outerScale) &&
                 read(source.getZero(), source.getZeroBlockAttr(),
                      getFactorOf(codes, 3), format.zero) &&
                 read(source.getOffset(), source.getOffsetBlockAttr(),
                      Operand::BOffset, format.offset));
}

LogicalResult Reader::readMatmul(MatmulOp matmul) {
  chain.matmul = matmul;
  problem.k = getColumns(matmul.getA());
  problem.transposed = matmul.getTransposed();
  problem.fastAccumulation = matmul.getFastAccumulation();
  problem.batchInvariant = matmul.getBatchInvariant();
  problem.constantWeights = true;
  problem.experts = countExperts(matmul.getB()).value_or(1);
  if (Value index = matmul.getRowExperts()) {
    problem.grouping = Grouping::Contiguous;
    chain.values[Operand::Groups] = index;
  }
  if (Value bias = matmul.getBias()) {
    problem.bias = findElementType(getElementTypeOrSelf(bias));
    chain.values[Operand::Bias] = bias;
  }
  readRows(matmul);
  return failure(failed(readFormat(matmul.getA(), Operand::A, problem.a)) ||
                 failed(readFormat(matmul.getB(), Operand::B, problem.b)) ||
                 (matmul.getRowSums() &&
                  failed(readScale(matmul.getRowSums(), perRow, Operand::ASums,
                                   problem.a.sums))));
}

template <typename Op>
void Reader::readRows(Op link) {
  if (Value counts = link.getLiveRows()) {
    problem.grouping = Grouping::Masked;
    problem.experts = getColumns(counts);
    chain.values[Operand::Groups] = counts;
  }
}

FailureOr<Chain> Reader::read(ArrayRef<Operation *> links) {
  auto matmul = dyn_cast<MatmulOp>(links.front());
  Value wide = matmul ? matmul.getResult() : links.front()->getOperand(0);
  problem.n = problem.k = getColumns(wide);
  problem.output = problem.a.codes =
      findElementType(getElementTypeOrSelf(wide)).value_or(ElementType::F32);
  problem.multiplies = bool(matmul);
  chain.values[Operand::A] = wide;
  if (ShapedType::isStatic(getRows(wide)))
    chain.m = getRows(wide);
  if (matmul && failed(readMatmul(matmul)))
    return failure();

  for (Operation *link : links.drop_front(matmul ? 1 : 0)) {
    appendLink(problem, link);
    if (auto gate = dyn_cast<SiluMulOp>(link))
      readRows(gate);
  }
  chain.values[Operand::Out] = links.back()->getResult(0);
  if (auto quantize = dyn_cast<QuantizeOp>(links.back())) {
    readRows(quantize);
    chain.values[Operand::GivenScale] = quantize.getGivenScale();
    chain.values[Operand::OutScale] = quantize.getScale();
    chain.values[Operand::OutSums] = quantize.getRowSums();
    std::erase_if(chain.values, [](auto entry) { return !entry.second; });
  }

  if (std::string reason = checkFormats(problem); !reason.empty())
    return links.front()->emitOpError(reason);
  if (std::string reason = checkEnding(problem); !reason.empty())
    return links.back()->emitOpError(reason);
  for (auto [operand, value] : chain.values)
    if (failed(readBuffer(value, operand)))
      return failure();
  return chain;
}

FailureOr<Chain> qgemm::readChain(ArrayRef<Operation *> links) {
  return Reader().read(links);
}

FailureOr<Chain> qgemm::readChain(func::FuncOp function) {
  Operation *exit = function.getBody().hasOneBlock()
                        ? function.front().getTerminator()
                        : nullptr;
  Operation *last =
      isa_and_present<func::ReturnOp>(exit) && exit->getNumOperands() > 0
          ? exit->getOperand(0).getDefiningOp()
          : nullptr;
  if (!isLink(last) || !llvm::equal(last->getResults(), exit->getOperands()))
    return function.emitOpError("must return the results of one matmul, "
                                "silu_mul or quantize to be one kernel");
  SmallVector<Operation *> links{last};
  while (Operation *earlier = findEarlierLink(links.front()))
    links.insert(links.begin(), earlier);

  for (Operation &op : function.front().without_terminator())
    if (!llvm::is_contained(links, &op) &&
        !(isa<DequantizeOp>(op) && isa<MatmulOp>(links.front()) &&
          llvm::is_contained(op.getUsers(), links.front())))
      return op.emitOpError(
          "is not part of the kernel whose results are returned");
  for (BlockArgument argument : function.getArguments())
    if (argument.use_empty())
      return emitError(argument.getLoc())
             << "argument " << argument.getArgNumber() << " is never used";

  FailureOr<Chain> chain = readChain(links);
  if (succeeded(chain))
    for (auto [operand, value] : chain->values)
      if (!isOutput(operand) && !isa<BlockArgument>(value))
        return emitError(value.getLoc())
               << getName(operand) << " must be an argument of the function";
  return chain;
}

static Value getLiveRows(Operation *link) {
  return llvm::TypeSwitch<Operation *, Value>(link)
      .Case<MatmulOp, SiluMulOp, QuantizeOp>(
          [](auto op) { return op.getLiveRows(); });
}

Operation *qgemm::findEarlierLink(Operation *link) {
  Operation *source = link->getOperand(0).getDefiningOp();
  bool isInOrder =
      isa<QuantizeOp>(link)
          ? isa_and_present<MatmulOp, SiluMulOp>(source)
          : isa<SiluMulOp>(link) && isa_and_present<MatmulOp>(source);
  return isInOrder && source->hasOneUse() &&
                 getLiveRows(source) == getLiveRows(link)
             ? source
             : nullptr;
}
