//===- ExecutionTest.cpp - What correct kernels compute -------------------===//

#include "Snippet.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <gmock/gmock.h>

using namespace qgemm::sim;
using llvm::formatv;
using testing::HasSubstr;

namespace {
/// Runs each test with copies that land at random, early and late.
class Execution : public testing::TestWithParam<uint64_t> {
protected:
  /// Gives `in` bytes that tell most places apart, then runs.
  static void run(Snippet &snippet) {
    for (auto [i, byte] : llvm::enumerate(snippet.in))
      byte = i % 251 + 1;
    ASSERT_EQ(snippet.run(GetParam()), "");
  }
};
} // namespace

INSTANTIATE_TEST_SUITE_P(Seed, Execution, testing::Values(0, 1, 2));

static const std::string initBarrier = R"(
  scf.if %first { qthread.mbarrier.init %s16384, 1  qthread.fence mbarrier_init }
  qthread.sync cluster )";

static const std::string copyOut = R"(
  %chunk = qthread.load %mine : i32 -> vector<4xi32>
  qthread.store %chunk, %myOut : vector<4xi32>, i64 )";

/// Loads the box at `corner` to shared byte 0, and copies that out as it lies.
static std::string loadBox(const char *corner, int bytes,
                           const char *plane = "") {
  return initBarrier +
         formatv(R"(
    scf.if %first {{
      qthread.mbarrier.arrive %s16384 expect {1}
      qthread.tma.load %inMap[{0}] {2} to %s0 signal %s16384 : !map
    }
    qthread.mbarrier.wait %s16384, %c0)",
                 corner, bytes, plane)
             .str() +
         copyOut;
}

TEST_P(Execution, LanesLoopAndBranchApart) {
  // Fibonacci numbers, which also need the carried values to move at once.
  Snippet snippet{R"(
    %f:2 = scf.for %i = %c0 to %tid step %c1 iter_args(%a = %c0, %b = %c1) -> (i32, i32) : i32 {
      %sum = arith.addi %a, %b : i32
      scf.yield %b, %sum : i32, i32
    }
    %odd = arith.trunci %tid : i32 to i1
    %r = scf.if %odd -> i32 {
      %negated = arith.subi %c0, %f#0 : i32
      scf.yield %negated : i32
    } else {
      scf.yield %f#0 : i32
    }
    qthread.store %r, %myOut : i32, i64)"};
  run(snippet);
  for (int lane = 0, a = 0, b = 1; lane < 32;
       ++lane, a = std::exchange(b, a + b))
    EXPECT_EQ(snippet.getOutput<int>(size_t{16} * lane), lane % 2 ? -a : a);
}

TEST_P(Execution, InactiveLanesMayHoldAnything) {
  // The loaded values take over the registers of the wide ones.
  Snippet snippet{R"(
    %wide = vector.broadcast %in : i64 to vector<8xi64>
    %unused = arith.addi %wide, %wide : vector<8xi64>
    scf.if %first {
      %half = qthread.load %in : i64 -> f16
      %byte = qthread.load %in : i64 -> i8
      %a = arith.extf %half : f16 to f32
      %b = arith.uitofp %byte : i8 to f32
      %r = vector.from_elements %a, %b : vector<2xf32>
      qthread.store %r, %out : vector<2xf32>, i64
    })"};
  run(snippet);
  EXPECT_EQ(snippet.getOutput<float>(0), 0x201p-24);
  EXPECT_EQ(snippet.getOutput<float>(4), 1);
}

TEST_P(Execution, WarpOpsAgreeOnOneLane) {
  Snippet snippet{.body = R"(
    %leader = qthread.uniform %tid
    %elected = qthread.elect
    %one = arith.extui %elected : i1 to i32
    %r = vector.from_elements %leader, %one : vector<2xi32>
    qthread.store %r, %myOut : vector<2xi32>, i64)",
                  .threads = 64};
  run(snippet);
  int elected = 0;
  for (size_t thread = 0; thread < 64; ++thread) {
    EXPECT_EQ(snippet.getOutput<uint32_t>(16 * thread), thread / 32 * 32);
    elected += snippet.getOutput<int>(16 * thread + 4);
  }
  EXPECT_EQ(elected, 2);
}

TEST_P(Execution, ReductionsAreUnsignedAndStayInTheWarp) {
  Snippet snippet{.body = R"(
    %less = arith.subi %tid, %c2 : i32
    %sum = qthread.reduce add %tid
    %most = qthread.reduce max %less
    %r = vector.from_elements %sum, %most : vector<2xi32>
    qthread.store %r, %myOut : vector<2xi32>, i64)",
                  .threads = 64};
  run(snippet);
  for (size_t thread = 0; thread < 64; ++thread) {
    EXPECT_EQ(snippet.getOutput<int>(16 * thread), thread < 32 ? 496 : 1520);
    EXPECT_EQ(snippet.getOutput<int>(16 * thread + 4), thread < 32 ? -1 : 61);
  }
}

