//===- Compiler.cpp - From the qgemm dialect to PTX -----------------------===//

#include "qgemm/Target/Compiler.h"

#include "Backend.h"
#include "Session.h"
#include "qgemm/Conversion/Passes.h"
#include "qgemm/Schedule/Search.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Target/Pipeline.h"
#include "qgemm/Transforms/Chain.h"
#include "qgemm/Transforms/Kernel.h"
#include "qgemm/Transforms/Passes.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace qgemm;
using llvm::Error;
using llvm::Expected;

/// Makes the results of `first`, which is emptied, the leading arguments of
/// `second`. That takes the arguments of `first` in their place.
static void feed(func::FuncOp first, func::FuncOp second) {
  Block &body = second.front();
  Operation *end = first.front().getTerminator();
  unsigned fed = end->getNumOperands();
  for (BlockArgument argument : first.getArguments()) {
    unsigned place = fed + argument.getArgNumber();
    std::ignore =
        second.insertArgument(place, argument.getType(), {}, argument.getLoc());
    argument.replaceAllUsesWith(body.getArgument(place));
  }
  body.getOperations().splice(body.begin(), first.front().getOperations(),
                              first.front().begin(), end->getIterator());
  for (Value result : end->getOperands()) {
    body.getArgument(0).replaceAllUsesWith(result);
    std::ignore = second.eraseArgument(0);
  }
  end->erase();
}

static Expected<Source> write(const Problem &problem, bool isOneKernel,
                              const Problem *quantizer = nullptr,
                              StringRef arch = {}) {
  Session session;
  ImplicitLocOpBuilder builder(UnknownLoc::get(&session.context),
                               &session.context);
  std::string message;
  ScopedDiagnosticHandler firstError(
      &session.context,
      [&](Diagnostic &diagnostic) { message = diagnostic.str(); });
  OwningOpRef<func::FuncOp> function = writeChain(builder, "product", problem);
  if (quantizer)
    feed(OwningOpRef<func::FuncOp>(writeChain(builder, "", *quantizer)).get(),
         *function);
  if (!arch.empty())
    (*function)->setAttr(QGemmDialect::architectureName,
                         builder.getStringAttr(arch));
  auto isSupported = [&](Operation &op) {
    return !isLink(&op) || succeeded(readChain(ArrayRef{&op}));
  };
  if (failed(verify(*function)) ||
      (isOneKernel ? failed(readChain(*function))
                   : !llvm::all_of(function->getOps(), isSupported)))
    return makeInputError("{0}", message);
  return Source{"product.mlir", print(*function)};
}

Expected<Source> qgemm::writeSource(const Problem &problem, StringRef arch) {
  return write(problem, /*isOneKernel=*/true, nullptr, arch);
}

Expected<Source> qgemm::writeProgram(const Problem &problem) {
  return write(problem, /*isOneKernel=*/false);
}

Expected<Source> qgemm::writeProgram(const Problem &quantizer,
                                     const Problem &product) {
  return write(product, /*isOneKernel=*/false, &quantizer);
}

static Expected<Chain> parseChain(Session &session, const Source &source) {
  Expected<func::FuncOp> function = session.parse(source);
  if (!function)
    return function.takeError();
  FailureOr<Chain> chain = readChain(*function);
  if (failed(chain))
    return session.takeError();
  return *chain;
}

Expected<SourceSummary> qgemm::summarize(const Source &source,
                                         StringRef schedule) {
  Session session;
  Expected<Chain> chain = parseChain(session, source);
  if (!chain)
    return chain.takeError();
  ScheduleAttr given =
      chain->matmul ? chain->matmul.getScheduleAttr() : nullptr;
  if (!schedule.empty())
    if (Error error = session.parseSchedule(schedule).moveInto(given))
      return error;
  auto function = cast<func::FuncOp>(session.module->getBody()->front());
  return SourceSummary{chain->problem, chain->m, function.getName().str(),
                       given ? printSchedule(given) : "",
                       getNamedArch(function)};
}

Expected<std::vector<std::string>>
qgemm::rankSchedules(const Problem &problem, const CompileOptions &options) {
  Expected<Target> target = getTarget(options);
  if (!target)
    return target.takeError();
  if (!problem.multiplies)
    return makeInputError("only a product has schedules");
  Session session;
  Expected<ScheduleAttr> given = session.parseSchedule(options.schedule);
  if (!given)
    return given.takeError();
  Expected<std::vector<Schedule>> ranked =
      searchSchedules(problem, options.expectedM, *given, *target);
  if (!ranked)
    return ranked.takeError();
  std::vector<std::string> texts;
  for (const Schedule &schedule : *ranked)
    texts.push_back(printSchedule(schedule.getAttribute(&session.context)));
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
  }
  llvm_unreachable("unknown kind of parameter");
}

