//===- InlinePtx.cpp - Ops that NVVM lacks, or has without registers ------===//

#include "NvvmEmitter.h"
#include "QThread/QThread.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qthread;
using llvm::formatv;

static SmallVector<Value> unpack(NvvmEmitter &emit, Value vector) {
  SmallVector<Value> elements;
  for (int64_t index = 0;
       index < cast<VectorType>(vector.getType()).getNumElements(); ++index)
    elements.push_back(
        LLVM::ExtractElementOp::create(emit, vector, emit.getConstant(index)));
  return elements;
}

/// Emits `text`, which leaves a `type` in its first operands. They start out as
/// `before`, unless that is null. The integer `inputs` are its last operands.
static Value emitOnRegisters(NvvmEmitter &emit, StringRef text, VectorType type,
                             Value before, ValueRange inputs = {}) {
  int64_t count = type.getNumElements();
  SmallVector<std::string> constraints(
      count, type.getElementType().isF32() ? "=f" : "=r");
  SmallVector<Value> operands;
  if (before) {
    operands = unpack(emit, before);
    for (int64_t index = 0; index < count; ++index)
      constraints.push_back(std::to_string(index));
  }
  llvm::append_range(operands, inputs);
  for (Type input : inputs.getTypes())
    constraints.emplace_back(input.isInteger(64) ? "l" : "r");

  Type element = type.getElementType();
  Type fields = count == 1
                    ? element
                    : LLVM::LLVMStructType::getLiteral(
                          emit.getContext(), SmallVector<Type>(count, element));
  Value registers =
      emit.emitPtx(text, llvm::join(constraints, ","), operands, fields);
  return emit.collectFields(registers, type);
}

static Value pin(NvvmEmitter &emit, Value vector) {
  return emitOnRegisters(emit, "", cast<VectorType>(vector.getType()), vector);
}

static Value lowerPin(NvvmEmitter &emit, PinOp /*op*/, PinOp::Adaptor in) {
  return pin(emit, in.getValue());
}

/// `count` operands from `first`, as a PTX vector.
static std::string listOperands(int64_t first, int64_t count) {
  SmallVector<std::string> names;
  for (int64_t index = first; index < first + count; ++index)
    names.push_back(formatv("${0}", index));
  return "{" + llvm::join(names, ", ") + "}";
}

static StringRef getPtxName(Type type) {
  return TypeSwitch<Type, StringRef>(type)
      .Case([](Float8E4M3FNType) { return "e4m3"; })
      .Case([](Float8E5M2Type) { return "e5m2"; })
      .Case([](Float16Type) { return "f16"; })
      .Case([](BFloat16Type) { return "bf16"; })
      .Case([](Float32Type) { return "f32"; })
      .Default(StringRef(type.isInteger(8) ? "s8" : "s32"));
}

static Value lowerWgmma(NvvmEmitter &emit, WgmmaOp op, WgmmaOp::Adaptor in) {
  int64_t count = op.getType().getNumElements();
  int64_t first = in.getAccumulator() ? 2 * count : count;
  bool inRegisters = isa<VectorType>(in.getLhs().getType());
  SmallVector<Value> inputs =
      inRegisters ? unpack(emit, in.getLhs()) : SmallVector<Value>{in.getLhs()};
  std::string lhs = inRegisters ? listOperands(first, std::ssize(inputs))
                                : formatv("${0}", first).str();
  inputs.push_back(in.getRhs());

  // Floats have signs, and 16-bit operands in shared memory say whether they
  // are transposed.
  unsigned bits = op.getLhsType().getIntOrFloatBitWidth();
  std::string options = op.getLhsType().isInteger() ? "" : ", 1, 1";
  if (bits == 16)
    options += inRegisters ? ", 0" : ", 0, 0";
  bool accumulates = in.getAccumulator() && !op.getOverwrite();
  std::string text =
      formatv("wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{4} {5}, {6}, "
              "${7}, {8}{9};",
              2 * count, 256 / bits, getPtxName(op.getType().getElementType()),
              getPtxName(op.getLhsType()), getPtxName(op.getRhsType()),
              listOperands(0, count), lhs, first + inputs.size() - 1,
              accumulates ? 1 : 0, options);
  return emitOnRegisters(emit, text, op.getType(), in.getAccumulator(), inputs);
}

