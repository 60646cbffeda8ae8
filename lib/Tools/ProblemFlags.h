//===- ProblemFlags.h - The ways to name a problem --------------*- C++ -*-===//

#ifndef QGEMM_TOOLS_PROBLEMFLAGS_H
#define QGEMM_TOOLS_PROBLEMFLAGS_H

#include "VariantFlags.h"

#include "qgemm/Reference/Operands.h"
#include "qgemm/Target/Compiler.h"
#include "qgemm/Tools/Tool.h"

namespace qgemm {

/// A problem, however it was named.
struct Request {
  Source source;
  Problem problem;
  int64_t m = 0;
  CompileOptions options;
  /// Set if a case file gave them.
  std::optional<Operands> operands;
};

/// The flags that qgemm-compile and qgemm-run have in common.
class ProblemFlags {
public:
  ProblemFlags();

  llvm::Expected<Request> resolve() const;
  /// The file that the problem is read from, if any.
  llvm::StringRef getInputPath() const {
    return file.isGiven() ? file.getValue() : inputs.getValue();
  }

private:
  llvm::Error checkCombination() const;
  llvm::Error resolveFile(Request &request) const;
  llvm::Error resolveScheme(Request &request) const;
  llvm::Error resolveCase(Request &request) const;

  Flag<std::string> file;
  Flag<std::string> scheme;
  NumberFlag<int64_t> m;
  NumberFlag<int64_t> n;
  NumberFlag<int64_t> k;
  VariantFlags variant;
  Flag<ElementType> outDtype;
  Flag<bool> bias;
  Flag<bool> fastAccumulation;
  Flag<std::string> inputs;
  Flag<std::string> op;
  Flag<std::string> arch;
  Flag<std::string> schedule;
};

} // namespace qgemm

#endif // QGEMM_TOOLS_PROBLEMFLAGS_H
