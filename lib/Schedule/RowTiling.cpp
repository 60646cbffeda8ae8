//===- RowTiling.cpp - How threads share rows with no product -------------===//
//
// These kernels only stream memory. Each thread loads two runs before it uses
// either, and an SM's threads have 64 registers each, which keeps enough bytes
// in flight.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Schedule/RowTiling.h"

#include "qgemm/Schedule/Hopper.h"

#include "llvm/Support/MathExtras.h"

#include <bit>

using namespace qgemm;
using hopper::warpThreads;
using llvm::divideCeilSigned;

static constexpr int maxThreads = 1024;
static int knob(const char *name, int value) {
  const char *s = getenv(name);
  return s ? atoi(s) : value;
} // TEMP

bool qgemm::takesWholeRows(const Problem &problem) {
  const std::optional<Quantization> &how = problem.quantization;
  return how &&
         (how->sums || (how->scale && how->scale->blocking.columns.isWhole()));
}

/// The most lanes, from `least`, that leave few of them past the end of a row.
static int chooseLanes(int runs, int least, int most) {
  int lanes = most;
  while (lanes > least && llvm::alignTo(runs, lanes) > uint64_t{33} * runs / 32)
    lanes /= 2;
  return lanes;
}

RowTiling RowTiling::choose(const Problem &problem) {
  auto runs =
      static_cast<int>(divideCeilSigned(problem.getOutputColumns(), runLength));
  Blocking block{.rows = {1}, .columns = {runLength}};
  if (problem.quantization && problem.quantization->scale)
    block = problem.quantization->scale->blocking;
  int blockLanes =
      std::max(1, static_cast<int>(block.columns.size / runLength));

  RowTiling tiling;
  tiling.threads = knob("QT", 256);
  if (!takesWholeRows(problem)) {
    bool isSquare = block.rows.size > 1;
    tiling.lanes =
        isSquare ? blockLanes
                 : chooseLanes(runs, std::max(blockLanes, 4), tiling.threads);
    tiling.down = isSquare
                      ? static_cast<int>(block.rows.size) / tiling.getHeight()
                      : knob("QD", 2);
  } else if (runs <= warpThreads) {
    tiling.lanes =
        std::max(blockLanes, static_cast<int>(std::bit_ceil<unsigned>(runs)));
  } else {
    tiling.across = std::max(runs < 4 * warpThreads ? 1 : knob("QD", 2),
                             divideCeilSigned(runs, maxThreads));
    tiling.lanes = tiling.threads =
        divideCeilSigned(runs, tiling.across * warpThreads) * warpThreads;
  }
  int resident = tiling.down * tiling.across > 2 ? maxThreads / 2 : maxThreads;
  tiling.occupancy = std::max(1, knob("QR", resident) / tiling.threads);
  return tiling;
}
