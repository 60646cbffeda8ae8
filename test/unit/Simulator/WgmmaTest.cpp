//===- WgmmaTest.cpp - Descriptors, fragments and the tensor cores' sums --===//

#include "Snippet.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <gmock/gmock.h>

#include <random>

using namespace qgemm::sim;
using llvm::APFloat;
using llvm::formatv;

namespace {

struct Element {
  const char *name;
  /// Null for integers.
  const llvm::fltSemantics *semantics;
  size_t bytes;

  const char *getSumType() const {
    return semantics ? "vector<4xf32>" : "vector<4xi32>";
  }
  llvm::APInt encode(double value) const {
    if (!semantics)
      return {8, static_cast<uint64_t>(std::lround(value)), /*isSigned=*/true};
    APFloat element(value);
    bool inexact = false;
    element.convert(*semantics, APFloat::rmNearestTiesToEven, &inexact);
    return element.bitcastToAPInt();
  }
  void set(Snippet &snippet, size_t row, size_t column, double value) const {
    llvm::StoreIntToMemory(encode(value),
                           &snippet.in[row * Snippet::columns + column * bytes],
                           bytes);
  }
};

struct Product {
  Product(const Element &both) : lhs(both), rhs(both) {}
  Product(const Element &lhs, const Element &rhs) : lhs(lhs), rhs(rhs) {}

  std::string getSignature() const {
    return formatv("as {0}, {1} -> {2}", lhs.name, rhs.name, lhs.getSumType());
  }

  const Element &lhs;
  const Element &rhs;
};

} // namespace

static const Element e4m3{"f8E4M3FN", &APFloat::Float8E4M3FN(), 1};
static const Element e5m2{"f8E5M2", &APFloat::Float8E5M2(), 1};
static const Element s8{"i8", nullptr, 1};
static const Element f16{"f16", &APFloat::IEEEhalf(), 2};
static const Element bf16{"bf16", &APFloat::BFloat(), 2};

static const std::array<Product, 7> products{
    {e4m3, e5m2, {e4m3, e5m2}, {e5m2, e4m3}, s8, f16, bf16}};

/// Multiplies the first 64 rows of `in` by the last 8, over the last 32 bytes
/// of a swizzle's width. `issue` may use %lhs and %rhs, and defines %pending.
/// Each thread stores its four sums.
static Snippet multiply(Product product, int swizzle,
                        const std::string &issue) {
  uint64_t mode = swizzle == 128 ? 1 : swizzle == 64 ? 2 : 3;
  uint64_t layout = mode << 62 | static_cast<uint64_t>(swizzle / 2) << 32;
  return {.body = formatv(R"(
    scf.if %first {{
      qthread.mbarrier.init %s16384, 1
      qthread.fence mbarrier_init
      qthread.mbarrier.arrive %s16384 expect {0}
      qthread.tma.load %inMap[%c0, %c0] to %s0 signal %s16384 : !map
    }
    qthread.sync block
    qthread.mbarrier.wait %s16384, %c0
    %layout = arith.constant {1:x} : i64
    %starts = vector.from_elements %s{2}, %s{3} : vector<2xi32>
    %fours = vector.broadcast %c4 : i32 to vector<2xi32>
    %fields = arith.shrui %starts, %fours : vector<2xi32>
    %wide = arith.extui %fields : vector<2xi32> to vector<2xi64>
    %field:2 = vector.to_elements %wide : vector<2xi64>
    %lhs = arith.ori %layout, %field#0 : i64
    %rhs = arith.ori %layout, %field#1 : i64
    {4}
    qthread.wgmma.commit
    %sums = qthread.wgmma.wait 0, %pending : {5}
    qthread.store %sums, %myOut : {5}, i64)",
                          72 * swizzle, layout, swizzle - 32, 65 * swizzle - 32,
                          issue, product.lhs.getSumType()),
          .threads = 128,
          .boxRows = 72,
          .boxColumns = swizzle,
          .swizzle = swizzle};
}

static std::string issueFromShared(Product product) {
  return "qthread.wgmma.fence %pending = qthread.wgmma %lhs, %rhs " +
         product.getSignature();
}

/// The usual `ldmatrix` of a left operand, from rows of 32 swizzled bytes.
static const std::string loadFragment = R"(
  %warp = arith.divui %tid, %c32 : i32
  %firstRow = arith.muli %warp, %c16 : i32
  %rowInWarp = arith.remui %tid, %c16 : i32
  %row = arith.addi %firstRow, %rowInWarp : i32
  %rowByte = arith.muli %row, %c32 : i32
  %line = arith.muli %row, %c4 : i32
  %flipped = arith.xori %tid, %line : i32
  %halfByte = arith.andi %flipped, %c16 : i32
  %byte = arith.addi %rowByte, %halfByte : i32
  %address = arith.addi %s0, %byte : i32
  %fragment = qthread.ldmatrix %address : vector<4xi32> )";

static std::string issueFromRegisters(Product product) {
  return " %pending = qthread.wgmma %fragment : vector<4xi32>, %rhs " +
         product.getSignature();
}

