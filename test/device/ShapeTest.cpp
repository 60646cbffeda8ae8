//===- ShapeTest.cpp - Shapes that break other libraries ------------------===//
//
// Every buffer is exactly as large as its operand, so `*Ragged*` is the subset
// to run under compute-sanitizer.
//
//===----------------------------------------------------------------------===//

#include "Flavors.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

TEST(Ragged, ShortLastGroups) {
  EXPECT_TRUE(isCorrect(getProblem("fp8-block", 128, 192), 16));
  EXPECT_TRUE(isCorrect(getProblem("fp8-block", 576, 256), 70));
  EXPECT_TRUE(isCorrect(getProblem("fp8-block", 128, 10944), 8));
}

TEST_P(RaggedFlavor, ShortLastGroups) {
  EXPECT_TRUE(isCorrect(getProblem(128, 192), 16));
  EXPECT_TRUE(isCorrect(getProblem(576, 200), 20));
  EXPECT_TRUE(isCorrect(getProblem(isOnGpu() ? 2048 : 16, 10944), 3));
}

TEST_P(RaggedFlavor, OddSizes) {
  for (auto [rows, columns, m] : {std::tuple{71, 204, 7},
                                  {71, 203, 150},
                                  {8, 16, 7},
                                  {464, 232, 7},
                                  {232, 464, 40},
                                  {1, 1, 2}})
    EXPECT_TRUE(isCorrect(getProblem(rows, columns), m));
}

TEST(Ragged, EveryGroupSize) {
  for (int64_t size : {16, 32, 48, 64, 128, 256})
    for (bool transposed : {false, true})
      for (int64_t m : {4, 70})
        EXPECT_TRUE(isCorrect(
            findScheme("w4a16")->getProblem(80, 600,
                                            {.blocking = perGroup(size),
                                             .zeroPoint = ZeroPoint::Integer,
                                             .transposed = transposed}),
            m));
}

TEST(Ragged, EveryGroupSizeUnderEightBitActivations) {
  for (int64_t size : {32, 64, 96, 256})
    for (StringRef scheme : {"w8a8", "w4a8-group", "w4a8-fp8"})
      for (int64_t m : {4, 70})
        EXPECT_TRUE(isCorrect(findScheme(scheme)->getProblem(
                                  80, 600, {.blocking = perGroup(size)}),
                              m));
}

TEST(Ragged, AnIntegerOffsetMayHaveBlocksOfItsOwn) {
  Problem problem = getProblem("w4a8-group", 80, 600);
  for (Blocking blocking : {perTensor, perRow, perGroup(32)}) {
    problem.b.offset->blocking = blocking;
    EXPECT_TRUE(isCorrect(problem, 4));
  }
}

// Rows take several pieces a thread, then several blocks, and at last more than
// shared memory.
TEST(Ragged, ActOrderGathersRowsOfAnyLength) {
  for (int64_t k : {4099, 17000, 117004})
    EXPECT_TRUE(isCorrect(
        findScheme("w4a16")->getProblem(16, k, {.actOrder = true}), 2));
}

TEST(Ragged, OddSizes) {
  for (StringRef scheme : {"fp8-block", "fp8"})
    for (auto [n, k] :
         {std::pair{71, 204}, {8, 16}, {464, 232}, {232, 464}, {1, 1}})
      for (int64_t m : {7, 150})
        EXPECT_TRUE(isCorrect(getProblem(scheme, n, k), m));
}

TEST(Ragged, TailOfM) {
  Problem rowMajor = getProblem("fp8-block", 256, 384);
  rowMajor.a.scale->blocking.columnMajor = false;
  for (const Problem &problem : {getProblem("fp8-block", 256, 384), rowMajor,
                                 getProblem("fp8", 256, 384)}) {
    // A kernel serves every M, whichever it was chosen for.
    for (int64_t expectedM : {1, 4096}) {
      auto kernel = take(loadKernel(problem, expectedM));
      for (int64_t m : {1, 3, 5, 129}) {
        Operands operands = take(makeRandomOperands(problem, m));
        EXPECT_TRUE(isCorrect(operands, run(*kernel, operands)));
      }
    }
  }
}

