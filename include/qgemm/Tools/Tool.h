//===- Tool.h - What the command-line tools share ---------------*- C++ -*-===//

#ifndef QGEMM_TOOLS_TOOL_H
#define QGEMM_TOOLS_TOOL_H

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Error.h"

namespace qgemm {

/// A tool's flags belong to this category. They are made inside its entry
/// point, since every tool lives in one library.
llvm::cl::OptionCategory &getToolCategory();

/// A flag of the running tool.
template <typename T>
struct Flag : llvm::cl::opt<T> {
  template <typename... Modifiers>
  explicit Flag(const Modifiers &...modifiers)
      : llvm::cl::opt<T>(modifiers..., llvm::cl::cat(getToolCategory())) {}

  bool isGiven() const { return this->getNumOccurrences() != 0; }
};

/// A decimal number. LLVM's own parser would take "010" for eight.
template <typename T>
struct NumberFlag : Flag<T> {
  using Flag<T>::Flag;

private:
  bool handleOccurrence(unsigned, llvm::StringRef,
                        llvm::StringRef text) override {
    return text.getAsInteger(10, this->getValue()) &&
           this->error("'" + text + "' is not a whole number in range");
  }
};

/// Unregisters the flags that LLVM's libraries bring. Call it before making the
/// tool's own.
void removeForeignFlags();

/// Parses the flags, runs `body` and prints its error. Returns the exit status:
/// 0, 1 for a RunFailure, or 2 for bad input.
int runTool(int argc, char **argv, llvm::StringRef overview,
            llvm::function_ref<llvm::Error()> body);

/// A diagnostic quotes its source, which may be binary and command a terminal.
std::string makePrintable(llvm::StringRef message);

/// Fails if `output` cannot be written, or if that would destroy `input`.
llvm::Error checkOutputPath(llvm::StringRef output, llvm::StringRef input);

} // namespace qgemm

#endif // QGEMM_TOOLS_TOOL_H
