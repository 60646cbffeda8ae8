//===- CompileTool.cpp - qgemm-compile ------------------------------------===//

#include "BundleOutput.h"

#include "qgemm/Compiler/Assembler.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"

#include "llvm/Support/Process.h"
#include "llvm/Support/WithColor.h"

using namespace llvm;
using namespace qgemm;

namespace {
enum class Stage : uint8_t { Mlir, Llvm, Ptx, Cubin, Bundle };
} // namespace

static Expected<std::string> makeCubin(StringRef ptx) {
  Expected<Assembly> assembly = assemble(ptx);
  if (!assembly)
    return assembly.takeError();
  if (std::string slowdowns = findSlowdowns(assembly->log); !slowdowns.empty())
    WithColor::warning(errs(), "qgemm-compile")
        << "the kernel will be slow: " << slowdowns << '\n';
  return std::move(assembly->cubin);
}

static Expected<std::string> emit(const Request &request, Stage stage) {
  using enum Compilation::Output;
  Expected<std::string> text = Compilation::emitProgram(
      request.source, request.options,
      std::array{Mlir, Llvm, Ptx, Ptx}[static_cast<size_t>(stage)],
      request.fusion);
  if (!text || stage != Stage::Cubin)
    return text;
  return makeCubin(*text);
}

static Error compile(const ProblemFlags &flags, const TuningFlags &tuning,
                     Stage stage, StringRef output) {
  if (stage >= Stage::Cubin && output == "-" &&
      sys::Process::StandardOutIsDisplayed())
    return makeInputError("the output is binary; name a file with -o");
  if (stage == Stage::Bundle)
    return writeBundle(flags, tuning, output);
  if (flags.namesWholeCheckpoint()) {
    if (output != "-")
      return makeInputError("-o needs --layer, or --emit bundle");
    if (stage != Stage::Ptx)
      return makeInputError("--emit needs --layer, unless it is bundle");
    if (!tuning.getInputPath().empty())
      return makeInputError("--tuning-file needs --layer, or --emit bundle");
    Expected<std::vector<ListedLayer>> layers = flags.listLayers();
    return layers ? printListing(*layers, /*asJson=*/false)
                  : layers.takeError();
  }
  Expected<Request> request = flags.resolve(
      0, /*runsHere=*/false, /*keepsFused=*/!tuning.getInputPath().empty());
  if (!request)
    return request.takeError();
  if (Error error = flags.checkOutput(output))
    return error;
  if (Error error = checkOutputPath(output, tuning.getInputPath()))
    return error;
  if (Error error = tuning.apply(*request, std::nullopt).takeError())
    return error;

  Expected<std::string> contents = emit(*request, stage);
  if (!contents)
    return contents.takeError();
  return writeFile(output, StringRef(*contents));
}

extern "C" int qgemmCompileMain(int argc, char **argv) {
  removeForeignFlags();
  ProblemFlags problem;
  TuningFlags tuning;
  Flag<Stage> stage(
      "emit", cl::init(Stage::Ptx), cl::desc("What to write"),
      cl::values(
          clEnumValN(Stage::Mlir, "mlir", "the problem, with its schedule"),
          clEnumValN(Stage::Llvm, "llvm", "optimised LLVM IR"),
          clEnumValN(Stage::Ptx, "ptx", "PTX (default)"),
          clEnumValN(Stage::Cubin, "cubin", "machine code; needs ptxas"),
          clEnumValN(Stage::Bundle, "bundle",
                     "kernels for every M, for the runtime library")));
  Flag<std::string> output("o", cl::value_desc("file"), cl::init("-"),
                           cl::desc("Where to write it (standard output)"));
  return runTool(argc, argv,
                 "Compiles quantized GEMMs and quantisers to GPU kernels.\n",
                 [&] { return compile(problem, tuning, stage, output); });
}