// The ring's second round fills the missing rows with zeros.
TEST(Ragged, TailOfMInALongSum) {
  Problem problem = getProblem("fp8-block", 192, 1152);
  if (!getArchitecture().hasTma)
    GTEST_SKIP() << "only TMA leaves rows out";
  for (std::string multicast : {"none", "a", "b"}) {
    auto kernel = take(loadKernel(
        problem, 200,
        "tile = [128, 96, 128], swap = false, warpgroups = 2, stages = 2, "
        "split_k = 1, stream = true, multicast = " +
            multicast));
    for (int64_t m : {5, 200, 330}) {
      Operands operands = take(makeRandomOperands(problem, m));
      EXPECT_TRUE(isCorrect(operands, run(*kernel, operands)));
    }
  }
}

TEST_P(RaggedFlavor, TailOfM) {
  Operands layer = take(makeRandomOperands(getProblem(128, 256), 1));
  for (int64_t expectedM : {1, 4096}) {
    auto kernel = take(loadKernel(*layer.kernel, expectedM));
    ASSERT_OK(kernel->launch({.m = 0}, Ordering::Dependent));
    for (int64_t m : {1, 3, 5, 129}) {
      Operands operands = take(redrawActivations(layer, m));
      EXPECT_TRUE(isCorrect(operands, run(*kernel, operands)));
    }
  }
}

TEST_P(RaggedFlavor, OutputTypesAndBias) {
  Problem problem = getProblem(136, 272);
  problem.bias = problem.output;
  EXPECT_TRUE(isCorrect(problem, 67));
  problem.bias = problem.output = ElementType::F32;
  EXPECT_TRUE(isCorrect(problem, 9));
}

TEST(Ragged, OutputTypesAndBias) {
  for (ElementType output :
       {ElementType::BF16, ElementType::F16, ElementType::F32}) {
    Problem problem = getProblem("fp8-block", 200, 272, output);
    for (auto [bias, m] : {std::pair{output, 9}, {ElementType::F32, 131}}) {
      problem.bias = bias;
      EXPECT_TRUE(isCorrect(problem, m));
    }
  }
}

TEST(Ragged, TensorTokenAndChannelScales) {
  Problem problem = getProblem("fp8", 136, 400);
  for (Blocking a : {perTensor, perRow}) {
    for (Blocking b : {perTensor, perRow}) {
      problem.a.scale->blocking = a;
      problem.b.scale->blocking = b;
      for (bool fast : {false, true}) {
        problem.fastAccumulation = fast;
        EXPECT_TRUE(isCorrect(problem, fast ? 133 : 5));
      }
    }
  }
}

TEST(Ragged, TensorTokenAndChannelFactorsOfIntegers) {
  Problem problem = getProblem("w8a8", 136, 400, ElementType::F32);
  for (Blocking a : {perTensor, perRow}) {
    for (Blocking b : {perTensor, perRow}) {
      problem.a.scale->blocking = a;
      problem.b.scale->blocking = b;
      problem.a.zero.reset();
      EXPECT_TRUE(isCorrect(problem, 5));
      problem.a.zero = Scale{a == b ? ElementType::S8 : ElementType::I32, a};
      EXPECT_TRUE(isCorrect(problem, a == b ? 5 : 133));
    }
  }
}

static void copyWindow(const Matrix &from, int64_t firstRow,
                       int64_t firstColumn, const Matrix &to) {
  const DenseStrides &layout = to.getLayout();
  for (int64_t row = 0; row < layout.rows; ++row)
    llvm::copy(from.getRow(firstRow + row)
                   .slice(firstColumn * getByteWidth(layout.type),
                          layout.getRowBytes()),
               to.getRow(row).begin());
}

/// Part of a GEMM, with the very scales that it overlaps.
static Operands cutShard(const Operands &whole, int64_t firstN, int64_t n,
                         int64_t firstK, int64_t k) {
  using Corner = std::pair<int64_t, int64_t>;
  Problem problem{whole.gemm};
  problem.n = n;
  problem.k = k;
  Corner ofA{0, firstK};
  Corner ofB =
      problem.transposed ? Corner{firstK, firstN} : Corner{firstN, firstK};
  for (auto [format, corner] : {std::pair{&problem.a, ofA}, {&problem.b, ofB}})
    for (std::optional<Scale> *scale :
         {&format->scale, &format->zero, &format->offset})
      if (*scale)
        for (auto [axis, first] :
             {std::pair{&(*scale)->blocking.rows, corner.first},
              {&(*scale)->blocking.columns, corner.second}})
          axis->origin = axis->isWhole() ? 0 : first % axis->size;

  Operands shard = take(Operands::create(problem, whole.m));
  for (Operand operand : problem.getSignature().getInputs()) {
    auto [row, column] = isWeight(operand) ? ofB : ofA;
    if (const Scale *scale = whole.gemm.getScale(operand)) {
      row = scale->blocking.rows.getBlock(row);
      column = scale->blocking.columns.getBlock(column);
      if (scale->blocking.columnMajor)
        std::swap(row, column);
    }
    copyWindow(whole[operand], row, column, shard[operand]);
  }
  // The given sums are of whole rows, so only one shard may count them.
  if (problem.a.sums && firstK != 0)
    shard[Operand::ASums].fill(0);
  return shard;
}

