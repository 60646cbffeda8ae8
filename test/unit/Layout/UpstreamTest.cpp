//===- UpstreamTest.cpp - Layouts, against their formulas -----------------===//

#include "qgemm/Layout/Upstream.h"

#include <gmock/gmock.h>

#include <array>
#include <functional>
#include <random>

using namespace qgemm;
using namespace qgemm::upstream;

namespace {
/// Random bytes, read as a matrix of N channels by K columns.
class Upstream : public testing::Test {
protected:
  static constexpr int channels = 128;
  static constexpr int columns = 34;

  Upstream() { std::ranges::generate(bytes, std::mt19937(1)); }

  uint32_t getWord(int index) const {
    uint32_t word = 0;
    for (int byte = 0; byte < 4; ++byte)
      word |= uint32_t{bytes[4 * index + byte]} << 8 * byte;
    return word;
  }
  static uint32_t field(uint32_t word, int index, int bits) {
    return word >> index * bits & ((1U << bits) - 1);
  }

  void expect(const BitLayout &layout,
              const std::function<uint32_t(int, int)> &formula) const {
    StoredMatrix matrix{bytes, layout};
    ASSERT_TRUE(matrix.holds(channels, columns));
    for (int n = 0; n < channels; ++n)
      for (int k = 0; k < columns; ++k)
        ASSERT_EQ(matrix.read(layout.rows.locate(n) + layout.columns.locate(k)),
                  formula(n, k))
            << "at " << n << ", " << k;
  }

  std::array<uint8_t, size_t{4} * channels * columns> bytes{};
};
} // namespace

TEST_F(Upstream, Gptq) {
  for (int bits : {4, 8}) {
    int each = 32 / bits;
    expect(getGptqCodes(bits, channels), [&](int n, int k) {
      return field(getWord(k / each * channels + n), k % each, bits);
    });
    uint32_t ones = bits == 4 ? 0x11111111 : 0x01010101;
    for (GptqVersion version : {GptqVersion::V1, GptqVersion::V2})
      expect(getGptqZeros(bits, channels, version), [&](int n, int group) {
        uint32_t word = getWord((group * channels + n) / each);
        return field(word + (version == GptqVersion::V1 ? ones : 0), n % each,
                     bits);
      });
  }
}

TEST_F(Upstream, Awq) {
  expect(getAwqCodes(channels), [&](int n, int k) {
    return field(getWord((k * channels + n) / 8),
                 std::array{0, 4, 1, 5, 2, 6, 3, 7}[n % 8], 4);
  });
}

TEST_F(Upstream, CompressedTensors) {
  for (int bits : {4, 8}) {
    int each = 32 / bits;
    auto toSigned = [&](uint32_t code) {
      return field(code - (1 << (bits - 1)), 0, bits);
    };
    expect(getCompressedTensorsCodes(bits, columns), [&](int n, int k) {
      int words = (columns + each - 1) / each;
      return toSigned(field(getWord(n * words + k / each), k % each, bits));
    });
    expect(getCompressedTensorsZeros(bits, columns), [&](int n, int group) {
      return toSigned(
          field(getWord(n / each * columns + group), n % each, bits));
    });
  }
}

TEST_F(Upstream, PairsInBytes) {
  expect(getE2M1Pairs(columns), [&](int n, int k) {
    return field(bytes[(n * columns + k) / 2], k % 2, 4);
  });
  expect(getHqqCodes(channels), [&](int n, int k) {
    return field(bytes[k / 2 * channels + n], k % 2, 4);
  });
  expect(getTinygemmCodes(columns), [&](int n, int k) {
    return (field(bytes[(n * columns + k) / 2], 1 - k % 2, 4) - 8) % 16;
  });
}

TEST_F(Upstream, TinygemmScalesAndOffsets) {
  for (int half : {0, 1})
    expect((half == 0 ? getTinygemmScales : getTinygemmOffsets)(channels),
           [&](int n, int group) {
             return field(getWord(group * channels + n), half, 16);
           });
}

TEST_F(Upstream, QServe) {
  expect(getQServeCodes(64), [&](int n, int k) {
    int byte = (n / 32 * 2 + k / 32) * 512 + n % 8 * 64 + k % 16 / 4 * 16 +
               k % 32 / 16 * 8 + n % 16 / 8 * 4 + k % 4;
    return field(bytes[byte], n % 32 / 16, 4);
  });
  expect(getQServeGroups(channels), [&](int n, int group) {
    return bytes[group * channels + n / 32 * 32 + n % 8 * 4 + n % 32 / 8];
  });
}

TEST_F(Upstream, Marlin) {
  expect(getMarlinCodes(channels), [&](int n, int k) {
    int word = k / 16 * 4 * channels + n / 64 * 256 + n % 8 * 32 +
               k % 8 / 2 * 8 + n % 64 / 16 * 2 + n % 16 / 8;
    return field(getWord(word), k % 2 * 2 + k % 16 / 8, 8);
  });
  expect(getMarlinScales(16), [&](int n, int) {
    return field(getWord(n / 32 * 16 + n % 8 / 2 * 4 + n % 32 / 8), n % 2, 16);
  });
}
