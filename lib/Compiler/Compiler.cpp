//===- Compiler.cpp - From the qgemm dialect to PTX -----------------------===//

#include "qgemm/Compiler/Compiler.h"

#include "Backend.h"
#include "qgemm/Compiler/PassPipeline.h"
#include "qgemm/Compiler/Session.h"
#include "qgemm/Conversion/Passes.h"
#include "qgemm/Schedule/Search.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Transforms/FusionGroup.h"
#include "qgemm/Transforms/Kernel.h"
#include "qgemm/Transforms/Passes.h"

using namespace mlir;
using namespace qgemm;
using llvm::Error;
using llvm::Expected;

KernelSummary qgemm::summarize(func::FuncOp kernel, FusionGroup &group) {
  KernelSummary summary;
  if (group.gemm)
    summary.gemms.push_back(*group.gemm);
  summary.signature = group.signature;
  for (Value argument : kernel.getArguments())
    summary.operands.push_back(llvm::find_if(group.values, [&](auto entry) {
                                 return entry.second == argument;
                               })->first);
  for (Value result : kernel.front().getTerminator()->getOperands())
    summary.operands.push_back(group.findOutput(result).value_or(Operand::Out));
  summary.function = kernel.getName();
  summary.arch = getNamedArch(kernel);
  summary.m = group.m;
  if (group.matmul && group.matmul.getSchedule())
    summary.schedule = printSchedule(group.matmul.getScheduleAttr());
  for (Operation *op : group.ops)
    op->walk<WalkOrder::PreOrder>([&](Operation *each) {
      auto gate = dyn_cast<SiluMulOp>(each);
      summary.ops.push_back((each == op ? "" : " ") +
                            each->getName().stripDialect().str());
      if (gate && gate.getRoundSilu())
        summary.ops.emplace_back(" round");
    });
  summary.quantization = group.rows.quantization;
  return summary;
}

static func::FuncOp getFunction(Session &session) {
  return cast<func::FuncOp>(session.module->getBody()->front());
}

Expected<KernelSummary> qgemm::summarize(const Source &source,
                                         StringRef schedule) {
  Session session;
  Expected<FusionGroup> group = session.parseKernel(source);
  if (!group)
    return group.takeError();
  KernelSummary summary = summarize(getFunction(session), *group);
  static_cast<Source &>(summary) = source;
  if (schedule.empty())
    return summary;
  Expected<ScheduleAttr> given = session.parseSchedule(schedule);
  if (!given)
    return given.takeError();
  summary.schedule = printSchedule(*given);
  return summary;
}

Expected<Source> qgemm::reprint(const Source &source) {
  Session session;
  Expected<func::FuncOp> function = session.parse(source);
  if (!function)
    return function.takeError();
  return Source{"", print(*function)};
}

Expected<std::vector<std::string>>
qgemm::rankSchedules(const Source &source, const CompileOptions &options) {
  Expected<Target> target = getTarget(options);
  if (!target)
    return target.takeError();
  Session session;
  Expected<GemmSpec> gemm = session.parseGemm(source);
  if (!gemm)
    return gemm.takeError();
  Expected<ScheduleAttr> given = session.parseSchedule(options.schedule);
  if (!given)
    return given.takeError();
  Expected<std::vector<Schedule>> ranked =
      searchSchedules(*gemm, options.expectedM, *given, *target);
  if (!ranked)
    return ranked.takeError();
  std::vector<std::string> texts;
  for (const Schedule &schedule : *ranked)
    texts.push_back(printSchedule(
        trimRing(*gemm, *given, schedule).getAttribute(&session.context)));
  return texts;
}

//===----------------------------------------------------------------------===//
// Compilation
//===----------------------------------------------------------------------===//

struct Compilation::State {
  /// Completes the schedule of each kernel in the session's module.
  Error choose(const CompileOptions &options);
  Error lower(const CompileOptions &options);
  Expected<std::string> emit(BackendOutput output);

  Session session;
  Target target;
  func::FuncOp kernel;
  KernelInfo info;
  std::string schedule;
};

/// A PTX identifier that recalls the user's name for the function.
static std::string getKernelName(StringRef function) {
  std::string name = "qgemm_";
  // The end tells the kernels of a function apart.
  for (char character : function.take_back(100))
    name += llvm::isAlnum(character) ? character : '_';
  return name;
}

