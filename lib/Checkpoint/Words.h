//===- Words.h - Codes that do not keep to one word -------------*- C++ -*-===//

#ifndef QGEMM_LIB_CHECKPOINT_WORDS_H
#define QGEMM_LIB_CHECKPOINT_WORDS_H

#include <cstdint>
#include <span>
#include <vector>

namespace qgemm {

/// A matrix of 32-bit words, each of whose lines packs `length` codes. No
/// `BitLayout` describes it, as the parts of a code may lie far apart.
struct Words {
  /// A byte for each code, with `add` added modulo their range. It has a row
  /// for each line, unless `transposes`.
  std::vector<uint8_t> unpack(int add, bool transposes) const;

  std::span<const uint8_t> bytes;
  int bits;
  int64_t lines;
  int64_t length;
  /// A line is a column of the words, and not a row.
  bool runsDown;
  /// Each 32 codes are cut into planes of 4, 2 and 1 bits, the lowest first.
  /// Otherwise a line is one stream of bits.
  bool isPlanar = false;
};

} // namespace qgemm

#endif // QGEMM_LIB_CHECKPOINT_WORDS_H
