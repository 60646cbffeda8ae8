//===- ElementType.h - Scalar types of operands -----------------*- C++ -*-===//

#ifndef QGEMM_BASE_ELEMENTTYPE_H
#define QGEMM_BASE_ELEMENTTYPE_H

#include <cstdint>
#include <span>
#include <string_view>

namespace qgemm {

enum class ElementType : uint8_t {
  E4M3,
  E5M2,
  F16,
  BF16,
  F32,
  E2M1,
  E8M0,
  /// Normal floats: 16 quantiles of a Gaussian, from -1 to 1.
  NF4,
  U2,
  S2,
  U3,
  S3,
  U4,
  S4,
  U5,
  S5,
  U6,
  S6,
  U7,
  S7,
  U8,
  S8,
  I32,
  I64
};

/// The name that flags and messages use: "e4m3", "bf16", "u4" and so on.
std::string_view getName(ElementType type);

int getBitWidth(ElementType type);

/// The bytes of one element of a matrix. A narrower value has a byte to
/// itself, and lies in its low bits; only packing puts such values together.
int getByteWidth(ElementType type);

bool isInteger(ElementType type);
bool isSignedInteger(ElementType type);
/// The type of integer codes of 2 to 8 bits.
ElementType getIntegerCodes(int bits, bool isSigned);

/// The value of each code, if its type is a table and not a number format.
std::span<const float> getTable(ElementType type);

inline bool isFp8(ElementType type) {
  return type == ElementType::E4M3 || type == ElementType::E5M2;
}

/// The value of an element of at most 32 bits, exactly.
double decodeElement(ElementType type, uint32_t bits);

/// The largest finite magnitude.
double getLargest(ElementType type);

/// Whether `wide` holds every finite value of `narrow` exactly.
bool holdsExactly(ElementType wide, ElementType narrow);

} // namespace qgemm

#endif // QGEMM_BASE_ELEMENTTYPE_H
