//===- ElementType.h - Scalar types of operands -----------------*- C++ -*-===//

#ifndef QGEMM_FORMATS_ELEMENTTYPE_H
#define QGEMM_FORMATS_ELEMENTTYPE_H

#include <cstdint>
#include <string_view>

namespace qgemm {

enum class ElementType : uint8_t { E4M3, F16, BF16, F32 };

/// The name that flags and messages use: "e4m3", "f16", "bf16" or "f32".
std::string_view getName(ElementType type);

int getByteWidth(ElementType type);

} // namespace qgemm

#endif // QGEMM_FORMATS_ELEMENTTYPE_H
