//===- Program.h - A function as a list of kernels --------------*- C++ -*-===//

#ifndef QGEMM_COMPILER_PROGRAM_H
#define QGEMM_COMPILER_PROGRAM_H

#include "qgemm/Compiler/Compiler.h"

namespace qgemm {

/// Its text is the function as the compiler prints it.
struct Program : Computation {
  /// One kernel, for `Compilation::create`.
  struct Step : KernelSummary {
    /// The program's operand or temporary for each of the kernel's own, with
    /// its weight packed. Steps that share one agree on its storage.
    std::map<Operand, Operand> bindings;
    /// Its M, as a multiple of the program's: top-k on an MoE layer's slots.
    int rowsPerToken = 1;
  };

  /// Adds a temporary that is like `buffer`, which is in the program's M.
  Operand addTemporary(Buffer buffer);
  /// Refuses a program whose kernels cannot all be launched with any one M.
  llvm::Error checkIsLayer() const;

  /// In the order in which they run.
  std::vector<Step> steps;
  /// As in `LayerImage`.
  std::vector<Buffer> temporaries;
};

/// Parses and verifies `source`, and cuts it into kernels. The numbers of its
/// operands do not depend on `fusion`.
llvm::Expected<Program> splitProgram(const Source &source,
                                     const FusionOptions &fusion = {});

} // namespace qgemm

#endif // QGEMM_COMPILER_PROGRAM_H
