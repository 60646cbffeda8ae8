//===- OptTool.cpp - qgemm-opt --------------------------------------------===//

#include "../../tools/EntryPoints.h"
#include "Backend.h"
#include "Nesting.h"
#include "qgemm/Compiler/PassPipeline.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Support/Signals.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/WithColor.h"

#include <csignal>

using namespace llvm;
using namespace qgemm;

/// Returns whether the passes succeeded. MLIR's own driver would empty the
/// output before it knew.
static Expected<bool> optimize(StringRef input, StringRef output,
                               mlir::DialectRegistry &registry) {
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  std::string source;
  if (!config.shouldShowDialects() && !config.shouldListPasses())
    if (Error error = readTextFile(input).moveInto(source))
      return error;
  StringRef name = input == "-" ? "<stdin>" : input;
  auto buffer = MemoryBuffer::getMemBufferCopy(source, name);
  if (!mlir::isBytecode(*buffer))
    if (Error error = checkNesting(name, source))
      return error;

  std::string result;
  raw_string_ostream stream(result);
  bool succeeded =
      MlirOptMain(stream, std::move(buffer), registry, config).succeeded();
  // The parts of a split input that did succeed are still shown.
  if (succeeded || output == "-")
    if (Error error = writeFile(output, StringRef(result)))
      return error;
  return succeeded;
}

int qgemmOptMain(int argc, char **argv) {
  InitLLVM llvm(argc, argv);
  allowSignalHandlers();
  // Past a limit on file size, fail the write instead.
  std::signal(SIGXFSZ, SIG_IGN);
  mlir::DialectRegistry registry;
  registerDialects(registry);
  registerBackendDialects(registry);
  registerPasses();
  auto [input, output] = mlir::registerAndParseCLIOptions(
      argc, argv, "Runs qgemm's passes\n", registry);
  Expected<bool> succeeded = optimize(input, output, registry);
  if (succeeded)
    return *succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
  WithColor::error(errs(), "qgemm-opt")
      << toString(succeeded.takeError()) << '\n';
  return EXIT_FAILURE;
}
