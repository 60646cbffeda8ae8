//===- Program.h - A function as a sequence of kernels ----------*- C++ -*-===//

#ifndef QGEMM_TARGET_PROGRAM_H
#define QGEMM_TARGET_PROGRAM_H

#include "qgemm/Target/Compiler.h"

#include <map>

namespace qgemm {

/// Values are numbered: first the function's arguments, then what the steps
/// write.
struct Program {
  struct Step {
    /// One kernel, for `Compilation::create`.
    Source source;
    Problem problem;
    /// Set if the types fix M.
    std::optional<int64_t> m;
    /// The value of each of the problem's operands. Steps that share one agree
    /// on its storage, and a weight that needs packing is an argument.
    std::map<Operand, int> values;
  };

  /// In the order in which they run.
  std::vector<Step> steps;
  int arguments = 0;
  std::vector<int> results;
  /// The function's `qgemm.arch`, or nothing.
  std::string arch;
};

/// Parses and verifies `source`, and cuts it into kernels.
llvm::Expected<Program> splitProgram(const Source &source, bool fuse = true);

} // namespace qgemm

#endif // QGEMM_TARGET_PROGRAM_H
