//===- Tool.cpp - What the command-line tools share -----------------------===//

#include "qgemm/Tools/Tool.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Support/Signals.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/WithColor.h"

#include <csignal>
#include <new>

using namespace llvm;
using namespace qgemm;

static constexpr int runFailed = 1;
static constexpr int badInput = 2;

cl::OptionCategory &qgemm::getToolCategory() {
  static cl::OptionCategory category("Flags");
  return category;
}

void qgemm::removeForeignFlags() {
  SmallPtrSet<cl::Option *, 32> foreign;
  for (const auto &[name, option] : cl::getRegisteredOptions()) {
    if (name == "help")
      option->setDescription("Display these flags");
    else if (name != "h" && name != "version")
      foreign.insert(option);
  }
  for (cl::Option *option : foreign)
    option->removeArgument();
}

[[noreturn]] static void quit(StringRef message, int status) {
  WithColor::error() << message << '\n';
  // Removes temporary files.
  sys::RunInterruptHandlers();
  std::_Exit(status);
}

/// Where LLVM or the allocator would abort, says why and exits.
static void replaceAborts() {
  install_fatal_error_handler(
      [](void *, const char *reason, bool) { quit(reason, runFailed); });
  install_bad_alloc_error_handler(
      [](void *, const char *, bool) { quit("out of host memory", badInput); });
  install_out_of_memory_new_handler();
  // Past a limit on file size, fail the write instead.
  std::signal(SIGXFSZ, SIG_IGN);
}

std::string qgemm::makePrintable(StringRef message) {
  std::string text =
      json::isUTF8(message) ? message.str() : json::fixUTF8(message);
  for (char &character : text)
    if (isASCII(character) && !isPrint(character) && character != '\n' &&
        character != '\t')
      character = '?';
  return text;
}

int qgemm::runTool(int argc, char **argv, StringRef overview,
                   function_ref<Error()> body) {
  replaceAborts();
  allowSignalHandlers();
  cl::SetVersionPrinter(
      [](raw_ostream &stream) { stream << "qgemm " QGEMM_VERSION "\n"; });
  if (!cl::ParseCommandLineOptions(argc, argv, overview, &errs()))
    return badInput;
  Error error = body();
  if (!error)
    return 0;
  int status = error.isA<RunFailure>() ? runFailed : badInput;
  WithColor::error(errs(), sys::path::filename(argv[0]))
      << makePrintable(StringRef(toString(std::move(error))).rtrim()) << '\n';
  return status;
}

Error qgemm::checkOutputPath(StringRef output, StringRef input) {
  if (sys::fs::is_regular_file(output) &&
      sys::fs::equivalent(output, input == "-" ? "/dev/stdin" : input))
    return makeInputError("writing '{0}' would destroy the input", output);
  return checkWritable(output);
}