/// Small integers have exact sums, and so have all those of i8.
static void expectIntegerProduct(Snippet snippet, Product product) {
  std::mt19937 random(1);
  bool isFloat = product.lhs.semantics;
  int limit = isFloat ? 8 : 128;
  size_t depth = 32 / product.lhs.bytes;
  size_t first = (snippet.swizzle - 32) / product.lhs.bytes;
  std::array<std::array<int, 32>, Snippet::rows> values{};
  for (auto [index, row] : llvm::enumerate(values)) {
    for (size_t k = 0; k < depth; ++k) {
      row[k] = static_cast<int>(random() % 256) % (2 * limit) - limit;
      (index < 64 ? product.lhs : product.rhs)
          .set(snippet, index, first + k, row[k]);
    }
  }
  ASSERT_EQ(snippet.run(), "");

  for (size_t m = 0; m < 64; ++m) {
    for (size_t n = 0; n < 8; ++n) {
      int sum = 0;
      for (size_t k = 0; k < depth; ++k)
        sum += values[m][k] * values[64 + n][k];
      size_t thread = m / 16 * 32 + m % 8 * 4 + n / 2;
      size_t byte = 16 * thread + 4 * (m / 8 % 2 * 2 + n % 2);
      ASSERT_EQ(isFloat ? double{snippet.getOutput<float>(byte)}
                        : snippet.getOutput<int32_t>(byte),
                sum)
          << product.getSignature() << ", swizzle " << snippet.swizzle;
    }
  }
}

TEST(Wgmma, MultipliesWhatTmaLoaded) {
  for (Product product : products)
    for (int swizzle : {32, 64, 128})
      expectIntegerProduct(multiply(product, swizzle, issueFromShared(product)),
                           product);
}

TEST(Wgmma, MultipliesWhatLdmatrixLoaded) {
  for (Product product : products)
    expectIntegerProduct(multiply(product, 32,
                                  loadFragment + "qthread.wgmma.fence" +
                                      issueFromRegisters(product)),
                         product);
}

TEST(Wgmma, TheFenceMustFollowTheLeftOperand) {
  EXPECT_THAT(
      multiply(f16, 32,
               "qthread.wgmma.fence" + loadFragment + issueFromRegisters(f16))
          .run(),
      testing::StartsWith("missing fence: no wgmma.fence follows the "
                          "last access to the left operand"));
}

TEST(Wgmma, IntegerSumsAreCarriedByLoopsAndWrap) {
  Snippet snippet = multiply(s8, 32, R"(
    %largest = arith.constant dense<2147483647> : vector<4xi32>
    %start = qthread.pin %largest : vector<4xi32>
    qthread.wgmma.fence
    %pending = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %start)
        -> vector<4xi32> : i32 {
      %next = qthread.wgmma %lhs, %rhs, %sum : vector<4xi32>
          as i8, i8 -> vector<4xi32>
      scf.yield %next : vector<4xi32>
    })");
  for (size_t k = 0; k < 32; ++k) {
    s8.set(snippet, 0, k, -128);
    s8.set(snippet, 64, k, -128);
    s8.set(snippet, 65, k, 127);
  }
  ASSERT_EQ(snippet.run(), "");
  EXPECT_EQ(snippet.getOutput<int32_t>(0),
            INT32_MIN - (1 - 3 * 32 * 128 * 128));
  EXPECT_EQ(snippet.getOutput<int32_t>(4), INT32_MAX - 3 * 32 * 128 * 127);
}

/// `a * b`, plus `small` for each other value of K.
static float addToProduct(Product product, double a, double b, double small) {
  Snippet snippet = multiply(product, 32, issueFromShared(product));
  for (size_t k = 0; k < 32 / product.lhs.bytes; ++k) {
    product.lhs.set(snippet, 0, k, k == 0 ? a : small);
    product.rhs.set(snippet, 64, k, k == 0 ? b : 1);
  }
  EXPECT_EQ(snippet.run(), "");
  return snippet.getOutput<float>(0);
}

TEST(Wgmma, Fp8TermsKeepThirteenFractionBits) {
  for (const Element &lhs : {e4m3, e5m2}) {
    for (const Element &rhs : {e4m3, e5m2}) {
      EXPECT_EQ(addToProduct({lhs, rhs}, 128, 64, 1), 128 * 64 + 31);
      EXPECT_EQ(addToProduct({lhs, rhs}, 128, 128, 1), 128 * 128);
    }
  }
}

TEST(Wgmma, SubnormalsAlignTermsAsTheSmallestNormalValueWould) {
  // 2^-9 is subnormal only in e4m3, where it counts as 2^-6.
  EXPECT_EQ(addToProduct({e4m3, e5m2}, 0x1p-9, 0x1p10, 0x1p-9),
            2 + 31 * 0x1p-9);
  EXPECT_EQ(addToProduct({e4m3, e5m2}, 0x1p-9, 0x1p11, 0x1p-9), 4);
  EXPECT_EQ(addToProduct(e5m2, 0x1p-9, 0x1p11, 0x1p-9), 4 + 31 * 0x1p-9);
  EXPECT_EQ(addToProduct(e5m2, 0x1p-16, 0x1p12, 0x1p-16), 0x1p-4);
}

TEST(Wgmma, SixteenBitTermsKeepTwentyFiveFractionBits) {
  for (const Element &element : {f16, bf16}) {
    // Of the 15, the sum keeps the 12 that a float can.
    EXPECT_EQ(addToProduct(element, 0x1p13, 0x1p12, 1), 0x1p25 + 12);
    EXPECT_EQ(addToProduct(element, 0x1p13, 0x1p13, 1), 0x1p26);
  }
}

TEST(Wgmma, InfinitiesAndNansSpread) {
  EXPECT_EQ(addToProduct(f16, HUGE_VAL, -2, 1), -HUGE_VAL);
  EXPECT_EQ(addToProduct({e4m3, e5m2}, -448, HUGE_VAL, 1), -HUGE_VAL);
  EXPECT_TRUE(std::isnan(addToProduct(bf16, HUGE_VAL, 0, 1)));
  EXPECT_TRUE(std::isnan(addToProduct(e5m2, HUGE_VAL, 1, -HUGE_VAL)));
  EXPECT_TRUE(std::isnan(addToProduct(e4m3, NAN, 0, 1)));
  EXPECT_TRUE(std::isnan(addToProduct({e5m2, e4m3}, NAN, 1, 1)));
}
