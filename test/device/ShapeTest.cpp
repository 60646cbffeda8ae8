//===- ShapeTest.cpp - Shapes that break other libraries ------------------===//
//
// Every buffer is exactly as large as its operand, so `Ragged.*` is the subset
// to run under compute-sanitizer.
//
//===----------------------------------------------------------------------===//

#include "Harness.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

TEST(Ragged, ShortLastGroups) {
  EXPECT_TRUE(isCorrect(getProblem("fp8-block", 128, 192), 16));
  EXPECT_TRUE(isCorrect(getProblem("fp8-block", 576, 256), 70));
  EXPECT_TRUE(isCorrect(getProblem("fp8-block", 128, 10944), 8));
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

static void copyWindow(const Matrix &from, int64_t firstRow,
                       int64_t firstColumn, const Matrix &to) {
  const PackedLayout &layout = to.getLayout();
  for (int64_t row = 0; row < layout.rows; ++row)
    llvm::copy(from.getRow(firstRow + row)
                   .slice(firstColumn * getByteWidth(layout.type),
                          layout.getRowBytes()),
               to.getRow(row).begin());
}

/// Part of a block-scaled product, with the very scales that it overlaps.
static Operands cutShard(const Operands &whole, int64_t firstN, int64_t n,
                         int64_t firstK, int64_t k) {
  Problem problem = whole.problem;
  problem.n = n;
  problem.k = k;
  problem.a.scale->blocking.columns.origin = firstK % 128;
  problem.b.scale->blocking.columns.origin = firstK % 128;
  problem.b.scale->blocking.rows.origin = firstN % 128;
  Operands shard = take(Operands::create(problem, whole.m));
  auto copy = [&](Operand operand, int64_t row, int64_t column) {
    copyWindow(whole[operand], row, column, shard[operand]);
  };
  copy(Operand::A, 0, firstK);
  copy(Operand::AScale, firstK / 128, 0);
  copy(Operand::B, firstN, firstK);
  copy(Operand::BScale, firstN / 128, firstK / 128);
  return shard;
}

TEST(Ragged, ShardsThatCutBlocksAddUpToTheWhole) {
  constexpr int64_t n = 384;
  constexpr int64_t k = 896;
  for (int64_t m : {6, 130}) {
    Operands whole = take(
        makeRandomOperands(getProblem("fp8-block", n, k, ElementType::F32), m));
    for (auto [width, depth] : {std::pair{n, k / 4}, {n / 2, k}}) {
      Matrix total = take(Matrix::create(whole.problem, Operand::Out, m));
      total.fill(0);
      for (int64_t firstN = 0; firstN < n; firstN += width) {
        for (int64_t firstK = 0; firstK < k; firstK += depth) {
          Matrix part =
              take(run(cutShard(whole, firstN, width, firstK, depth)));
          for (int64_t row = 0; row < m; ++row)
            for (int64_t column = 0; column < width; ++column)
              total.set(row, firstN + column,
                        total.get(row, firstN + column) +
                            part.get(row, column));
        }
      }
      EXPECT_TRUE(isCorrect(whole, total))
          << "in shards of " << width << " x " << depth;
    }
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
  EXPECT_TRUE(isCorrect(getProblem("fp8-block", 65536, 128), 32769));
}

TEST(Shapes, BlocksTakeManyTiles) {
  SKIP_WITHOUT_GPU("it takes 1e10 multiply-adds");
  for (StringRef scheme : {"fp8-block", "fp8"})
    for (auto [n, k] : {std::pair{5000, 1040}, {4999, 1001}})
      EXPECT_TRUE(isCorrect(getProblem(scheme, n, k), 2051));
}