/// Multiplies shards of `width` outputs and `depth` terms, and adds them up.
static void expectShardsToAddUp(Problem problem, int64_t m, int64_t width,
                                int64_t depth) {
  problem.output = ElementType::F32;
  Operands whole = take(makeRandomOperands(problem, m));
  Matrix total = take(Matrix::create(problem.describe(Operand::Out), m));
  total.fill(0);
  for (int64_t firstN = 0; firstN < problem.n; firstN += width) {
    for (int64_t firstK = 0; firstK < problem.k; firstK += depth) {
      Matrix part = take(run(cutShard(whole, firstN, width, firstK, depth)));
      for (int64_t row = 0; row < m; ++row)
        for (int64_t column = 0; column < width; ++column)
          total.set(row, firstN + column,
                    total.get(row, firstN + column) + part.get(row, column));
    }
  }
  EXPECT_TRUE(isCorrect(whole, total))
      << "in shards of " << width << " x " << depth;
}

TEST(Ragged, ShardsThatCutBlocksAddUpToTheWhole) {
  Problem problem = getProblem("fp8-block", 384, 896);
  for (int64_t m : {6, 130}) {
    expectShardsToAddUp(problem, m, problem.n, problem.k / 4);
    expectShardsToAddUp(problem, m, problem.n / 2, problem.k);
  }
}

TEST_P(RaggedFlavor, ShardsThatCutGroupsAddUpToTheWhole) {
  // The second size puts a cut inside a packed square, on both axes.
  for (auto [rows, columns, across, down] :
       {std::tuple{64, 896, 4, 1}, {200, 408, 2, 2}}) {
    // An origin cannot describe a shard of scattered groups.
    Problem problem = dropActOrder(getProblem(rows, columns));
    int64_t width = rows / down;
    int64_t depth = columns / across;
    if (problem.transposed)
      std::swap(width, depth);
    expectShardsToAddUp(problem, 6, width, depth);
  }
}

TEST(Shapes, NoRowsIsNothingToDo) {
  Problem problem = getProblem("fp8-block", 128, 256);
  auto kernel = take(loadKernel(problem, 16));
  ASSERT_OK(kernel->launch({.m = 0}, Ordering::Dependent));
  Operands operands = take(makeRandomOperands(problem, 16));
  EXPECT_TRUE(isCorrect(operands, run(*kernel, operands)));
}

TEST(Shapes, OutputOffsetsPassTwoToThe31) {
  SKIP_WITHOUT_GPU("it takes 3e11 multiply-adds");
  for (StringRef scheme :
       {"fp8-block", "w8a8", "w4a8-channel", "w4a8-group", "w4a8-fp8"})
    EXPECT_TRUE(isCorrect(getProblem(scheme, 65536, 128), 32769));
}

TEST(Shapes, BlocksTakeManyTiles) {
  SKIP_WITHOUT_GPU("it takes 1e10 multiply-adds");
  for (StringRef scheme : {"fp8-block", "fp8"})
    for (auto [n, k] : {std::pair{5000, 1040}, {4999, 1001}})
      EXPECT_TRUE(isCorrect(getProblem(scheme, n, k), 2051));
}

TEST(Shapes, OffsetsOfWeightOnlyProductsPassTwoToThe31) {
  SKIP_WITHOUT_GPU("it takes 3e11 multiply-adds");
  const Scheme &scheme = *findScheme("w4a16");
  EXPECT_TRUE(isCorrect(scheme.getProblem(65536, 128), 32769));
  EXPECT_TRUE(isCorrect(
      scheme.getProblem(128, 65536, {.actOrder = true, .transposed = true}),
      32769));
}

TEST_P(EachFlavor, BlocksTakeManyTiles) {
  SKIP_WITHOUT_GPU("it takes 1e10 multiply-adds");
  EXPECT_TRUE(isCorrect(getProblem(3000, 2576), 2051));
  EXPECT_TRUE(isCorrect(getProblem(20001, 1001), 19));
}
