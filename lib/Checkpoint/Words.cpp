//===- Words.cpp - Codes that do not keep to one word ---------------------===//

#include "Words.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace qgemm;

static constexpr int wordBits = 32;

namespace {
/// Some bits of one of 32 codes.
struct Piece {
  int code;
  int word;
  int from;
  int to;
  int bits;
};
} // namespace

static SmallVector<Piece> listPieces(int bits, bool isPlanar) {
  SmallVector<Piece> pieces;
  for (int code = 0; code < wordBits; ++code) {
    for (int done = 0; done < bits; done += pieces.back().bits) {
      int plane = static_cast<int>(bit_floor<unsigned>(bits - done));
      int bit = isPlanar ? wordBits * done + code * plane : code * bits + done;
      pieces.push_back(
          {code, bit / wordBits, bit % wordBits, done,
           isPlanar ? plane
                    : std::min(bits - done, wordBits - bit % wordBits)});
    }
  }
  return pieces;
}

std::vector<uint8_t> Words::unpack(int add, bool transposes) const {
  SmallVector<Piece> pieces = listPieces(bits, isPlanar);
  int64_t words = divideCeilSigned(length * bits, wordBits);
  std::vector<uint8_t> codes(lines * length);
  for (int64_t first = 0; first < length; first += wordBits) {
    for (int64_t line = 0; line < lines; ++line) {
      std::array<uint32_t, 8> stored{};
      int64_t start = first / wordBits * bits;
      for (int64_t word = start; word < std::min(start + bits, words); ++word)
        stored[word - start] = support::endian::read32le(
            &bytes[4 * (runsDown ? word * lines + line : line * words + word)]);
      std::array<uint32_t, wordBits> values{};
      for (auto [code, word, from, to, count] : pieces)
        values[code] |= (stored[word] >> from & ((1 << count) - 1)) << to;
      for (int64_t at = first; at < std::min(first + wordBits, length); ++at)
        codes[transposes ? at * lines + line : line * length + at] =
            (values[at - first] + add) & ((1 << bits) - 1);
    }
  }
  return codes;
}
