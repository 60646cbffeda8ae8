//===- Session.cpp - A context whose diagnostics become errors ------------===//

#include "qgemm/Compiler/Session.h"

#include "Backend.h"
#include "Nesting.h"
#include "qgemm/Compiler/PassPipeline.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Transforms/FusionGroup.h"
#include "qgemm/Transforms/Passes.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace qgemm;

static constexpr StringLiteral schedulePrefix = "#qgemm.schedule<";

Session::Session() : context(MLIRContext::Threading::DISABLED) {
  DialectRegistry registry;
  registerDialects(registry);
  registerBackendDialects(registry);
  context.appendDialectRegistry(registry);
  context.loadDialect<QGemmDialect, func::FuncDialect>();
  context.printOpOnDiagnostic(false);
}

llvm::Error Session::takeError() {
  return makeInputError("{0}", StringRef(std::exchange(log, {})).rtrim());
}

llvm::Expected<func::FuncOp> Session::parse(const Source &source) {
  if (isBytecode(llvm::MemoryBufferRef(source.text, source.name)))
    return makeInputError("{0} is bytecode, but must be text", source.name);
  if (llvm::Error error = checkNesting(source.name, source.text))
    return error;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(source.text, source.name), SMLoc());
  bare.reset();
  if (source.name.empty())
    bare.emplace(&context, [this](Diagnostic &diagnostic) {
      if (log.empty())
        log = diagnostic.str();
    });
  module = parseSourceString<ModuleOp>(source.text, &context, source.name);
  if (!module)
    return takeError();
  Block &body = *module->getBody();
  if (!llvm::hasSingleElement(body) || !isa<func::FuncOp>(body.front()))
    return makeInputError("{0} must hold one func.func and nothing else",
                          source.name);
  auto function = cast<func::FuncOp>(body.front());
  // Tiling puts it there, and would overwrite this one.
  if (function->hasAttr(QGemmDialect::scheduleName)) {
    function.emitOpError("has a schedule, which belongs on its qgemm.matmul");
    return takeError();
  }
  if (failed(formMaps(function)))
    return takeError();
  return function;
}

llvm::Expected<FusionGroup> Session::parseKernel(const Source &source) {
  llvm::Expected<func::FuncOp> function = parse(source);
  if (!function)
    return function.takeError();
  FailureOr<FusionGroup> group = readKernel(*function);
  if (failed(group))
    return takeError();
  return std::move(*group);
}

llvm::Expected<GemmSpec> Session::parseGemm(const Source &source) {
  llvm::Expected<FusionGroup> group = parseKernel(source);
  if (!group)
    return group.takeError();
  if (!group->gemm)
    return makeInputError("only a GEMM has schedules");
  return *group->gemm;
}

llvm::Error Session::cut(func::FuncOp function, const FusionOptions &fusion) {
  if (!holdsSource(function)) {
    function.emitOpError("has no matmul, or any other op that makes a kernel");
    return takeError();
  }
  FusePassOptions options;
  options.separate = fusion.separate;
  options.bareGemms = fusion.bareGemms;
  if (const std::optional<CompileOptions> &aim = fusion.costFor) {
    llvm::Expected<Target> target = getTarget(*aim);
    if (!target)
      return target.takeError();
    options.expectedM = aim->expectedM;
    options.arch = aim->arch;
    options.capability = target->card.capability;
    options.multiprocessors = target->card.multiprocessors;
  }
  PassManager passes(&context);
  passes.addPass(createFusePass(options));
  return failed(passes.run(*module)) ? takeError() : llvm::Error::success();
}

llvm::Expected<ScheduleAttr> Session::parseSchedule(StringRef text) {
  if (llvm::Error error = checkNesting("the schedule", text))
    return error;
  if (text.contains('>'))
    return makeInputError(
        "the schedule '{0}' must be its knobs alone, without angle brackets",
        text);
  std::string cause;
  ScopedDiagnosticHandler firstError(&context, [&](Diagnostic &diagnostic) {
    if (cause.empty())
      cause = diagnostic.str();
  });
  Attribute schedule =
      parseAttribute((schedulePrefix + text + ">").str(), &context);
  if (!schedule)
    return makeInputError("cannot read the schedule '{0}': {1}", text, cause);
  return cast<ScheduleAttr>(schedule);
}

llvm::Expected<Target> qgemm::getTarget(const CompileOptions &options) {
  llvm::Expected<const Architecture *> architecture =
      toExpected(findArchitecture(options.arch));
  if (!architecture)
    return architecture.takeError();
  GpuModel card = options.card.value_or((*architecture)->typicalCard);
  if (!(*architecture)->runsOn(card.capability))
    return makeInputError("a card of compute capability {0}.{1} cannot run {2}",
                          card.capability / 10, card.capability % 10,
                          options.arch);
  if (options.expectedM < 0 || options.expectedM > maxExtent)
    return makeInputError("M is {0}, but must be 0 to {1}", options.expectedM,
                          maxExtent);
  return Target{*architecture, card};
}

std::string qgemm::getNamedArch(func::FuncOp function) {
  auto name =
      function->getAttrOfType<StringAttr>(QGemmDialect::architectureName);
  return name ? name.str() : "";
}

std::string qgemm::print(Operation *op) {
  std::string text;
  llvm::raw_string_ostream(text) << *op << '\n';
  return text;
}

std::string qgemm::printSchedule(ScheduleAttr schedule) {
  std::string text;
  llvm::raw_string_ostream(text) << Attribute(schedule);
  return StringRef(text).drop_front(schedulePrefix.size()).drop_back().str();
}