static KernelInfo describeKernel(func::FuncOp kernel, const Problem &problem) {
  LaunchShape launch = LaunchShape::get(kernel);
  KernelInfo info;
  info.name = kernel.getName();
  info.problem = problem;
  info.threads = launch.threads;
  info.sharedBytes = launch.sharedBytes;
  info.clusterSize = launch.clusterSize;
  info.workRows = launch.workRows;
  info.workColumns = launch.workColumns;
  info.persistent = launch.persistent;
  info.overlaps = launch.overlaps;
  info.splits = launch.splits;
  info.scratchBytes = launch.scratchBytes;
  // A product leaves an SM's second place to a launch that overlaps it.
  info.blocksPerSm =
      problem.multiplies && launch.overlaps ? 1 : launch.occupancy;
  for (auto [index, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    auto meaning = kernel.getArgAttrOfType<qthread::ParameterAttr>(
        index, qthread::QThreadDialect::ParameterAttrHelper::getNameStr());
    KernelParameter &parameter = info.parameters.emplace_back();
    parameter.kind = getKind(meaning.getKind());
    parameter.operand = problem.getOperands()[meaning.getOperand()];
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
  SmallVector<MatmulOp> products = collect<MatmulOp>(*session.module);
  if (!options.schedule.empty()) {
    if (products.size() != 1)
      return makeInputError("a schedule is for one product, but there are {0}",
                            products.size());
  }
  for (MatmulOp product : products) {
    auto own = options.kernelSchedules.find(
        product->getParentOfType<func::FuncOp>().getName().str());
    StringRef text =
        own == options.kernelSchedules.end() ? options.schedule : own->second;
    if (text.empty())
      continue;
    Expected<ScheduleAttr> given = session.parseSchedule(text);
    if (!given)
      return given.takeError();
    product.setScheduleAttr(*given);
  }
  PassManager passes(&session.context);
  passes.addNestedPass<func::FuncOp>(createSelectSchedulePass(
      {options.expectedM, options.arch, target.card.capability,
       target.card.multiprocessors}));
  if (failed(passes.run(*session.module)))
    return session.takeError();
  if (!products.empty())
    schedule = printSchedule(products.front().getScheduleAttr());

  return Error::success();
}

Error Compilation::State::lower(const CompileOptions &options) {
  // Attributes of other dialects could change how a kernel is launched.
  (*session.module)->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  for (func::FuncOp function : collect<func::FuncOp>(*session.module)) {
    function->setDiscardableAttrs(
        NamedAttribute(QGemmDialect::architectureName,
                       StringAttr::get(&session.context, options.arch)));
    if (holdsChain(function))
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
                                               Output output, bool fuse) {
  State state;
  Expected<func::FuncOp> function = state.session.parse(source);
  if (!function)
    return function.takeError();
  OwningOpRef<func::FuncOp> whole = function->clone();
  if (!getNamedArch(*whole).empty())
    (*whole)->setAttr(QGemmDialect::architectureName,
                      StringAttr::get(&state.session.context, options.arch));
  if (Error error = state.session.cut(*function, fuse))
    return error;
  if (Error error = state.choose(options))
    return error;
  for (auto [product, scheduled] : llvm::zip_equal(
           collect<MatmulOp>(*whole), collect<MatmulOp>(*state.session.module)))
    product.setScheduleAttr(scheduled.getScheduleAttr());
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
  Expected<Chain> chain = parseChain(state->session, source);
  if (!chain)
    return chain.takeError();
  auto kernel = cast<func::FuncOp>(state->session.module->getBody()->front());
  if (Error error = state->choose(options))
    return error;
  if (Error error = state->lower(options))
    return error;
  state->kernel = kernel;
  state->info = describeKernel(kernel, chain->problem.getPacked());
  if (Operation *prologue = kernel->getPrevNode())
    state->info.prologue = std::make_shared<KernelInfo>(
        describeKernel(cast<func::FuncOp>(prologue), state->info.problem));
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

Card Compilation::getCard() const { return state->target.card; }

const std::string &Compilation::getSchedule() const { return state->schedule; }

Operation *Compilation::getThreadKernel() const { return state->kernel; }

Operation *Compilation::getThreadPrologue() const {
  return state->kernel->getPrevNode();
}

Expected<std::string> Compilation::emitPtx() const {
  return state->emit(BackendOutput::Ptx);
}