TEST_P(Execution, TheFirstWarpsSyncWithoutTheRest) {
  auto exchange = [](const char *sync) {
    return Snippet{.body = formatv(R"(
      %early = arith.cmpi ult, %tid, %c64 : i32
      scf.if %early {{
        qthread.store %tid, %mine : i32, i32
        {0}
        %theirs = arith.xori %mine, %c512 : i32
        %r = qthread.load %theirs : i32 -> i32
        qthread.store %r, %myOut : i32, i64
      }
      qthread.sync block)",
                                   sync),
                   .threads = 96};
  };
  Snippet snippet = exchange("qthread.sync_first 2");
  run(snippet);
  for (size_t thread = 0; thread < 64; ++thread)
    EXPECT_EQ(snippet.getOutput<uint32_t>(16 * thread), thread ^ 32);
  EXPECT_NE(exchange("").run(GetParam()), "");
  EXPECT_THAT(
      exchange("qthread.sync_first 1 qthread.sync block").run(GetParam()),
      HasSubstr("for the first 1 warps"));
  EXPECT_THAT(exchange("qthread.sync_first 3").run(GetParam()),
              HasSubstr("deadlock"));
}

TEST_P(Execution, ATestTellsWhetherAWaitWouldPass) {
  Snippet snippet{initBarrier + R"(
    %parity = arith.andi %tid, %c1 : i32
    %passed = qthread.mbarrier.test %s16384, %parity
    %r = arith.select %passed, %c7, %c9 : i32
    qthread.store %r, %myOut : i32, i64)"};
  run(snippet);
  EXPECT_EQ(snippet.getOutput<int>(0), 9);
  EXPECT_EQ(snippet.getOutput<int>(16), 7);
}

TEST_P(Execution, TmaSwizzlesChunks) {
  // Which chunk of the box each chunk of shared memory holds, in the fourth
  // line of 128 bytes.
  const std::vector<std::pair<int, std::array<size_t, 8>>> patterns{
      {32, {1, 0, 3, 2, 5, 4, 7, 6}},
      {64, {3, 2, 1, 0, 7, 6, 5, 4}},
      {128, {3, 2, 1, 0, 7, 6, 5, 4}}};
  for (const auto &[width, chunks] : patterns) {
    Snippet snippet{.body = loadBox("%c0, %c0", 1024),
                    .threads = 64,
                    .boxRows = 1024 / width,
                    .boxColumns = width,
                    .swizzle = width};
    run(snippet);
    auto getBoxByte = [&](size_t byte) {
      return snippet.in[byte / width * Snippet::columns + byte % width];
    };
    for (auto [place, chunk] : llvm::enumerate(chunks))
      EXPECT_EQ(snippet.out[384 + 16 * place], getBoxByte(384 + 16 * chunk));
    // Only the widest pattern has not yet repeated in the fifth line.
    EXPECT_EQ(snippet.out[512], getBoxByte(width == 128 ? 512 + 64 : 512));
  }
}

TEST_P(Execution, TmaFillsWithZerosOutsideTheMatrix) {
  Snippet snippet{
      .body = loadBox("%c70, %c112", 512), .boxRows = 16, .boxColumns = 32};
  llvm::fill(snippet.out, 0xFF);
  run(snippet);
  for (size_t row = 0; row < 16; ++row)
    for (size_t column = 0; column < 32; ++column)
      ASSERT_EQ(snippet.out[32 * row + column],
                row < 2 && column < 16
                    ? snippet.in[(70 + row) * Snippet::columns + 112 + column]
                    : 0);
}

TEST_P(Execution, TmaLoadsStayInTheirPlane) {
  Snippet snippet{
      .body = loadBox("%c22, %c0", 512, "of %c1"), .boxRows = 32, .planes = 3};
  run(snippet);
  for (size_t row = 0; row < 32; ++row)
    EXPECT_EQ(snippet.out[16 * row],
              row < 2 ? snippet.in[(46 + row) * Snippet::columns] : 0);
  snippet.planes = 0;
  EXPECT_THAT(snippet.run(), HasSubstr("2-D tensor map is given a plane"));
}

TEST_P(Execution, TmaStoresStayInTheirPlane) {
  Snippet snippet{.body = R"(
    %chunk = qthread.load %myIn : i64 -> vector<4xi32>
    qthread.store %chunk, %mine : vector<4xi32>, i32
    qthread.fence async_proxy
    qthread.sync warp
    scf.if %first {
      qthread.tma.store %s0 to %outMap[%c22, %c0] of %c1 : !map
      qthread.tma.commit
      qthread.tma.wait 0
    })",
                  .boxRows = 32,
                  .planes = 3};
  run(snippet);
  EXPECT_EQ(llvm::count_if(snippet.out, std::identity()), 2 * 16);
  EXPECT_EQ(snippet.out[size_t{47} * Snippet::columns], snippet.in[16]);
}

