//===- FaultTest.cpp - Each kind of wrong kernel is named -----------------===//
//
// Ops between `<<` and `>>` are what makes a snippet right. It must run cleanly
// with them, and show the fault without them.
//
//===----------------------------------------------------------------------===//

#include "Snippet.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Regex.h"

#include <gmock/gmock.h>

using namespace qgemm::sim;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

static constexpr uint64_t seeds = 6;

static void expectFault(Snippet snippet, const std::string &kind,
                        const std::string &detail = "") {
  llvm::Regex mend("<<(.*)>>");
  Snippet mended = snippet;
  mended.body = mend.sub("\\1", snippet.body);
  snippet.body = mend.sub("", snippet.body);
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    EXPECT_THAT(snippet.run(seed), AllOf(StartsWith(kind), HasSubstr(detail)))
        << "seed " << seed;
    if (mended.body != snippet.body) {
      EXPECT_EQ(mended.run(seed), "") << "seed " << seed;
    }
  }
}

static const std::string initBarrier = R"(
  scf.if %first { qthread.mbarrier.init %s16384, 1  qthread.fence mbarrier_init }
  qthread.sync cluster )";

/// Fills the first 4096 bytes, and defines %tile as a descriptor of them.
static const std::string fillTile = R"(
  %zeros = arith.constant dense<0> : vector<4xi32>
  %next = arith.addi %mine, %c2048 : i32
  qthread.store %zeros, %mine : vector<4xi32>, i32
  qthread.store %zeros, %next : vector<4xi32>, i32
  qthread.fence async_proxy
  qthread.sync block
  %tile = arith.constant 0x1000080040 : i64 )";

static const std::string wgmma = R"(
  %sums = qthread.wgmma %tile, %tile as f8E4M3FN, f8E4M3FN -> vector<4xf32>
  qthread.wgmma.commit )";

TEST(Fault, NamesTheOpItsLocationAndTheThread) {
  Snippet snippet{.body = R"(
    %unlucky = arith.cmpi eq, %tid, %c45 : i32
    scf.if %unlucky {
      qthread.store %tid, %s32768 : i32, i32
    })",
                  .threads = 64};
  EXPECT_THAT(snippet.run(),
              StartsWith("out of bounds: 4 bytes at shared byte 32768, but the "
                         "block has 32768\n"
                         "  block 0, thread 45: snippet:4:7: qthread.store "));
}

TEST(Fault, UnmodelledOp) {
  expectFault({"%one = arith.constant 1.0 : f32  %r = math.tanh %one : f32"},
              "not modelled", "math.tanh");
  expectFault({"%one = arith.constant 1.0 : f64"}, "not modelled");
  expectFault({R"(%one = arith.constant 1.0 : f8E4M3FN
                  %r = arith.extf %one : f8E4M3FN to f32)"},
              "not modelled", "arith.extf");
}

TEST(Fault, DeadlockSaysWhoWaitsForWhat) {
  expectFault({.body = initBarrier + R"(
    << scf.if %first { qthread.mbarrier.arrive %s16384 } >>
    qthread.mbarrier.wait %s16384, %c0)",
               .threads = 64},
              "deadlock",
              "phase 0 of the barrier at shared byte 16384 of block 0 has 0 of "
              "1 arrivals and 0 of 0 bytes\n  block 0, threads 0-31");
}

TEST(Fault, OversubscribedRegistersDeadlock) {
  expectFault({.body = R"(
    %producer = arith.cmpi ult, %tid, %c128 : i32
    scf.if %producer { << qthread.set_registers 40 >> }
    else { qthread.set_registers increase 232 })",
               .threads = 384},
              "deadlock", "spare registers");
}

TEST(Fault, GlobalAccessOutOfBounds) {
  expectFault({R"(
    %size = arith.constant 9216 : i64
    %end = arith.addi %in, %size : i64
    %r = qthread.load %end : i64 -> i8)"},
              "out of bounds", "reads 1 bytes at byte 9216 of 'in'");
  expectFault({"qthread.store %tid, %myIn : i32, i64"}, "out of bounds",
              "not an output");
  expectFault({initBarrier + "qthread.mbarrier.arrive_remote %s16384 in %c1"},
              "out of bounds", "rank 1 is not in a cluster of 1");
}

