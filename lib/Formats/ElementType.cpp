//===- ElementType.cpp - Scalar types of operands -------------------------===//

#include "qgemm/Formats/ElementType.h"

#include <array>

using namespace qgemm;

namespace {
struct Traits {
  std::string_view name;
  int bits;
  /// Significant bits, and the exponents of the lowest and the highest bit.
  int precision;
  int lowest;
  int highest;
};
} // namespace

static Traits getTraits(ElementType type) {
  static constexpr std::array<Traits, 13> table{{{"e4m3", 8, 4, -9, 8},
                                                 {"e5m2", 8, 3, -16, 15},
                                                 {"f16", 16, 11, -24, 15},
                                                 {"bf16", 16, 8, -133, 127},
                                                 {"f32", 32, 24, -149, 127},
                                                 {"e2m1", 4, 2, -1, 2},
                                                 {"e8m0", 8, 1, -127, 127},
                                                 {"u4", 4, 4, 0, 3},
                                                 {"s4", 4, 3, 0, 3},
                                                 {"u8", 8, 8, 0, 7},
                                                 {"s8", 8, 7, 0, 7},
                                                 {"i32", 32, 31, 0, 31},
                                                 {"i64", 64, 63, 0, 63}}};
  return table[static_cast<size_t>(type)];
}

std::string_view qgemm::getName(ElementType type) {
  return getTraits(type).name;
}

int qgemm::getBitWidth(ElementType type) { return getTraits(type).bits; }

int qgemm::getByteWidth(ElementType type) {
  return (getBitWidth(type) + 7) / 8;
}

bool qgemm::isInteger(ElementType type) { return type >= ElementType::U4; }

bool qgemm::holdsExactly(ElementType wide, ElementType narrow) {
  Traits outer = getTraits(wide);
  Traits inner = getTraits(narrow);
  return outer.precision >= inner.precision && outer.lowest <= inner.lowest &&
         outer.highest >= inner.highest;
}
