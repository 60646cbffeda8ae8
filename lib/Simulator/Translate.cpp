//===- Translate.cpp - From MLIR to a Program -----------------------------===//

#include "Encoding.h"

#include "QThread/QThread.h"
#include "qgemm/Simulator/Fault.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::sim;

static std::optional<ScalarType> getElementType(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  if (vector && (vector.getRank() != 1 || vector.isScalable()))
    return std::nullopt;
  Type element = vector ? vector.getElementType() : type;
  if (element.isF16())
    return ScalarType{ScalarType::Kind::F16, 16};
  if (element.isBF16())
    return ScalarType{ScalarType::Kind::BF16, 16};
  if (element.isF32())
    return ScalarType{ScalarType::Kind::F32, 32};
  if (isa<qthread::TensorMapType>(element))
    return ScalarType{ScalarType::Kind::Integer, 32};
  // Codes are only ever moved.
  if (isa<Float8E4M3FNType, Float8E5M2Type>(element))
    return ScalarType{ScalarType::Kind::Integer, 8};
  for (uint8_t bits : {1, 8, 16, 32, 64})
    if (element.isSignlessInteger(bits))
      return ScalarType{ScalarType::Kind::Integer, bits};
  return std::nullopt;
}

static uint64_t getBits(Attribute scalar) {
  if (auto integer = dyn_cast<IntegerAttr>(scalar))
    return integer.getValue().getZExtValue();
  return cast<FloatAttr>(scalar).getValue().bitcastToAPInt().getZExtValue();
}

using Registers = SmallVector<Register>;

namespace {

class Translator {
public:
  llvm::Expected<Program> translate(func::FuncOp function);

private:
  /// Each fails after setting `unmodelled`.
  LogicalResult translate(Block &block);
  LogicalResult translate(Operation *op);
  LogicalResult translateLoop(scf::ForOp loop);
  LogicalResult translateIf(scf::IfOp branch);

  void translateConstant(arith::ConstantOp constant);
  void translateElementwise(Operation *op, Encoding encoding);
  void translateBitcast(vector::BitCastOp bitcast);

  /// Gives the values new registers.
  Registers define(ValueRange values);
  Registers lookUp(ValueRange values);
  /// Returns the instruction's index.
  size_t emit(Operation *op, Encoding encoding,
              ArrayRef<Register> operands = {},
              ArrayRef<Register> results = {});
  void emitMoves(Operation *op, Registers from, ArrayRef<Register> to);
  void jumpHere(size_t from) {
    program.instructions[from].value = program.instructions.size();
  }

  Program program;
  DenseMap<Value, Registers> registers;
  Operation *unmodelled = nullptr;
};

} // namespace

static int64_t countElements(Value value) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? vector.getNumElements() : 1;
}

Registers Translator::define(ValueRange values) {
  for (Value value : values)
    for (int64_t i = 0, count = countElements(value); i < count; ++i)
      registers[value].push_back(program.registerCount++);
  return lookUp(values);
}

Registers Translator::lookUp(ValueRange values) {
  Registers all;
  for (Value value : values)
    llvm::append_range(all, registers.at(value));
  return all;
}

size_t Translator::emit(Operation *op, Encoding encoding,
                        ArrayRef<Register> operands,
                        ArrayRef<Register> results) {
  auto getFirstType = [](TypeRange types) {
    return types.empty() ? ScalarType()
                         : getElementType(types.front()).value_or(ScalarType());
  };
  program.instructions.push_back(
      {encoding.opcode, encoding.flag, getFirstType(op->getOperandTypes()),
       getFirstType(op->getResultTypes()), encoding.value,
       SmallVector<Register, 3>(operands), SmallVector<Register, 1>(results),
       op});
  return program.instructions.size() - 1;
}

void Translator::emitMoves(Operation *op, Registers from,
                           ArrayRef<Register> to) {
  // The moves happen at once, so set aside each source that one overwrites.
  DenseSet<Register> overwritten(llvm::from_range, to);
  for (Register &source : from) {
    if (!overwritten.contains(source))
      continue;
    emit(op, Opcode::Move, source, program.registerCount);
    source = program.registerCount++;
  }
  for (auto [source, destination] : llvm::zip_equal(from, to))
    emit(op, Opcode::Move, source, destination);
}

