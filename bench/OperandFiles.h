//===- OperandFiles.h - Our operands, for other libraries -------*- C++ -*-===//

#ifndef QGEMM_BENCH_OPERANDFILES_H
#define QGEMM_BENCH_OPERANDFILES_H

#include "qgemm/Frontend/Problem.h"
#include "qgemm/Reference/Operands.h"

#include "llvm/Support/JSON.h"

namespace qgemm::bench {

/// The output's type, and each input's type, [planes, rows, columns] and
/// blocks, before any packing.
llvm::json::Object describeOperands(const Problem &problem, int64_t m);

/// Writes the weights, or else the other inputs, as safetensors of bytes:
/// [planes, rows, bytes in a row]. Rows of A that are dead in every plane are
/// left off the end.
llvm::Error saveOperands(llvm::StringRef path, const Operands &operands,
                         bool weights);

} // namespace qgemm::bench

#endif // QGEMM_BENCH_OPERANDFILES_H
