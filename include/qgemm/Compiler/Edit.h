//===- Edit.h - Functions that are made of others ---------------*- C++ -*-===//

#ifndef QGEMM_COMPILER_EDIT_H
#define QGEMM_COMPILER_EDIT_H

#include "qgemm/Formats/Computation.h"

#include "llvm/Support/Error.h"

#include <map>

namespace qgemm {

/// The first `count` results of `first` become the first arguments of `second`,
/// which also shares its live rows. The function takes what `first` does, then
/// the rest of `second`'s; and returns what `second` does, then the rest of
/// `first`'s.
llvm::Expected<Source> append(const Source &first, const Source &second,
                              size_t count);

/// Gives the only GEMM of `whole` the formats and flags of `gemm`, which is one
/// alone, and its epilogue that layout of experts. Arguments are then in the
/// order of their operands.
llvm::Expected<Source> replaceGemm(const Computation &whole,
                                   const Computation &gemm);

/// Changes the type of the first operand of a function with no GEMM.
llvm::Expected<Source> setInputType(const Computation &whole, ElementType type);

/// Sets the `qgemm.alignment` of those operands.
llvm::Expected<Source> setAlignments(const Computation &whole,
                                     const std::map<Operand, int> &bytes);

} // namespace qgemm

#endif // QGEMM_COMPILER_EDIT_H
