//===- Compiler.cpp - From the qgemm dialect to PTX -----------------------===//

#include "qgemm/Target/Compiler.h"

#include "Backend.h"
#include "Session.h"
#include "qgemm/Conversion/Passes.h"
#include "qgemm/Schedule/Search.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Target/Pipeline.h"
#include "qgemm/Transforms/Kernel.h"
#include "qgemm/Transforms/Passes.h"
#include "qgemm/Transforms/Product.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace qgemm;
using llvm::Error;
using llvm::Expected;

static std::string print(Operation *op) {
  std::string text;
  llvm::raw_string_ostream(text) << *op << '\n';
  return text;
}

Expected<Source> qgemm::writeSource(const Problem &problem) {
  Session session;
  ImplicitLocOpBuilder builder(UnknownLoc::get(&session.context),
                               &session.context);
  std::string message;
  ScopedDiagnosticHandler firstError(
      &session.context,
      [&](Diagnostic &diagnostic) { message = diagnostic.str(); });
  OwningOpRef<func::FuncOp> function =
      writeProduct(builder, "product", problem);
  if (failed(verify(*function)) || failed(readProduct(*function)))
    return makeInputError("{0}", message);
  return Source{"product.mlir", print(*function)};
}

static Expected<Product> parseProduct(Session &session, const Source &source) {
  Expected<func::FuncOp> function = session.parse(source);
  if (!function)
    return function.takeError();
  FailureOr<Product> product = readProduct(*function);
  if (failed(product))
    return session.takeError();
  return *product;
}

Expected<SourceSummary> qgemm::summarize(const Source &source) {
  Session session;
  Expected<Product> product = parseProduct(session, source);
  if (!product)
    return product.takeError();
  return SourceSummary{product->problem, product->m};
}

static Error checkOptions(const CompileOptions &options) {
  if (options.arch != "sm_90a")
    return makeInputError(
        "the architecture is '{0}', but kernels are generated only for sm_90a",
        options.arch);
  if (options.expectedM < 0 || options.expectedM > maxExtent)
    return makeInputError("M is {0}, but must be 0 to {1}", options.expectedM,
                          maxExtent);
  return Error::success();
}

Expected<std::vector<std::string>>
qgemm::rankSchedules(const Problem &problem, const CompileOptions &options) {
  if (Error error = checkOptions(options))
    return error;
  Session session;
  Expected<ScheduleAttr> given = session.parseSchedule(options.schedule);
  if (!given)
    return given.takeError();
  Expected<std::vector<Schedule>> ranked =
      searchSchedules(problem, options.expectedM, *given);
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
  Expected<std::string> emit(BackendOutput output);

  Session session;
  std::string arch;
  func::FuncOp kernel;
  KernelInfo info;
  std::string schedule;
  std::string scheduledSource;
};

/// A PTX identifier that recalls the user's name for the function.
static std::string getKernelName(StringRef function) {
  std::string name = "qgemm_";
  for (char character : function.take_front(100))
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

Expected<Compilation> Compilation::create(const Source &source,
                                          const CompileOptions &options) {
  if (Error error = checkOptions(options))
    return error;
  auto state = std::make_unique<State>();
  Session &session = state->session;
  Expected<Product> product = parseProduct(session, source);
  if (!product)
    return product.takeError();
  MatmulOp matmul = product->matmul;
  auto kernel = matmul->getParentOfType<func::FuncOp>();
  if (!options.schedule.empty()) {
    Expected<ScheduleAttr> schedule = session.parseSchedule(options.schedule);
    if (!schedule)
      return schedule.takeError();
    matmul.setScheduleAttr(*schedule);
  }

  auto choose = PassManager::on<func::FuncOp>(&session.context);
  choose.addPass(createSelectSchedulePass({options.expectedM}));
  if (failed(choose.run(kernel)))
    return session.takeError();
  state->schedule = printSchedule(matmul.getScheduleAttr());
  state->scheduledSource = print(kernel);

  // Attributes of other dialects could change how the kernel is launched.
  kernel->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  (*session.module)->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  kernel.setName(getKernelName(kernel.getName()));
  PassManager lower(&session.context);
  addKernelPasses(lower, options.twoLevelAccumulation);
  if (failed(lower.run(*session.module)))
    return session.takeError();
  state->arch = options.arch;
  state->kernel = kernel;
  state->info = describeKernel(kernel, product->problem.getPacked());
  if (Operation *prologue = kernel->getPrevNode())
    state->info.prologue = std::make_shared<KernelInfo>(
        describeKernel(cast<func::FuncOp>(prologue), state->info.problem));
  return Compilation(std::move(state));
}

Expected<std::string> Compilation::State::emit(BackendOutput output) {
  OwningOpRef<ModuleOp> module = session.module->clone();
  PassManager passes(&session.context);
  passes.addPass(createThreadToNvvmPass());
  if (failed(passes.run(*module)))
    return session.takeError();
  return runBackend(*module, arch, output);
}

Compilation::Compilation(std::unique_ptr<State> state)
    : state(std::move(state)) {}
Compilation::Compilation(Compilation &&) noexcept = default;
Compilation &Compilation::operator=(Compilation &&) noexcept = default;
Compilation::~Compilation() = default;

const KernelInfo &Compilation::getKernelInfo() const { return state->info; }

const std::string &Compilation::getSchedule() const { return state->schedule; }

const std::string &Compilation::getScheduledSource() const {
  return state->scheduledSource;
}

Operation *Compilation::getThreadKernel() const { return state->kernel; }

Operation *Compilation::getThreadPrologue() const {
  return state->kernel->getPrevNode();
}

Expected<std::string> Compilation::emitLlvm() const {
  return state->emit(BackendOutput::Llvm);
}

Expected<std::string> Compilation::emitPtx() const {
  return state->emit(BackendOutput::Ptx);
}
