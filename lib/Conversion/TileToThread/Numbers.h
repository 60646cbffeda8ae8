//===- Numbers.h - Narrow numbers, widened by bit operations ----*- C++ -*-===//
//
// Conversion instructions are slow, or missing for these types. Placing a
// code's bits inside a 16-bit float takes one or two logic instructions for a
// pair.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_CONVERSION_TILETOTHREAD_NUMBERS_H
#define QGEMM_LIB_CONVERSION_TILETOTHREAD_NUMBERS_H

#include "Emitter.h"

namespace qgemm {

/// Two codes, each `shift` bits up its half of `word`. Other bits are anything.
struct CodePair {
  Integer word;
  int shift;
  mlir::Type type;
};

constexpr int32_t inEachByte(uint32_t bits) {
  return static_cast<int32_t>(bits * 0x01010101);
}

/// `(word & mask) ^ flip`, as one instruction.
Integer maskAndFlip(Emitter &emit, Integer word, int32_t mask, int32_t flip);
/// `(word & mask) | others`, as one instruction.
Integer maskAndJoin(Emitter &emit, Integer word, int32_t mask, Integer others);
/// The bits of `set` where `mask` has ones, and elsewhere those of `clear`.
Integer selectBits(Emitter &emit, Integer mask, Integer set, Integer clear);

/// The codes' values plus `getIntegerBias`, exactly, as a pair of `half`.
mlir::Value widenIntegers(Emitter &emit, CodePair codes, mlir::FloatType half);
int getIntegerBias(CodePair codes, mlir::FloatType half);

/// The values of e2m1 or e4m3 codes, divided by two to `getExponentGap`.
mlir::Value placeFloats(Emitter &emit, CodePair codes, mlir::FloatType half);
int getExponentGap(mlir::Type type, mlir::FloatType half);

/// `pair` times two to the `exponent`.
mlir::Value shiftPair(Emitter &emit, mlir::Value pair, int exponent);

/// The values of float codes, as a pair of `half`, which holds them exactly.
mlir::Value widenFloats(Emitter &emit, CodePair codes, mlir::FloatType half);

/// Loads `count` neighbours of `type`: one or a vector, with bytes as `i8`.
mlir::Value loadBits(Emitter &emit, mlir::Type type, mlir::Value address,
                     int count);

/// Two loaded bytes, each at the bottom of its half of a word.
CodePair toCodePair(Emitter &emit, mlir::Value bytes, mlir::Type type);

/// One or two loaded floats of `type`, as FP32.
mlir::Value widenToF32(Emitter &emit, mlir::Value bits, mlir::Type type);

mlir::Value splatPair(Emitter &emit, mlir::FloatType type, double value);
/// An `i32` as a pair of 16-bit values, or such a pair as an `i32`.
mlir::Value toPair(Emitter &emit, mlir::Value word, mlir::Type element);
Integer toWord(Emitter &emit, mlir::Value pair);

} // namespace qgemm

#endif // QGEMM_LIB_CONVERSION_TILETOTHREAD_NUMBERS_H