TEST(Fault, MisalignedAccess) {
  expectFault({"qthread.store %tid, %s2 : i32, i32"}, "misaligned");
  expectFault({R"(
    %eight = arith.constant 8 : i64
    %odd = arith.addi %in, %eight : i64
    %r = qthread.load %odd : i64 -> vector<4xf32>)"},
              "misaligned");
  for (const char *box : {"[%c0, %c8] to %s0", "[%c0, %c0] to %s64"})
    expectFault({initBarrier + "qthread.tma.load %inMap" + box +
                 " signal %s16384 : !map"},
                "misaligned", "the box");
}

TEST(Fault, UnwrittenSharedMemory) {
  expectFault({R"(
    << qthread.store %tid, %mine : i32, i32 >>
    %r = qthread.load %mine : i32 -> i32)"},
              "read of unwritten memory");
  expectFault({"qthread.mbarrier.wait %s0, %c1"}, "read of unwritten memory",
              "no barrier");
}

TEST(Fault, LanesOfAWarpRace) {
  expectFault({R"(
    qthread.store %tid, %mine : i32, i32
    << qthread.sync warp >>
    %r = qthread.load %s0 : i32 -> i32)"},
              "race", "is read while it may still be being written");
}

TEST(Fault, AClusterSyncOrdersNoStores) {
  expectFault({R"(
    qthread.store %tid, %mine : i32, i32
    qthread.sync cluster
    << qthread.sync block >>
    %r = qthread.load %s0 : i32 -> i32)"},
              "race");
}

TEST(Fault, ABarrierIsUsedBeforeItsInitialisationIsShown) {
  expectFault({R"(
    scf.if %first { qthread.mbarrier.init %s0, 1  qthread.fence mbarrier_init }
    << qthread.sync cluster >>
    qthread.mbarrier.wait %s0, %c1)"},
              "race", "may not be initialised yet");
}

TEST(Fault, OnlyATestThatPassesCountsAsAWait) {
  expectFault({initBarrier + R"(
    scf.if %first {
      qthread.store %tid, %s0 : i32, i32
      << qthread.mbarrier.arrive %s16384 >>
    }
    %passed = qthread.mbarrier.test %s16384, %c0
    %r = qthread.load %s0 : i32 -> i32)"},
              "race");
}

TEST(Fault, CopyIsReadBeforeItsWait) {
  expectFault({R"(
    qthread.cp_async %myIn to %mine, %c16 of 16
    << qthread.cp_async.wait >>
    %r = qthread.load %mine : i32 -> i32)"},
              "race", "qthread.cp_async");
}

TEST(Fault, SlotIsOverwrittenWhileWgmmaReadsIt) {
  expectFault({.body = fillTile + "qthread.wgmma.fence" + wgmma + R"(
    << qthread.wgmma.wait 0 >>
    qthread.sync block
    qthread.store %tid, %mine : i32, i32
    qthread.wgmma.wait 0)",
               .threads = 128},
              "race", "is overwritten while it may still be being read");
}

TEST(Fault, BufferIsOverwrittenWhileTmaStoresIt) {
  expectFault({.body = fillTile + R"(
    scf.if %first {
      qthread.tma.store %s0 to %outMap[%c0, %c0] : !map
      qthread.tma.commit
      << qthread.tma.wait 0 >>
      qthread.store %tid, %s0 : i32, i32
    })",
               .threads = 128},
              "race", "qthread.tma.store");
}

TEST(Fault, AccumulatorIsReadBeforeItsWait) {
  std::string issue = fillTile + "qthread.wgmma.fence" + wgmma;
  expectFault(
      {.body = issue + "qthread.store %sums, %myOut : vector<4xf32>, i64",
       .threads = 128},
      "accumulator in flight");
  expectFault({.body = issue + R"(
    << qthread.wgmma.commit >>
    %done = qthread.wgmma.wait 1, %sums : vector<4xf32>
    qthread.store %done, %myOut : vector<4xf32>, i64)",
               .threads = 128},
              "accumulator in flight");
}

TEST(Fault, MissingWgmmaFence) {
  expectFault({.body = fillTile + "<< qthread.wgmma.fence >>" + wgmma +
                       "qthread.wgmma.wait 0",
               .threads = 128},
              "missing fence", "wgmma.fence");
}