void Translator::translateConstant(arith::ConstantOp constant) {
  auto elements = dyn_cast<DenseElementsAttr>(constant.getValue());
  for (auto [i, result] : llvm::enumerate(define(constant.getResult()))) {
    Attribute scalar = elements ? elements.getValues<Attribute>()[i]
                                : Attribute(constant.getValue());
    emit(constant, {Opcode::Constant, getBits(scalar)}, {}, result);
  }
}

void Translator::translateElementwise(Operation *op, Encoding encoding) {
  for (auto [i, result] : llvm::enumerate(define(op->getResults()))) {
    Registers elements;
    for (Value operand : op->getOperands()) {
      // The condition of a select may be one scalar for the whole vector.
      ArrayRef<Register> all = registers.at(operand);
      elements.push_back(all[all.size() == 1 ? 0 : i]);
    }
    emit(op, encoding, elements, result);
  }
}

void Translator::translateBitcast(vector::BitCastOp bitcast) {
  Registers sources = lookUp(bitcast.getSource());
  size_t from = bitcast.getSourceVectorType().getElementTypeBitWidth();
  size_t to = bitcast.getResultVectorType().getElementTypeBitWidth();
  for (auto [i, result] : llvm::enumerate(define(bitcast.getResult())))
    emit(bitcast, {Opcode::Bitcast, i * to % from},
         ArrayRef(sources).slice(i * to / from, llvm::divideCeil(to, from)),
         result);
}

/// For an op that only rearranges elements: where each element of its results
/// lies among those of its operands. Any choice is right for a poison position.
static std::optional<SmallVector<int64_t>> getRearrangement(Operation *op) {
  using Positions = SmallVector<int64_t>;
  auto getRange = [](int64_t first, int64_t count) {
    return llvm::to_vector_of<int64_t>(llvm::seq(first, first + count));
  };
  int64_t count = 0;
  for (Value result : op->getResults())
    count += countElements(result);

  if (auto broadcast = dyn_cast<vector::BroadcastOp>(op);
      broadcast && countElements(broadcast.getSource()) == 1)
    return Positions(count, 0);
  if (isa<vector::FromElementsOp, vector::ToElementsOp, vector::BroadcastOp>(
          op))
    return getRange(0, count);
  if (auto shuffle = dyn_cast<vector::ShuffleOp>(op))
    return Positions(shuffle.getMask());
  if (auto extract = dyn_cast<vector::ExtractOp>(op);
      extract && !extract.hasDynamicPosition() && extract.getNumIndices() == 1)
    return Positions(extract.getStaticPosition());
  if (auto slice = dyn_cast<vector::ExtractStridedSliceOp>(op))
    return getRange(cast<IntegerAttr>(slice.getOffsets()[0]).getInt(), count);
  if (auto insert = dyn_cast<vector::InsertOp>(op);
      insert && !insert.hasDynamicPosition() && insert.getNumIndices() == 1) {
    Positions positions = getRange(1, count);
    positions[std::max<int64_t>(insert.getStaticPosition().front(), 0)] = 0;
    return positions;
  }
  return std::nullopt;
}

LogicalResult Translator::translateLoop(scf::ForOp loop) {
  Register counter = define(loop.getInductionVar()).front();
  Registers carried = define(loop.getRegionIterArgs());
  emitMoves(loop, lookUp(loop.getLowerBound()), counter);
  emitMoves(loop, lookUp(loop.getInitArgs()), carried);

  emit(loop, Opcode::Loop);
  size_t test = emit(loop, {Opcode::LoopTest, 0, loop.getUnsignedCmp()},
                     {counter, lookUp(loop.getUpperBound()).front()});
  if (failed(translate(*loop.getBody())))
    return failure();
  emitMoves(loop, lookUp(loop.getYieldedValues()), carried);
  emit(loop, {Opcode::LoopNext, test},
       {counter, lookUp(loop.getStep()).front()});
  jumpHere(test);
  emit(loop, Opcode::Rejoin);

  for (auto [result, argument] :
       llvm::zip_equal(loop.getResults(), loop.getRegionIterArgs())) {
    Registers last = lookUp(argument);
    registers[result] = last;
  }
  return success();
}

LogicalResult Translator::translateIf(scf::IfOp branch) {
  Registers results = define(branch.getResults());
  auto translateArm = [&](Region &arm, size_t skip) {
    for (Block &block : arm) {
      if (failed(translate(block)))
        return failure();
      emitMoves(branch, lookUp(block.getTerminator()->getOperands()), results);
    }
    jumpHere(skip);
    return success();
  };
  if (failed(translateArm(
          branch.getThenRegion(),
          emit(branch, Opcode::If, lookUp(branch.getCondition())))) ||
      failed(translateArm(branch.getElseRegion(), emit(branch, Opcode::Else))))
    return failure();
  emit(branch, Opcode::Rejoin);
  return success();
}

