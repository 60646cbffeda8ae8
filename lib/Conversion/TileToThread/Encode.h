//===- Encode.h - FP32 values to narrow codes -------------------*- C++ -*-===//

#ifndef QGEMM_LIB_CONVERSION_TILETOTHREAD_ENCODE_H
#define QGEMM_LIB_CONVERSION_TILETOTHREAD_ENCODE_H

#include "Emitter.h"

namespace qgemm {

/// Rounds and saturates `values`, and packs the codes in little-endian words,
/// which they fill.
llvm::SmallVector<mlir::Value> encodeWords(Emitter &emit,
                                           llvm::ArrayRef<mlir::Value> values,
                                           mlir::Type type,
                                           bool tiesAway = false);

/// The nearest s8 code.
mlir::Value encodeInt8(Emitter &emit, mlir::Value value, bool tiesAway);

/// The nearest e4m3 code, in an `i8`.
mlir::Value encodeE4M3(Emitter &emit, mlir::Value value);

/// The floats of 16 or 32 bits in `words`, as FP32.
llvm::SmallVector<mlir::Value>
widenWords(Emitter &emit, llvm::ArrayRef<mlir::Value> words, mlir::Type type);

} // namespace qgemm

#endif // QGEMM_LIB_CONVERSION_TILETOTHREAD_ENCODE_H