static KernelParameter::Kind getKind(qthread::ParameterKind kind) {
  switch (kind) {
  case qthread::ParameterKind::Rows:
    return KernelParameter::Kind::Rows;
  case qthread::ParameterKind::Address:
    return KernelParameter::Kind::Address;
  case qthread::ParameterKind::RowStride:
    return KernelParameter::Kind::RowStride;
  case qthread::ParameterKind::PlaneStride:
    return KernelParameter::Kind::PlaneStride;
  case qthread::ParameterKind::TensorMap:
    return KernelParameter::Kind::TensorMap;
  case qthread::ParameterKind::Scratch:
    return KernelParameter::Kind::Scratch;
  case qthread::ParameterKind::ClippedMap:
    return KernelParameter::Kind::ClippedMap;
  case qthread::ParameterKind::TailMap:
    return KernelParameter::Kind::TailMap;
  case qthread::ParameterKind::DramPace:
    return KernelParameter::Kind::DramPace;
  case qthread::ParameterKind::Bridges:
    return KernelParameter::Kind::Bridges;
  case qthread::ParameterKind::Guarded:
    return KernelParameter::Kind::Guarded;
  }
  llvm_unreachable("unknown kind of parameter");
}

static KernelInfo describeKernel(func::FuncOp kernel,
                                 const FusionGroup &group) {
  LaunchShape launch = LaunchShape::get(kernel);
  KernelInfo info;
  info.name = kernel.getName();
  info.signature = group.getPackedSignature();
  info.columns = group.gemm ? group.gemm->getPacked().getPartColumns()
                            : group.rows.columns;
  info.threads = launch.threads;
  info.sharedBytes = launch.sharedBytes;
  info.clusterSize = launch.clusterSize;
  info.workRows = launch.workRows;
  info.workColumns = launch.workColumns;
  info.persistent = launch.persistent;
  info.overlaps = launch.overlaps;
  info.halves = launch.halves;
  info.band = launch.band;
  info.splits = launch.splits;
  info.scratchBytes = launch.scratchBytes;
  // A GEMM leaves an SM's second place to a launch that overlaps it.
  info.blocksPerSm = group.gemm && launch.overlaps ? 1 : launch.occupancy;
  for (auto [index, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    auto meaning = kernel.getArgAttrOfType<qthread::ParameterAttr>(
        index, qthread::QThreadDialect::ParameterAttrHelper::getNameStr());
    KernelParameter &parameter = info.parameters.emplace_back();
    parameter.kind = getKind(meaning.getKind());
    parameter.operand = info.signature.buffers[meaning.getOperand()].operand;
    if (auto map = dyn_cast<qthread::TensorMapType>(type)) {
      parameter.boxRows = map.getRows();
      parameter.boxColumns = map.getColumns();
      parameter.swizzle = map.getSwizzle();
    }
  }
  return info;
}

Error Compilation::State::choose(const CompileOptions &options) {
  if (Error error = getTarget(options).moveInto(target))
    return error;
  SmallVector<MatmulOp> gemms = collect<MatmulOp>(*session.module);
  if (!options.schedule.empty()) {
    if (gemms.size() != 1)
      return makeInputError("a schedule is for one GEMM, but there are {0}",
                            gemms.size());
  }
  for (MatmulOp gemm : gemms) {
    auto own = options.kernelSchedules.find(
        gemm->getParentOfType<func::FuncOp>().getName().str());
    StringRef text =
        own == options.kernelSchedules.end() ? options.schedule : own->second;
    if (text.empty())
      continue;
    Expected<ScheduleAttr> given = session.parseSchedule(text);
    if (!given)
      return given.takeError();
    gemm.setScheduleAttr(*given);
  }
  PassManager passes(&session.context);
  passes.addNestedPass<func::FuncOp>(createSelectSchedulePass(
      {options.expectedM, options.arch, target.card.capability,
       target.card.multiprocessors}));
  if (failed(passes.run(*session.module)))
    return session.takeError();
  if (!gemms.empty())
    schedule = printSchedule(gemms.front().getScheduleAttr());

  return Error::success();
}

Error Compilation::State::lower(const CompileOptions &options) {
  // Attributes of other dialects could change how a kernel is launched.
  (*session.module)->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  for (func::FuncOp function : collect<func::FuncOp>(*session.module)) {
    function->setDiscardableAttrs(
        NamedAttribute(QGemmDialect::architectureName,
                       StringAttr::get(&session.context, options.arch)));
    if (holdsSource(function))
      function.setName(getKernelName(function.getName()));
    else
      function.erase();
  }
  PassManager passes(&session.context);
  addKernelPasses(passes, options.twoLevelAccumulation);

  return failed(passes.run(*session.module)) ? session.takeError()
                                             : Error::success();
}

Expected<std::string> Compilation::emitProgram(const Source &source,
                                               const CompileOptions &options,
                                               Output output,
                                               const FusionOptions &fusion) {
  State state;
  Expected<func::FuncOp> function = state.session.parse(source);
  if (!function)
    return function.takeError();
  OwningOpRef<func::FuncOp> whole = function->clone();
  if (!getNamedArch(*whole).empty())
    (*whole)->setAttr(QGemmDialect::architectureName,
                      StringAttr::get(&state.session.context, options.arch));
  if (Error error = state.session.cut(*function, fusion))
    return error;
  if (Error error = state.choose(options))
    return error;
  for (auto [gemm, scheduled] : llvm::zip_equal(
           collect<MatmulOp>(*whole), collect<MatmulOp>(*state.session.module)))
    gemm.setScheduleAttr(scheduled.getScheduleAttr());
  if (Error error = state.lower(options))
    return error;
  if (output == Output::Mlir)
    return print(*whole);
  return state.emit(output == Output::Llvm ? BackendOutput::Llvm
                                           : BackendOutput::Ptx);
}

Expected<Compilation> Compilation::create(const Source &source,
                                          const CompileOptions &options) {
  auto state = std::make_unique<State>();
  Expected<FusionGroup> group = state->session.parseKernel(source);
  if (!group)
    return group.takeError();
  func::FuncOp kernel = getFunction(state->session);
  if (Error error = state->choose(options))
    return error;
  if (Error error = state->lower(options))
    return error;
  state->kernel = kernel;
  state->info = describeKernel(kernel, *group);
  if (Operation *prologue = kernel->getPrevNode())
    state->info.prologue = std::make_shared<KernelInfo>(
        describeKernel(cast<func::FuncOp>(prologue), *group));
  return Compilation(std::move(state));
}

/// A driver compiles no PTX that is newer than itself, whatever it holds.
static int findPtxVersion(ModuleOp module, const Architecture &architecture) {
  constexpr int fp8MmaVersion = 84;
  bool hasFp8Mma =
      llvm::any_of(collect<qthread::MmaOp>(module), [](qthread::MmaOp mma) {
        return mma.getLhsType().isFloat(8);
      });
  return hasFp8Mma ? fp8MmaVersion : architecture.ptxVersion;
}

Expected<std::string> Compilation::State::emit(BackendOutput output) {
  OwningOpRef<ModuleOp> module = session.module->clone();
  PassManager passes(&session.context);
  passes.addPass(createThreadToNvvmPass());
  if (failed(passes.run(*module)))
    return session.takeError();
  return runBackend(*module, *target.architecture,
                    findPtxVersion(*session.module, *target.architecture),
                    output);
}

Compilation::Compilation(std::unique_ptr<State> state)
    : state(std::move(state)) {}
Compilation::Compilation(Compilation &&) noexcept = default;
Compilation &Compilation::operator=(Compilation &&) noexcept = default;
Compilation::~Compilation() = default;

const KernelInfo &Compilation::getKernelInfo() const { return state->info; }

const Architecture &Compilation::getArchitecture() const {
  return *state->target.architecture;
}

GpuModel Compilation::getCard() const { return state->target.card; }

const std::string &Compilation::getSchedule() const { return state->schedule; }

Operation *Compilation::getThreadKernel() const { return state->kernel; }

Operation *Compilation::getThreadPrologue() const {
  return state->kernel->getPrevNode();
}

Expected<std::string> Compilation::emitPtx() const {
  return state->emit(BackendOutput::Ptx);
}