TEST_P(Execution, TmaStoresAreClipped) {
  Snippet snippet{.body = R"(
    %chunk = qthread.load %myIn : i64 -> vector<4xi32>
    qthread.store %chunk, %mine : vector<4xi32>, i32
    qthread.fence async_proxy
    qthread.sync warp
    scf.if %first {
      qthread.tma.store %s0 to %outMap[%c70, %c112] : !map
      qthread.tma.commit
      qthread.tma.wait 0
    })",
                  .boxRows = 16,
                  .boxColumns = 32};
  run(snippet);
  EXPECT_EQ(llvm::count_if(snippet.out, std::identity()), 2 * 16);
  EXPECT_EQ(snippet.out.back(), snippet.in[32 + 15]);
}

TEST_P(Execution, MulticastReachesThePeer) {
  Snippet snippet{.body = initBarrier + R"(
    %sends = arith.cmpi eq, %rank, %c0 : i32
    scf.if %first {
      qthread.mbarrier.arrive %s16384 expect 512
      scf.if %sends {
        qthread.tma.load %inMap[%c0, %c0] to %s0 signal %s16384 multicast 3 : !map
      }
    }
    qthread.mbarrier.wait %s16384, %c0
    scf.if %sends {} else {)" +
                          copyOut + "}",
                  .clusterSize = 2,
                  .boxRows = 4,
                  .boxColumns = 128};
  run(snippet);
  EXPECT_TRUE(
      std::equal(&snippet.in[0], &snippet.in[512], snippet.out.begin()));
}

TEST_P(Execution, RemoteStoresLandInThePeer) {
  for (const char *type : {"vector<4xf32>", "vector<4xi32>"}) {
    std::string exchange = llvm::formatv(R"(
      %sends = arith.cmpi eq, %rank, %c0 : i32
      scf.if %sends {{
        %values = qthread.load %myIn : i64 -> {0}
        qthread.store_remote %values, %mine signal %s16384 in %c1 : {0}
      } else {{
        scf.if %first {{ qthread.mbarrier.arrive %s16384 expect 512 }
        qthread.mbarrier.wait cluster %s16384, %c0 {1} })",
                                         type, copyOut);
    Snippet snippet{.body = initBarrier + exchange, .clusterSize = 2};
    run(snippet);
    EXPECT_TRUE(
        std::equal(&snippet.in[0], &snippet.in[512], snippet.out.begin()));
  }
}

TEST_P(Execution, CopiesFillWithZeros) {
  Snippet snippet{R"(
    qthread.mbarrier.init %mine, 1
    %slot = arith.addi %mine, %c1024 : i32
    %valid = arith.minui %tid, %c16 : i32
    qthread.cp_async %myIn to %slot, %valid of 16
    qthread.cp_async.arrive %mine
    qthread.mbarrier.wait %mine, %c0
    %chunk = qthread.load %slot : i32 -> vector<4xi32>
    qthread.store %chunk, %myOut : vector<4xi32>, i64)"};
  run(snippet);
  for (size_t byte = 0; byte < 512; ++byte)
    ASSERT_EQ(snippet.out[byte], byte % 16 < byte / 16 ? snippet.in[byte] : 0);
}

TEST_P(Execution, StoreMatrixGathersRowsOrColumns) {
  for (bool transposed : {false, true}) {
    Snippet snippet{formatv(R"(
      %values = qthread.load %myIn : i64 -> vector<8xf16>
      qthread.stmatrix {0} %values, %mine : vector<8xf16>
      qthread.sync warp)",
                            transposed ? "transposed" : "")
                        .str() +
                    copyOut};
    run(snippet);
    // Lane 22 holds row 5, columns 4 and 5, of each matrix; this is the second
    // element of its third register.
    size_t held = 16 * 22 + 2 * 5;
    size_t stored = 128 * 2 + 16 * 5 + 2 * 5;
    EXPECT_EQ(snippet.out[stored], snippet.in[held]);
    // And the first, of column 4.
    stored = 128 * 2 + (transposed ? 16 * 4 + 2 * 5 : 16 * 5 + 2 * 4);
    EXPECT_EQ(snippet.out[stored], snippet.in[held - 2]);
  }
}

TEST_P(Execution, LoadMatrixUndoesStoreMatrix) {
  for (const char *transposed : {"", "transposed"}) {
    Snippet snippet{formatv(R"(
      %values = qthread.load %myIn : i64 -> vector<8xf16>
      qthread.stmatrix {0} %values, %mine : vector<8xf16>
      qthread.sync warp
      %loaded = qthread.ldmatrix {0} %mine : vector<4xi32>
      qthread.store %loaded, %myOut : vector<4xi32>, i64)",
                            transposed)};
    run(snippet);
    EXPECT_TRUE(
        std::equal(&snippet.in[0], &snippet.in[512], snippet.out.begin()));
  }
}
