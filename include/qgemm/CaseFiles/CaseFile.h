//===- CaseFile.h - One operation's operands in a file ----------*- C++ -*-===//
//
// A case file is a safetensors file whose tensors are named for the operands of
// one operation. docs/tools.md lists the operations and their layouts.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_CASEFILES_CASEFILE_H
#define QGEMM_CASEFILES_CASEFILE_H

#include "qgemm/Frontend/Problem.h"
#include "qgemm/Reference/Operands.h"
#include "qgemm/Support/Safetensors.h"

#include <optional>

namespace qgemm {

struct Case : Operands {
  Problem problem;
  /// The input's axes that together make M, where it may have several.
  std::optional<llvm::SmallVector<int64_t, 4>> rowAxes;
};

/// Copies the operands out of `file`. If `op` is empty the metadata names it.
llvm::Expected<Case> parseCase(const Safetensors &file,
                               llvm::StringRef op = {});

/// As `parseCase`, with `path` in each message.
llvm::Expected<Case> readCase(llvm::StringRef path, llvm::StringRef op = {});

} // namespace qgemm

#endif // QGEMM_CASEFILES_CASEFILE_H
