//===- TileGeometry.h - The tiles that follow from a schedule ---*- C++ -*-===//
//
// Sizes that the passes build and that the search must foresee. GEMMs here
// are as kernels take them: see `GemmSpec::getPacked`.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_SCHEDULE_TILEGEOMETRY_H
#define QGEMM_SCHEDULE_TILEGEOMETRY_H

#include "qgemm/Schedule/Schedule.h"

namespace qgemm {

/// Slots for what a tile needs once: the bias, and scales that span K.
inline constexpr int epilogueStages = 2;

/// Whether weights reach the tensor cores through registers.
inline bool decodesWeights(const GemmSpec &gemm) {
  return gemm.hasNarrowWeights() || gemm.transposed;
}

/// Whether a scale that multiplies sums, and not codes, changes along K.
bool scalesPartialSums(const GemmSpec &gemm);

/// Whether whole sums are exact integers.
inline bool sumsIntegers(const GemmSpec &gemm) {
  return isInteger(gemm.a.codes) && !scalesPartialSums(gemm);
}

/// The values of K in `bytes` of a row of A.
inline int countColumns(const GemmSpec &gemm, int bytes) {
  return bytes / getByteWidth(gemm.a.codes);
}

/// The accumulators of one warpgroup. A gate's two halves each have their own.
inline int countSums(const GemmSpec &gemm, const Schedule &schedule) {
  return schedule.countFragments() * gemm.countParts();
}

/// How many tiles of `operand` a step needs.
inline int countTiles(const GemmSpec &gemm, Operand operand) {
  return belongsToA(operand) ? 1 : gemm.countParts();
}

/// How far before zero the first tile of K, or of N, begins. When a shard cuts
/// a block of scales, this lines the tiles up with the blocks.
int getKShift(const GemmSpec &gemm);
int getNShift(const GemmSpec &gemm);

int countKSteps(const GemmSpec &gemm, int tileK);

/// The alignment of each row of a tile of A's or B's codes, up to TMA's.
int getTileAlignment(const GemmSpec &gemm, Operand codes);

/// The values of K that are decoded at once.
int getDecodeDepth(const GemmSpec &gemm, const Schedule &schedule);

/// The GEMM's scales, zeros, offsets and sums, and its bias.
llvm::SmallVector<Operand> getFactors(const GemmSpec &gemm);

inline ElementType getFactorType(const GemmSpec &gemm, Operand operand) {
  const Scale *scale = gemm.getScale(operand);
  return scale ? scale->type : gemm.bias.value_or(gemm.output);
}

/// One tile's worth of a factor: `segments` x `entries` values, each for
/// `columnStep` columns of `rowStep` rows.
struct FactorTile {
  /// It is applied to codes as they are decoded, and not to sums. Its rows and
  /// columns are then the weight's own; otherwise columns run along K.
  bool isDecoded;
  Blocking blocking;
  int rowStep;
  int columnStep;
  /// How many such steps the tile's side has.
  int runs;
  /// As many; or only the first and the last, if at most two blocks meet there.
  int entries;
  int segments;
  bool changesAlongK;
  /// The values are a box of the stored matrix that TMA can copy.
  bool isBox;
  /// The blocks by which the first box begins before that matrix.
  int earlyBlocks;

  /// They change along K, but are so few that the segments cover all of it. A
  /// gather at each step would slow the ring.
  bool coversK;

  bool hasOnlyEnds() const { return entries < runs; }
  bool isReadEachStep() const { return isDecoded || changesAlongK; }
  bool isLoadedEachStep() const { return isReadEachStep() && !coversK; }
};

FactorTile getFactorTile(const GemmSpec &gemm, const Schedule &schedule,
                         Operand operand);

/// Whether `operand` is a scale that changes along K, and that promotions could
/// apply to partial sums.
bool isPromotable(const GemmSpec &gemm, const Schedule &schedule,
                  Operand operand);

/// Whether codes are looked up in a table in shared memory.
bool looksUpCodes(const GemmSpec &gemm);

/// Decoded weights are smaller than they should be by two to this power, which
/// the epilogue makes up for. See `qtile.decode`.
int getShrink(const GemmSpec &gemm, const Schedule &schedule);

/// The tiles of `height` that cover `m` rows; if those are ragged, on average.
double estimateRowTiles(const GemmSpec &gemm, int64_t m, int64_t height);

/// Whether each tile of a weight is likely to serve just one cluster, at `m`
/// rows.
bool readsWeightsOnce(const GemmSpec &gemm, int64_t m,
                      const Schedule &schedule);

/// The columns of a fragment `width` wide that one staged store covers.
int getStoreWidth(int width);

/// Whether the buffers hold all of a warpgroup's `fragments`, and its warps
/// finish together, so that it stores them at once.
bool storesByWarpgroup(const Schedule &schedule, int width, int fragments);

/// With no more, a second tensor map delays the start by more than it saves.
inline constexpr int fewRows = 16;
/// Whether the last tile of M loads only the rows that exist.
bool skipsMissingRows(const GemmSpec &gemm, const Schedule &schedule);
/// Whether it zeroes the others once in each slot. Products of zeros draw less
/// power, and the card then runs faster.
bool clearsMissingRows(const GemmSpec &gemm, const Schedule &schedule);

/// Whether the first loads of the weight wait their turn. A kernel that is
/// hardly faster than DRAM never makes up for a first slot that came late.
bool pacesWeights(const GemmSpec &gemm, const Schedule &schedule);

/// Whether products stay in flight from one step of K into the next.
bool overlapsSteps(const GemmSpec &gemm, const Schedule &schedule);

/// The widths below `width` that a tile with few live rows may take, ascending.
llvm::SmallVector<int> getNarrowWidths(int width);

} // namespace qgemm

#endif // QGEMM_SCHEDULE_TILEGEOMETRY_H