static Value lowerMma(NvvmEmitter &emit, MmaOp op, MmaOp::Adaptor in) {
  SmallVector<Value> inputs = unpack(emit, in.getLhs());
  inputs.append(unpack(emit, in.getRhs()));
  std::string text = formatv(
      "mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{3}.{1} {4}, {5}, {6}, {4};",
      256 / op.getLhsType().getIntOrFloatBitWidth(),
      getPtxName(op.getType().getElementType()), getPtxName(op.getLhsType()),
      getPtxName(op.getRhsType()), listOperands(0, 4), listOperands(8, 4),
      listOperands(12, 2));
  return emitOnRegisters(emit, text, op.getType(), in.getAccumulator(), inputs);
}

static Value lowerHintedLoad(NvvmEmitter &emit, HintedLoadOp op,
                             HintedLoadOp::Adaptor in) {
  Value first = emit.getEvictFirst();
  Value policy = LLVM::SelectOp::create(emit, in.getEvictFirst(), first,
                                        emit.getEvictNormal());
  return emitOnRegisters(
      emit, "ld.global.L2::cache_hint.v4.b32 {$0, $1, $2, $3}, [$4], $5;",
      op.getType(), /*before=*/nullptr, {in.getAddress(), policy});
}

static Value lowerCount(NvvmEmitter &emit, CountOp op, CountOp::Adaptor in) {
  return emit.emitPtx(formatv("atom.acq_rel.gpu.global.inc.u32 $0, [$1], {0};",
                              op.getPeriod() - 1)
                          .str(),
                      "=r,l,~{memory}", in.getAddress(), op.getType());
}

/// PTX that only computes `op`'s result from its operands.
static Value emitPure(NvvmEmitter &emit, Operation *op, const std::string &text,
                      StringRef constraints, ValueRange operands) {
  Value result =
      emit.emitPtx(text, constraints, operands, op->getResult(0).getType());
  result.getDefiningOp<LLVM::InlineAsmOp>().setHasSideEffects(false);
  return result;
}

static Value lowerLogic(NvvmEmitter &emit, LogicOp op, LogicOp::Adaptor in) {
  return emitPure(emit, op,
                  formatv("lop3.b32 $0, $1, $2, $3, {0};", op.getTable()),
                  "=r,r,r,r", in.getOperands());
}

static Value lowerPermute(NvvmEmitter &emit, PermuteOp op,
                          PermuteOp::Adaptor in) {
  return emitPure(emit, op, "prmt.b32 $0, $1, $2, $3;", "=r,r,r,r",
                  in.getOperands());
}

static Value lowerDot(NvvmEmitter &emit, DotOp op, DotOp::Adaptor in) {
  return emitPure(
      emit, op,
      formatv("dp2a.{0}.u32.u32 $0, $1, $2, $3;", op.getHigh() ? "hi" : "lo"),
      "=r,r,r,r", in.getOperands());
}

static Value lowerApproximate(NvvmEmitter &emit, ApproximateOp op,
                              ApproximateOp::Adaptor in) {
  constexpr std::array names{"ex2.approx.ftz", "rcp.approx.ftz", "lg2.approx",
                             "sqrt.approx", "rsqrt.approx"};
  return emitPure(
      emit, op,
      formatv("{0}.f32 $0, $1;", names[static_cast<size_t>(op.getFunction())]),
      "=f,f", in.getOperands());
}

static Value lowerToFp8(NvvmEmitter &emit, ToFp8Op op, ToFp8Op::Adaptor in) {
  return emitPure(emit, op,
                  formatv("cvt.rn.satfinite.{0}x2.f32 $0, $2, $1;",
                          getPtxName(op.getCodeType())),
                  "=h,f,f", in.getOperands());
}