TEST(Fault, MissingProxyFence) {
  expectFault({.body = fillTile + R"(
    qthread.store %tid, %mine : i32, i32
    << qthread.fence async_proxy >>
    qthread.sync block
    qthread.wgmma.fence)" +
                       wgmma + "qthread.wgmma.wait 0",
               .threads = 128},
              "missing fence", "async_proxy");
}

TEST(Fault, TmaOverwritesWhatAThreadReadWithNoProxyFence) {
  expectFault({.body = initBarrier + fillTile + R"(
    %r = qthread.load %mine : i32 -> i32
    << qthread.fence async_proxy >>
    qthread.sync block
    scf.if %first {
      qthread.mbarrier.arrive %s16384 expect 128
      qthread.tma.load %inMap[%c0, %c0] to %s0 signal %s16384 : !map
    }
    qthread.mbarrier.wait %s16384, %c0)",
               .threads = 128},
              "missing fence", "is overwritten by the async proxy");
}

TEST(Fault, MissingInitFence) {
  expectFault({.body = R"(
    scf.if %first { qthread.mbarrier.init %s0, 1  << qthread.fence mbarrier_init >> }
    qthread.sync cluster
    %peer = arith.xori %rank, %c1 : i32
    scf.if %first { qthread.mbarrier.arrive_remote %s0 in %peer }
    qthread.mbarrier.wait %s0, %c0)",
               .clusterSize = 2},
              "missing fence", "mbarrier_init");
}

TEST(Fault, WrongByteCount) {
  auto expectBytes = [](const std::string &bytes) {
    return Snippet{initBarrier +
                   "scf.if %first { qthread.mbarrier.arrive %s16384 expect " +
                   bytes + R"(
      qthread.tma.load %inMap[%c0, %c0] to %s0 signal %s16384 : !map }
      qthread.mbarrier.wait %s16384, %c0)"};
  };
  EXPECT_EQ(expectBytes("128").run(), "");
  expectFault(expectBytes("112"), "wrong byte count", "128 of 112 bytes");
  expectFault(expectBytes("144"), "deadlock", "128 of 144 bytes");
}

TEST(Fault, BlockExitsWhileAPeerNeedsIt) {
  expectFault({.body = initBarrier + R"(
    %peer = arith.xori %rank, %c1 : i32
    scf.if %first { qthread.mbarrier.arrive_remote %s16384 in %peer }
    << qthread.mbarrier.wait %s16384, %c0 >>)",
               .clusterSize = 2},
              "early exit");
}

TEST(Fault, BlockExitsWhileTmaReadsIt) {
  expectFault({.body = fillTile + R"(
    scf.if %first {
      qthread.tma.store %s0 to %outMap[%c0, %c0] : !map
      << qthread.tma.commit >>
      qthread.tma.wait 0
    })",
               .threads = 128},
              "early exit");
}

TEST(Fault, ThreadExitsWhileItsCopyIsInFlight) {
  expectFault({R"(
    qthread.cp_async %myIn to %mine, %c16 of 16
    << qthread.cp_async.wait >>)"},
              "early exit");
}

TEST(Fault, OnlyConstantsAreReadBeforeTheGridWait) {
  for (const char *access : {"%r = qthread.load %myIn : i64 -> i32",
                             "qthread.store %w, %myOut : i32, i64"})
    expectFault({.body = std::string("%w = qthread.load %weights : i64 -> i32 "
                                     "<< qthread.grid.wait >> ") +
                         access,
                 .waitsForGrid = false},
                "access before grid.wait");
}

TEST(Fault, Divergence) {
  expectFault({"scf.if %first { qthread.sync block }"}, "divergence");
  expectFault({.body = R"(
    %early = arith.cmpi ult, %tid, %c32 : i32
    scf.if %early { qthread.wgmma.fence })",
               .threads = 128},
              "divergence", "the whole warpgroup");
}

TEST(Fault, UndefinedBehaviour) {
  expectFault({"%r = arith.divui %c1, %tid : i32"}, "undefined", "thread 0:");
  expectFault({initBarrier + "qthread.mbarrier.wait %s16384, %c2"}, "undefined",
              "parity");
  expectFault({initBarrier + "%r = qthread.load %s16384 : i32 -> i32"},
              "undefined", "holds a barrier");
}
