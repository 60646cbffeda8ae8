//===- CompileTool.cpp - qgemm-compile ------------------------------------===//

#include "ProblemFlags.h"

#include "qgemm/Runner/Assembler.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"

#include "llvm/Support/Process.h"
#include "llvm/Support/WithColor.h"

using namespace llvm;
using namespace qgemm;

namespace {
enum class Stage : uint8_t { Mlir, Llvm, Ptx, Cubin };
} // namespace

static Expected<std::string> emitCubin(const Compilation &compilation) {
  Expected<std::string> ptx = compilation.emitPtx();
  if (!ptx)
    return ptx;
  Expected<Assembly> assembly = assemble(*ptx);
  if (!assembly)
    return assembly.takeError();
  if (std::string slowdowns = findSlowdowns(assembly->log); !slowdowns.empty())
    WithColor::warning(errs(), "qgemm-compile")
        << "the kernel will be slow: " << slowdowns << '\n';
  return std::move(assembly->cubin);
}

static Expected<std::string> emit(const Compilation &compilation, Stage stage) {
  switch (stage) {
  case Stage::Mlir:
    return compilation.getScheduledSource();
  case Stage::Llvm:
    return compilation.emitLlvm();
  case Stage::Ptx:
    return compilation.emitPtx();
  case Stage::Cubin:
    return emitCubin(compilation);
  }
  llvm_unreachable("unknown stage");
}

static Error compile(const ProblemFlags &flags, Stage stage, StringRef output) {
  Expected<Request> request = flags.resolve();
  if (!request)
    return request.takeError();
  if (Error error = checkOutputPath(output, flags.getInputPath()))
    return error;
  if (stage == Stage::Cubin && output == "-" &&
      sys::Process::StandardOutIsDisplayed())
    return makeInputError("a cubin is binary; name a file with -o");

  Expected<Compilation> compilation =
      Compilation::create(request->source, request->options);
  if (!compilation)
    return compilation.takeError();
  Expected<std::string> contents = emit(*compilation, stage);
  if (!contents)
    return contents.takeError();
  return writeFile(output, StringRef(*contents));
}

extern "C" int qgemmCompileMain(int argc, char **argv) {
  removeForeignFlags();
  ProblemFlags problem;
  Flag<Stage> stage(
      "emit", cl::init(Stage::Ptx), cl::desc("What to write"),
      cl::values(
          clEnumValN(Stage::Mlir, "mlir", "the problem, with its schedule"),
          clEnumValN(Stage::Llvm, "llvm", "optimised LLVM IR"),
          clEnumValN(Stage::Ptx, "ptx", "PTX (default)"),
          clEnumValN(Stage::Cubin, "cubin", "machine code; needs ptxas")));
  Flag<std::string> output("o", cl::value_desc("file"), cl::init("-"),
                           cl::desc("Where to write it (standard output)"));
  return runTool(argc, argv, "Compiles a quantized product to a GPU kernel.\n",
                 [&] { return compile(problem, stage, output); });
}
