//===- CaseFile.h - One operation's operands in a file ----------*- C++ -*-===//
//
// A case file is a safetensors file whose tensors are named for the operands of
// one operation. docs/tools.md lists the operations and their layouts.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_RUNNER_CASEFILE_H
#define QGEMM_RUNNER_CASEFILE_H

#include "qgemm/Reference/Operands.h"
#include "qgemm/Support/Safetensors.h"

#include <optional>

namespace qgemm {

/// Copies the operands out of `file`. If `op` is empty the metadata names it.
llvm::Expected<Operands> parseCase(const Safetensors &file,
                                   llvm::StringRef op = {});

/// As `parseCase`, with `path` in each message.
llvm::Expected<Operands> readCase(llvm::StringRef path,
                                  llvm::StringRef op = {});

/// Writes a file whose one tensor, `out`, is `output`.
llvm::Error writeOutput(llvm::StringRef path, const Matrix &output);

} // namespace qgemm

#endif // QGEMM_RUNNER_CASEFILE_H