static SmallVector<Value> lowerWgmmaWait(NvvmEmitter &emit, WgmmaWaitOp op,
                                         WgmmaWaitOp::Adaptor in) {
  emit.emitPtx(
      formatv("wgmma.wait_group.sync.aligned {0};", op.getPending()).str(), "",
      {});
  return llvm::map_to_vector(in.getAccumulators(),
                             [&](Value sum) { return pin(emit, sum); });
}

static void lowerBarrierWait(NvvmEmitter &emit, BarrierWaitOp op,
                             BarrierWaitOp::Adaptor in) {
  emit.emitPtx(formatv("{{ .reg .pred done;\n"
                       "\tretry: mbarrier.try_wait.parity{0}.shared::cta.b64 "
                       "done, [$0], $1;\n"
                       "\t@!done bra retry; }",
                       op.getCluster() ? ".acquire.cluster" : "")
                   .str(),
               "r,r", {in.getBarrier(), in.getParity()});
}

static Value lowerClock(NvvmEmitter &emit, ClockOp op,
                        ClockOp::Adaptor /*in*/) {
  return emit.emitPtx("mov.u32 $0, %globaltimer_lo;", "=r", {}, op.getType());
}

// One long `nanosleep` may take twice its time.
static void lowerSleep(NvvmEmitter &emit, SleepOp /*op*/, SleepOp::Adaptor in) {
  emit.emitPtx("{ .reg .pred early; .reg .b32 elapsed;\n"
               "\tretry: mov.u32 elapsed, %globaltimer_lo;\n"
               "\tsub.u32 elapsed, elapsed, $1;\n"
               "\tsetp.lt.u32 early, elapsed, $0;\n"
               "\t@early nanosleep.u32 20;\n"
               "\t@early bra retry; }",
               "r,r", {in.getNanoseconds(), in.getStart()});
}

static Value lowerBarrierTest(NvvmEmitter &emit, BarrierTestOp op,
                              BarrierTestOp::Adaptor in) {
  return emit.emitPtx("mbarrier.test_wait.parity.shared::cta.b64 $0, [$1], $2;",
                      "=b,r,r", {in.getBarrier(), in.getParity()},
                      op.getType());
}

static void lowerArriveRemote(NvvmEmitter &emit, BarrierArriveRemoteOp /*op*/,
                              BarrierArriveRemoteOp::Adaptor in) {
  emit.emitPtx("{ .reg .b32 barrier;\n"
               "\tmapa.shared::cluster.u32 barrier, $0, $1;\n"
               "\tmbarrier.arrive.shared::cluster.b64 _, [barrier]; }",
               "r,r", {in.getBarrier(), in.getRank()});
}

static void lowerStoreRemote(NvvmEmitter &emit, StoreRemoteOp op,
                             StoreRemoteOp::Adaptor in) {
  SmallVector<Value> operands{in.getAddress(), in.getBarrier(), in.getRank()};
  operands.append(unpack(emit, in.getValues()));
  emit.emitPtx(
      "{ .reg .b32 address, barrier;\n"
      "\tmapa.shared::cluster.u32 address, $0, $2;\n"
      "\tmapa.shared::cluster.u32 barrier, $1, $2;\n"
      "\tst.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 "
      "[address], {$3, $4, $5, $6}, [barrier]; }",
      op.getValues().getType().getElementType().isF32() ? "r,r,r,f,f,f,f"
                                                        : "r,r,r,r,r,r,r",
      operands);
}

static void lowerCopyAsyncWait(NvvmEmitter &emit, CopyAsyncWaitOp /*op*/,
                               CopyAsyncWaitOp::Adaptor /*in*/) {
  emit.emitPtx("cp.async.wait_all;", "", {});
}

void qgemm::addInlinePtxLowerings(NvvmLowerings &lowerings) {
  lowerings.add(lowerPin, lowerLogic, lowerPermute, lowerDot, lowerApproximate,
                lowerToFp8, lowerMma, lowerHintedLoad, lowerCount, lowerWgmma,
                lowerWgmmaWait, lowerBarrierWait, lowerClock, lowerSleep,
                lowerBarrierTest, lowerArriveRemote, lowerStoreRemote,
                lowerCopyAsyncWait);
}
