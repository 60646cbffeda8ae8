//===- Tables.h - Codes that are looked up in shared memory -----*- C++ -*-===//

#ifndef QGEMM_LIB_CONVERSION_TILETOTHREAD_TABLES_H
#define QGEMM_LIB_CONVERSION_TILETOTHREAD_TABLES_H

#include "Numbers.h"

namespace qgemm {

/// The values of 4-bit codes, from a table that `qtile.tabulate` has filled.
mlir::Value lookUp(Emitter &emit, CodePair codes, Integer table,
                   mlir::FloatType half);

} // namespace qgemm

#endif // QGEMM_LIB_CONVERSION_TILETOTHREAD_TABLES_H