LogicalResult Translator::translate(Operation *op) {
  if (!llvm::all_of(op->getResultTypes(), [](Type type) {
        return getElementType(type).has_value();
      })) {
    unmodelled = op;
    return failure();
  }
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return translateLoop(loop);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return translateIf(branch);
  // Yields belong to their parents, and the others only affect speed.
  if (isa<scf::YieldOp, qthread::GridLaunchNextOp, qthread::SleepOp,
          qthread::TmaPrefetchMapOp>(op))
    return success();

  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    translateConstant(constant);
  } else if (isa<ub::PoisonOp, qthread::ClockOp>(op)) {
    // All ones is a NaN, a wild address, or as good a time as any.
    for (Register result : define(op->getResults()))
      emit(op, {Opcode::Constant, ~uint64_t{0}}, {}, result);
  } else if (auto bitcast = dyn_cast<vector::BitCastOp>(op)) {
    translateBitcast(bitcast);
  } else if (std::optional<SmallVector<int64_t>> positions =
                 getRearrangement(op)) {
    Registers elements = lookUp(op->getOperands());
    ArrayRef<int64_t> rest = *positions;
    for (Value result : op->getResults())
      for (int64_t i = 0, count = countElements(result); i < count; ++i)
        registers[result].push_back(
            elements[std::max<int64_t>(rest.consume_front(), 0)]);
  } else if (std::optional<Encoding> encoding = encodeElementwise(op)) {
    translateElementwise(op, *encoding);
  } else if (std::optional<Encoding> encoding = encodeWhole(op)) {
    Registers operands = lookUp(op->getOperands());
    emit(op, *encoding, operands, define(op->getResults()));
  } else {
    unmodelled = op;
    return failure();
  }
  return success();
}

LogicalResult Translator::translate(Block &block) {
  for (Operation &op : block)
    if (failed(translate(&op)))
      return failure();
  return success();
}

static llvm::Error refuseOp(Operation *op, const Twine &what) {
  return llvm::make_error<Fault>(FaultKind::Unmodelled,
                                 what + "\n  " + describe(op));
}

llvm::Expected<Program> Translator::translate(func::FuncOp function) {
  auto launch = function->getAttrOfType<qthread::LaunchAttr>(
      qthread::QThreadDialect::LaunchAttrHelper::getNameStr());
  if (!launch || !function.getBody().hasOneBlock())
    return refuseOp(function, "a kernel needs one block and a qthread.launch");
  program.threads = launch.getThreads();
  program.sharedBytes = launch.getSharedBytes();
  program.clusterSize = launch.getClusterSize();
  program.occupancy = launch.getOccupancy();
  program.overlaps = launch.getOverlaps();

  for (BlockArgument argument : function.getArguments()) {
    Type type = argument.getType();
    if (type.isInteger(32))
      program.parameters.push_back(Program::ParameterType::I32);
    else if (type.isInteger(64))
      program.parameters.push_back(Program::ParameterType::I64);
    else if (isa<qthread::TensorMapType>(type))
      program.parameters.push_back(Program::ParameterType::TensorMap);
    else
      return refuseOp(function, "a parameter must be i32, i64 or a tensor map");
    emit(function, {Opcode::Parameter, argument.getArgNumber()}, {},
         define(argument));
  }

  if (failed(translate(function.front())))
    return refuseOp(unmodelled, "the simulator cannot execute this " +
                                    unmodelled->getName().getStringRef());
  reuseRegisters(program);
  return std::move(program);
}

llvm::Expected<Program> qgemm::sim::translateFunction(Operation *function) {
  if (auto kernel = dyn_cast<func::FuncOp>(function))
    return Translator().translate(kernel);
  return refuseOp(function, "a kernel must be a func.func");
}

std::string qgemm::sim::describe(Operation *op) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (auto file = op->getLoc()->findInstanceOf<FileLineColLoc>())
    stream << file.getFilename().getValue() << ':' << file.getLine() << ':'
           << file.getColumn() << ": ";
  op->print(stream, OpPrintingFlags().skipRegions().assumeVerified());
  return text;
}
