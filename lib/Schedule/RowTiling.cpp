//===- RowTiling.cpp - How threads share rows with no product -------------===//
//
// These kernels only stream memory. What keeps enough bytes in flight is many
// threads with few registers, so each takes one run unless a scale spans more.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Schedule/RowTiling.h"

#include "qgemm/Schedule/Hardware.h"

#include "llvm/Support/MathExtras.h"

#include <bit>

using namespace qgemm;
using hardware::warpThreads;
using llvm::divideCeilSigned;

static constexpr int maxThreads = 512;

bool RowSpec::takesWholeRows() const {
  const std::optional<Quantization> &how = quantization;
  return reduces ||
         (how && (how->sums ||
                  (how->scale && how->scale->blocking.columns.isWhole())));
}

/// The most lanes, from `least`, that leave few of them past the end of a row.
static int chooseLanes(int runs, int least, int most) {
  int lanes = most;
  while (lanes > least && llvm::alignTo(runs, lanes) > uint64_t{33} * runs / 32)
    lanes /= 2;
  return lanes;
}

RowTiling RowTiling::choose(const RowSpec &rows,
                            const Architecture &architecture) {
  auto runs = static_cast<int>(divideCeilSigned(rows.columns, runLength));
  Blocking block{.rows = {1}, .columns = {runLength}};
  if (rows.quantization && rows.quantization->scale)
    block = rows.quantization->scale->blocking;
  int blockLanes =
      std::max({1, static_cast<int>(block.columns.size / runLength),
                rows.reducedBlock / runLength});

  RowTiling tiling;

  if (!rows.takesWholeRows()) {
    bool isSquare = block.rows.size > 1;
    tiling.lanes =
        isSquare ? blockLanes
                 : chooseLanes(runs, std::max(blockLanes, 4), tiling.threads);
    tiling.down =
        isSquare ? static_cast<int>(block.rows.size) / tiling.getHeight() : 1;
  } else if (runs <= warpThreads) {
    tiling.lanes =
        std::max(blockLanes, static_cast<int>(std::bit_ceil<unsigned>(runs)));
  } else {
    tiling.across = divideCeilSigned(runs, maxThreads);
    tiling.lanes = tiling.threads =
        divideCeilSigned(runs, tiling.across * warpThreads) * warpThreads;
  }
  // An SM's threads get 40, 64 or 128 registers each.
  int perThread = tiling.down * tiling.across + rows.extraRuns;
  int resident = std::array{1536, 1024, 512}[std::min(perThread, 3) - 1];
  tiling.occupancy =
      std::min(architecture.mostBlocks, resident / tiling.threads);
  return tiling;
}
