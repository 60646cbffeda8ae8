//===- ElementType.cpp - Scalar types of operands -------------------------===//

#include "qgemm/Formats/ElementType.h"

#include <array>

using namespace qgemm;

namespace {
struct Traits {
  std::string_view name;
  int bytes;
};
} // namespace

static Traits getTraits(ElementType type) {
  static constexpr std::array<Traits, 4> table{
      {{"e4m3", 1}, {"f16", 2}, {"bf16", 2}, {"f32", 4}}};
  return table[static_cast<size_t>(type)];
}

std::string_view qgemm::getName(ElementType type) {
  return getTraits(type).name;
}

int qgemm::getByteWidth(ElementType type) { return getTraits(type).bytes; }
