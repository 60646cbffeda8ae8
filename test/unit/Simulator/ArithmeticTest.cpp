//===- ArithmeticTest.cpp - Scalar and vector ops -------------------------===//

#include "Snippet.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/FormatVariadic.h"

#include <gmock/gmock.h>

#include <numbers>
#include <random>

using namespace qgemm::sim;
using llvm::APFloat;
using llvm::formatv;
using testing::ElementsAre;

/// `op` makes a `result` from %a and %b. Tries it on every pair of `values`.
static void compareWithFolder(const std::string &op, const std::string &type,
                              llvm::ArrayRef<const char *> values,
                              const std::string &result) {
  size_t compared = 0;
  for (const char *a : values) {
    for (const char *b : values) {
      std::string ops = formatv("%a = arith.constant {0} : {2} "
                                "%b = arith.constant {1} : {2} %r = {3}",
                                a, b, type, op);
      std::optional<uint64_t> expected = fold(ops);
      if (!expected)
        continue;
      Snippet snippet{result == "i1"
                          ? ops + " %w = arith.extui %r : i1 to i8 "
                                  "qthread.store %w, %myOut : i8, i64"
                          : ops + " qthread.store %r, %myOut : " + result +
                                ", i64"};
      ASSERT_EQ(snippet.run(), "") << ops;
      ASSERT_EQ(snippet.getOutput<uint64_t>(0), *expected) << ops;
      ++compared;
    }
  }
  EXPECT_GT(compared, values.size()) << op;
}

static constexpr std::array integers{"0", "1", "3", "-7", "13", "127", "-127"};
static constexpr std::array reals{"1.0", "-0.3", "3.1415", "1.0e-7", "6.0e4"};

TEST(Arithmetic, IntegerOpsMatchTheConstantFolder) {
  for (std::string type : {"i8", "i32", "i64"}) {
    for (const char *name :
         {"addi",  "subi",  "muli",      "divui",     "divsi",
          "remui", "remsi", "ceildivui", "ceildivsi", "floordivsi",
          "minsi", "maxsi", "minui",     "maxui",     "andi",
          "ori",   "xori",  "shli",      "shrui",     "shrsi"})
      compareWithFolder(formatv("arith.{0} %a, %b : {1}", name, type), type,
                        integers, type);
    for (const char *name :
         {"eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"})
      compareWithFolder(formatv("arith.cmpi {0}, %a, %b : {1}", name, type),
                        type, integers, "i1");
  }
}

TEST(Arithmetic, FloatOpsMatchTheConstantFolder) {
  for (std::string type : {"f16", "bf16", "f32"})
    for (const char *name :
         {"addf", "subf", "mulf", "divf", "minnumf", "maxnumf"})
      compareWithFolder(formatv("arith.{0} %a, %b : {1}", name, type), type,
                        reals, type);
}

TEST(Arithmetic, ComparisonsAndSignsMatchTheConstantFolder) {
  constexpr std::array values{"0.0", "-0.0", "-0.3", "0x7F800000",
                              "0x7FC00000"};
  for (const char *name : {"oeq", "ogt", "oge", "olt", "ole", "one", "ord",
                           "ueq", "ugt", "uge", "ult", "ule", "une", "uno"})
    compareWithFolder(formatv("arith.cmpf {0}, %a, %b : f32", name), "f32",
                      values, "i1");
  for (std::string type : {"f16", "f32"}) {
    compareWithFolder("math.absf %a : " + type, type, reals, type);
    compareWithFolder("math.copysign %a, %b : " + type, type, reals, type);
  }
}

TEST(Arithmetic, CastsMatchTheConstantFolder) {
  auto compare = [](const char *name, const char *from, const char *to) {
    compareWithFolder(formatv("arith.{0} %a : {1} to {2}", name, from, to),
                      from, from[0] == 'i' ? llvm::ArrayRef(integers) : reals,
                      to);
  };
  compare("extsi", "i8", "i64");
  compare("extsi", "i8", "i32");
  compare("extui", "i32", "i64");
  compare("trunci", "i64", "i16");
  compare("sitofp", "i32", "bf16");
  compare("sitofp", "i8", "f16");
  compare("sitofp", "i64", "f32");
  compare("uitofp", "i32", "f32");
  compare("fptosi", "f32", "i32");
  compare("extf", "f16", "f32");
  compare("extf", "bf16", "f32");
  compare("bitcast", "f32", "i32");
}

