//===- Assembler.h - From PTX to a cubin ------------------------*- C++ -*-===//

#ifndef QGEMM_COMPILER_ASSEMBLER_H
#define QGEMM_COMPILER_ASSEMBLER_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <optional>
#include <string>

namespace qgemm {

/// Looks on PATH, then under $CUDA_HOME, which is /usr/local/cuda by default.
std::optional<std::string> findPtxas();

struct Assembly {
  std::string cubin;
  /// What `ptxas --verbose` said.
  std::string log;
};

/// Runs ptxas for `target`, or else for the one that `ptx` names. Several
/// threads may call at once.
llvm::Expected<Assembly> assemble(llvm::StringRef ptx,
                                  llvm::StringRef target = {});

/// The lines of an assembler's log, joined by "; ", that tell of a correct but
/// slow kernel: spills, and the C75xx notes on serialised MMAs. Empty if none.
std::string findSlowdowns(llvm::StringRef log);

} // namespace qgemm

#endif // QGEMM_COMPILER_ASSEMBLER_H
