//===- ScalarsTest.cpp - Conversions, against APFloat ---------------------===//

#include "qgemm/Support/Scalars.h"

#include "Matchers.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MemoryBuffer.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;

static double decodeOne(ElementType type, uint32_t code) {
  double value = 0;
  decode(type, reinterpret_cast<uint8_t *>(&code), value);
  return value;
}

static uint32_t encodeOne(ElementType type, float value) {
  uint32_t code = 0;
  encode(type, value, reinterpret_cast<uint8_t *>(&code));
  return code;
}

TEST(Scalars, KnowsTheEndsOfE4M3) {
  EXPECT_EQ(decodeOne(ElementType::E4M3, 0x7E), 448);
  EXPECT_EQ(decodeOne(ElementType::E4M3, 0x81), -0x1p-9);
  EXPECT_EQ(encodeOne(ElementType::E4M3, 1e9), 0x7EU);
  EXPECT_EQ(encodeOne(ElementType::E4M3, -0x1p-10), 0x80U);
}

TEST(Scalars, KnowsTheEndsOfE5M2) {
  EXPECT_EQ(decodeOne(ElementType::E5M2, 0x7B), 57344);
  EXPECT_EQ(decodeOne(ElementType::E5M2, 0xFC), -INFINITY);
  EXPECT_EQ(decodeOne(ElementType::E5M2, 0x01), 0x1p-16);
  EXPECT_EQ(encodeOne(ElementType::E5M2, 1e9), 0x7BU);
}

TEST(Scalars, ThePackerReadsEveryCodeAlike) {
  using enum ElementType;
  for (ElementType type : {E4M3, E5M2, F16, BF16, E2M1, E8M0, U4, S4, U8, S8}) {
    NumericLimits limits = getLimits(type);
    EXPECT_EQ(getLargest(type), std::max(limits.largest, -limits.lowest));
    for (uint32_t code = 0; code < 1U << getBitWidth(type); ++code)
      ASSERT_THAT(decodeElement(type, code),
                  testing::NanSensitiveDoubleEq(decodeOne(type, code)))
          << getName(type) << ' ' << code;
  }
}

TEST(Scalars, KnowsEveryE2M1Code) {
  for (auto [code, value] :
       enumerate(std::array{0., .5, 1., 1.5, 2., 3., 4., 6.})) {
    EXPECT_EQ(decodeOne(ElementType::E2M1, code), value);
    EXPECT_EQ(decodeOne(ElementType::E2M1, code + 8), -value);
    EXPECT_EQ(encodeOne(ElementType::E2M1, -value), code + 8);
  }
  for (auto [tie, code] : {std::pair{0.25F, 0U},
                           {0.75, 2},
                           {1.25, 2},
                           {1.75, 4},
                           {2.5, 4},
                           {3.5, 6},
                           {5, 6},
                           {100, 7}})
    EXPECT_EQ(encodeOne(ElementType::E2M1, tie), code) << tie;
}

TEST(Scalars, KnowsEveryE8M0Code) {
  for (int code = 0; code < 255; ++code) {
    float value = std::ldexp(1.0F, code - 127);
    EXPECT_EQ(decodeOne(ElementType::E8M0, code), value);
    EXPECT_EQ(encodeOne(ElementType::E8M0, value), uint32_t(code));
  }
  EXPECT_EQ(encodeOne(ElementType::E8M0, 0), 0U);
}

TEST(Scalars, IntegersSaturateInTwosComplement) {
  EXPECT_EQ(decodeOne(ElementType::S4, 0x08), -8);
  EXPECT_EQ(decodeOne(ElementType::U4, 0xF8), 8);
  EXPECT_EQ(decodeOne(ElementType::S8, 0xFF), -1);
  EXPECT_EQ(decodeOne(ElementType::U8, 0xFF), 255);
  EXPECT_EQ(encodeOne(ElementType::S4, -9), 0x08U);
  EXPECT_EQ(encodeOne(ElementType::S4, 7.5), 0x07U);
  EXPECT_EQ(encodeOne(ElementType::U4, -1), 0U);
  EXPECT_EQ(encodeOne(ElementType::U8, 2.5), 2U);
}

TEST(Scalars, RoundsEveryTieAndItsNeighbours) {
  for (auto [type, semantics] :
       {std::pair{ElementType::E4M3, &APFloat::Float8E4M3FN()},
        {ElementType::E5M2, &APFloat::Float8E5M2()},
        {ElementType::F16, &APFloat::IEEEhalf()},
        {ElementType::BF16, &APFloat::BFloat()}}) {
    for (uint32_t code = 0; std::isfinite(decodeOne(type, code + 1)); ++code) {
      auto low = static_cast<float>(decodeOne(type, code));
      auto tie = static_cast<float>((low + decodeOne(type, code + 1)) / 2);
      for (float value : {low, -tie, tie, std::nextafter(tie, 0.0F),
                          std::nextafter(tie, INFINITY)}) {
        APFloat expected(value);
        bool inexact = false;
        expected.convert(*semantics, APFloat::rmNearestTiesToEven, &inexact);
        ASSERT_EQ(encodeOne(type, value),
                  expected.bitcastToAPInt().getZExtValue())
            << getName(type) << ' ' << value;
      }
    }
  }
}

TEST(Scalars, PoisonIsANaNInEveryType) {
  std::vector<uint8_t> poison(4, poisonByte);
  for (ElementType type : {ElementType::E4M3, ElementType::F16,
                           ElementType::BF16, ElementType::F32})
    EXPECT_EQ(countNaNs(type, poison), 4 / getByteWidth(type));
  std::vector<uint8_t> infinity{0x00, 0xFC};
  EXPECT_EQ(countNaNs(ElementType::F16, infinity), 0);
}

TEST(Scalars, OnlyHalvesRoundToInfinity) {
  std::array values{65519.0F, -65520.0F};
  roundTo(ElementType::F16, values);
  EXPECT_THAT(values, testing::ElementsAre(65504, -INFINITY));
  roundTo(ElementType::E5M2, values);
  EXPECT_THAT(values, testing::ElementsAre(57344, -57344));
}

TEST(Scalars, ExponentsRoundUp) {
  EXPECT_EQ(getExponentAbove(0x1p-10F), 117);
  EXPECT_EQ(getExponentAbove(std::nextafter(0x1p-10F, 1.0F)), 118);
}

TEST(Scalars, MatchTheGoldenCasts) {
  StringRef folder = std::getenv("QGEMM_GOLDEN_DIR");
  if (folder.empty())
    GTEST_SKIP() << "needs QGEMM_GOLDEN_DIR";
  auto buffer =
      test::take(readFile((folder + "/ops/scalar_casts.safetensors").str()));
  Safetensors file = test::take(parseSafetensors(buffer->getBuffer()));
  std::vector<double> values(file.tensors["x"].bytes.size() / 4);
  ASSERT_FALSE(values.empty());
  decode(ElementType::F32, file.tensors["x"].bytes.bytes_begin(), values);
  for (size_t index = 0; index < values.size(); ++index) {
    auto value = static_cast<float>(values[index]);
    auto expected = [&](const char *name) {
      return static_cast<uint8_t>(file.tensors[name].bytes[index]);
    };
    EXPECT_EQ(encodeOne(ElementType::E4M3, value), expected("e4m3")) << value;
    EXPECT_EQ(encodeOne(ElementType::E2M1, value), expected("e2m1")) << value;
    EXPECT_EQ(getExponentAbove(value), expected("ue8m0")) << value;
  }
}