/// The bits of %r, which is a `type`.
template <typename Bits>
static Bits evaluate(const std::string &ops, const std::string &type) {
  Snippet snippet{ops + " qthread.store %r, %myOut : " + type + ", i64"};
  EXPECT_EQ(snippet.run(), "");
  return snippet.getOutput<Bits>(0);
}

using Halves = std::array<uint16_t, 4>;

TEST(Arithmetic, TruncationRoundsTiesToEven) {
  // 257 and 259 lie halfway between bf16s. The GPU has only one NaN.
  EXPECT_THAT(evaluate<Halves>(R"(
    %a = arith.constant dense<[257.0, 259.0, 3.4e38, 0xFFC00001]> : vector<4xf32>
    %r = arith.truncf %a : vector<4xf32> to vector<4xbf16>)",
                               "vector<4xbf16>"),
              ElementsAre(0x4380, 0x4382, 0x7F80, 0x7FFF));
}

TEST(Arithmetic, IntegerSumsAreCorrectedAndRoundedToEven) {
  // The first two become 2^24 + 1 and -(2^24 + 3), and the third wraps.
  EXPECT_THAT((evaluate<std::array<float, 4>>(R"(
    %sums = arith.constant dense<[16777211, -16777000, 2147483647, 0]> : vector<4xi32>
    %codes = arith.constant dense<[-2, 73, -1, 0]> : vector<4xi8>
    %zeros = arith.extsi %codes : vector<4xi8> to vector<4xi32>
    %threes = vector.broadcast %c3 : i32 to vector<4xi32>
    %excess = arith.muli %zeros, %threes : vector<4xi32>
    %exact = arith.subi %sums, %excess : vector<4xi32>
    %r = arith.sitofp %exact : vector<4xi32> to vector<4xf32>)",
                                              "vector<4xf32>")),
              ElementsAre(16777216, -16777220, -0x1p31, 0));
}

TEST(Arithmetic, NegationFlipsTheSignOfZeroToo) {
  for (std::string type : {"f16", "bf16", "f32"})
    compareWithFolder("arith.negf %a : " + type, type,
                      {"0.0", "-0.0", "1.0e-7", "-0.3"}, type);
}

TEST(Arithmetic, FmaRoundsOnce) {
  EXPECT_EQ(evaluate<float>(R"(
    %a = arith.constant 4097.0 : f32
    %b = arith.constant -16785408.0 : f32
    %r = math.fma %a, %a, %b : f32)",
                            "f32"),
            1.0F);
}

TEST(Arithmetic, FmaRoundsOnceInSixteenBits) {
  // 7 x 37 lies halfway between two bf16s, and a double cannot hold the sum.
  EXPECT_EQ(evaluate<uint16_t>(R"(
    %a = arith.constant 7.0 : bf16
    %b = arith.constant 37.0 : bf16
    %c = arith.constant -1.0e-30 : bf16
    %r = math.fma %a, %b, %c : bf16)",
                               "bf16"),
            0x4381);
}

using Oracle = APFloat (*)(APFloat &, APFloat &, APFloat &, APFloat &);

/// `op` makes a !t from the random %a, %b and %c of that type, and the f32 %w.
static void compareWithAPFloat(const std::string &type, const std::string &op,
                               Oracle oracle) {
  const llvm::fltSemantics &semantics =
      type == "f16" ? APFloat::IEEEhalf() : APFloat::BFloat();
  std::string body = R"(
    %halves = qthread.load %myIn : i64 -> vector<4x!t>
    %a, %b, %c, %unused = vector.to_elements %halves : vector<4x!t>
    %words = qthread.load %myIn : i64 -> vector<4xf32>
    %w = vector.extract %words[2] : f32 from vector<4xf32>
    %r = )" + op + " qthread.store %r, %myOut : !t, i64";
  for (size_t at = 0; (at = body.find("!t", at)) != std::string::npos;)
    body.replace(at, 2, type);

  std::mt19937 random(1);
  Snippet snippet{.body = body, .threads = 576};
  for (int round = 0; round < 40; ++round) {
    // Sparse bits give subnormals and ties.
    for (uint8_t &byte : snippet.in)
      byte = random() & (round % 2 ? random() : 0xFF);
    ASSERT_EQ(snippet.run(), "");
    for (size_t byte = 0; byte < snippet.in.size(); byte += 16) {
      auto get = [&](const llvm::fltSemantics &format, size_t offset) {
        llvm::APInt bits(APFloat::getSizeInBits(format), 0);
        llvm::LoadIntFromMemory(bits, &snippet.in[byte + offset],
                                bits.getBitWidth() / 8);
        return APFloat(format, bits);
      };
      std::array values{get(semantics, 0), get(semantics, 2), get(semantics, 4),
                        get(APFloat::IEEEsingle(), 8)};
      APFloat expected = std::apply(oracle, values);
      ASSERT_EQ(snippet.getOutput<uint16_t>(byte),
                expected.isNaN() ? 0x7FFF
                                 : expected.bitcastToAPInt().getZExtValue())
          << type << ": " << op;
    }
  }
}

