//===- Nesting.h - How deeply MLIR's parser would recurse -------*- C++ -*-===//

#ifndef QGEMM_LIB_COMPILER_NESTING_H
#define QGEMM_LIB_COMPILER_NESTING_H

#include "llvm/Support/Error.h"

namespace qgemm {

/// Refuses IR that nests deeply enough to overflow the stack. MLIR's parser and
/// printer have no limit of their own.
llvm::Error checkNesting(llvm::StringRef name, llvm::StringRef text);

} // namespace qgemm

#endif // QGEMM_LIB_COMPILER_NESTING_H