TEST(Arithmetic, SixteenBitFloatsMatchAPFloat) {
  for (const char *type : {"f16", "bf16"}) {
    compareWithAPFloat(type, "arith.subf %a, %b : !t",
                       [](auto &a, auto &b, auto &, auto &) { return a - b; });
    compareWithAPFloat(type, "arith.mulf %a, %b : !t",
                       [](auto &a, auto &b, auto &, auto &) { return a * b; });
    compareWithAPFloat(type, "arith.maxnumf %a, %b : !t",
                       [](auto &a, auto &b, auto &, auto &) {
                         return llvm::maximumnum(a, b);
                       });
    compareWithAPFloat(type, "math.fma %a, %b, %c : !t",
                       [](auto &a, auto &b, auto &c, auto &) {
                         a.fusedMultiplyAdd(b, c, APFloat::rmNearestTiesToEven);
                         return a;
                       });
    compareWithAPFloat(type, "arith.truncf %w : f32 to !t",
                       [](auto &a, auto &, auto &, auto &w) {
                         bool inexact = false;
                         w.convert(a.getSemantics(),
                                   APFloat::rmNearestTiesToEven, &inexact);
                         return w;
                       });
  }
}

TEST(Arithmetic, Fp8IsRoundedAsByAPFloatAndSaturated) {
  for (const auto &[type, semantics] :
       {std::pair("f8E4M3FN", &APFloat::Float8E4M3FN()),
        std::pair("f8E5M2", &APFloat::Float8E5M2())}) {
    Snippet snippet{.body = formatv(R"(
      %high = qthread.load %myIn : i64 -> f32
      %low = arith.constant 0x7FC00000 : f32
      %r = qthread.to_fp8 %low, %high as {0}
      qthread.store %r, %myOut : i16, i64)",
                                    type),
                    .threads = 512};
    // Every exponent and sign, with every tie.
    for (uint32_t first = 0; first < 1 << 14; first += 512) {
      auto getValue = [&](size_t thread) {
        return std::bit_cast<float>(static_cast<uint32_t>(first + thread)
                                    << 18);
      };
      for (size_t thread = 0; thread < 512; ++thread) {
        float value = getValue(thread);
        std::memcpy(&snippet.in[16 * thread], &value, sizeof(value));
      }
      ASSERT_EQ(snippet.run(), "");
      float largest = APFloat::getLargest(*semantics).convertToFloat();
      for (size_t thread = 0; thread < 512; ++thread) {
        APFloat code(std::clamp(getValue(thread), -largest, largest));
        bool inexact = false;
        code.convert(*semantics, APFloat::rmNearestTiesToEven, &inexact);
        ASSERT_EQ(snippet.getOutput<uint16_t>(16 * thread),
                  (code.isNaN() ? 0x7F : code.bitcastToAPInt().getZExtValue())
                          << 8 |
                      0x7F)
            << type << ": " << getValue(thread);
      }
    }
  }
}

TEST(Arithmetic, ApproximationsFlushSubnormals) {
  auto approximate = [](const char *function, const char *value) {
    return evaluate<float>(
        formatv("%a = arith.constant {1} : f32 %r = qthread.approximate {0} %a",
                function, value),
        "f32");
  };
  EXPECT_FLOAT_EQ(approximate("exp2", "0.5"), std::numbers::sqrt2_v<float>);
  EXPECT_EQ(approximate("exp2", "-126.0"), 0x1p-126F);
  EXPECT_EQ(approximate("exp2", "-126.5"), 0);
  EXPECT_EQ(approximate("exp2", "128.0"), HUGE_VALF);
  EXPECT_EQ(approximate("reciprocal", "-4.0"), -0.25F);
  EXPECT_EQ(approximate("reciprocal", "1.0e38"), 0);
  EXPECT_EQ(approximate("reciprocal", "-1.0e-38"), -HUGE_VALF);
}

TEST(Arithmetic, Lop3ReturnsItsTableForTheManualsOperands) {
  for (uint32_t table : {0x00, 0x1A, 0x40, 0xEA, 0x6A})
    EXPECT_EQ(
        evaluate<uint32_t>(
            formatv("%r = qthread.lop3 %c240, %c204, %c170 table {0}", table),
            "i32"),
        table);
  EXPECT_EQ(evaluate<uint32_t>("%r = qthread.lop3 %c240, %c204, %c170 table 1",
                               "i32"),
            0xFFFFFF01);
}

TEST(Arithmetic, Dp2aMultipliesHalvesByTwoBytes) {
  auto dot = [](llvm::StringRef which) {
    return evaluate<uint32_t>(
        formatv("%halves = arith.constant 0x80000003 : i32\n"
                "%bytes = arith.constant 0xFF050207 : i32\n"
                "%addend = arith.constant 100 : i32\n"
                "%r = qthread.dp2a %halves, {0} %bytes, %addend",
                which),
        "i32");
  };
  EXPECT_EQ(dot(""), 3 * 7 + 0x8000 * 2 + 100);
  EXPECT_EQ(dot("high"), 3 * 5 + 0x8000 * 0xFF + 100);
}

TEST(Arithmetic, PrmtPicksBytesOrTheirSigns) {
  auto permute = [](uint32_t selectors) {
    return evaluate<uint32_t>(
        formatv("%low = arith.constant 0x33221100 : i32\n"
                "%high = arith.constant 0x77965544 : i32\n"
                "%by = arith.constant {0} : i32\n"
                "%r = qthread.prmt %low, %high by %by",
                selectors),
        "i32");
  };
  EXPECT_EQ(permute(0x3210), 0x33221100);
  EXPECT_EQ(permute(0x12341746), 0x11774496);
  EXPECT_EQ(permute(0x2FE5), 0x2200FF55);
}

TEST(Arithmetic, VectorsAreRearranged) {
  auto rearrange = [](const std::string &ops) {
    return evaluate<Halves>(R"(
      %v = arith.constant dense<[1, 2, 3, 4]> : vector<4xi16>
      %nine = arith.constant 9 : i16
      %nines = vector.broadcast %nine : i16 to vector<4xi16> )" +
                                ops,
                            "vector<4xi16>");
  };
  EXPECT_THAT(rearrange(R"(
    %e:4 = vector.to_elements %v : vector<4xi16>
    %third = vector.extract %v[2] : i16 from vector<4xi16>
    %r = vector.from_elements %e#3, %nine, %third, %e#0 : vector<4xi16>)"),
              ElementsAre(4, 9, 3, 1));
  EXPECT_THAT(rearrange(R"(
    %r = vector.shuffle %nines, %v [7, 0, 5, 4] : vector<4xi16>, vector<4xi16>)"),
              ElementsAre(4, 9, 2, 1));
  EXPECT_THAT(
      rearrange("%r = vector.insert %nine, %v[1] : i16 into vector<4xi16>"),
      ElementsAre(1, 9, 3, 4));
  EXPECT_THAT(rearrange(R"(
    %s = vector.extract_strided_slice %v {offsets = [1], sizes = [2], strides = [1]}
      : vector<4xi16> to vector<2xi16>
    %r = vector.shuffle %s, %s [1, 0, 2, 3] : vector<2xi16>, vector<2xi16>)"),
              ElementsAre(3, 2, 2, 3));
  EXPECT_THAT(rearrange(R"(
    %w = vector.bitcast %v : vector<4xi16> to vector<2xi32>
    %d = arith.addi %w, %w : vector<2xi32>
    %r = vector.bitcast %d : vector<2xi32> to vector<4xi16>)"),
              ElementsAre(2, 4, 6, 8));
  EXPECT_THAT(rearrange(R"(
    %p = ub.poison : vector<4xi16>
    %r = arith.select %first, %v, %p : vector<4xi16>)"),
              ElementsAre(1, 2, 3, 4));
}
