//===- TileGeometry.cpp - The tiles that follow from a schedule -----------===//

#include "qgemm/Schedule/TileGeometry.h"

#include "qgemm/Schedule/Chunks.h"

#include <cmath>
#include <numbers>
#include <numeric>

using namespace qgemm;

llvm::SmallVector<Operand> qgemm::getFactors(const GemmSpec &gemm) {
  llvm::SmallVector<Operand> factors;
  // The search's hottest loop. Unrolled, it is a test for each kind of factor.
#pragma GCC unroll 32
  for (size_t index = 0; index < operandRoles; ++index)
    if (auto operand = static_cast<Operand>(index); gemm.getScale(operand))
      factors.push_back(operand);
  if (gemm.bias)
    factors.push_back(Operand::Bias);
  return factors;
}

static Blocking transpose(Blocking blocking) {
  return {blocking.columns, blocking.rows, !blocking.columnMajor};
}

/// With columns along K. The bias is blocked like a scale for each channel.
static Blocking getBlocking(const GemmSpec &gemm, Operand operand) {
  const Scale *scale = gemm.getScale(operand);
  if (!scale)
    return {.rows = {.size = 1}, .columns = {}, .columnMajor = true};
  return gemm.transposed && !belongsToA(operand) ? transpose(scale->blocking)
                                                 : scale->blocking;
}

int qgemm::getKShift(const GemmSpec &gemm) {
  constexpr int64_t period = 128;
  for (Operand operand : getFactors(gemm)) {
    BlockAxis axis = getBlocking(gemm, operand).columns;
    if (axis.countBlocks(gemm.k) == 1)
      continue;
    // Packing pads a weight's columns to suit the origin, but not its rows.
    int64_t excess = gemm.transposed ? axis.origin % FragmentOrder::side : 0;
    return static_cast<int>(axis.origin % period - excess);
  }
  return 0;
}

int qgemm::getNShift(const GemmSpec &gemm) {
  return gemm.transposed ? gemm.getColumnPadding() : 0;
}

int qgemm::countKSteps(const GemmSpec &gemm, int tileK) {
  return static_cast<int>(llvm::divideCeil(gemm.k + getKShift(gemm), tileK));
}

int qgemm::getTileAlignment(const GemmSpec &gemm, Operand codes) {
  if (codes == Operand::B && gemm.hasNarrowWeights())
    return hardware::tmaAlignment;
  int element = getByteWidth(gemm.a.codes);
  if (gemm.reordersA())
    codes = Operand::Workspace;
  return std::gcd(std::min(gemm.getAlignment(codes), hardware::tmaAlignment),
                  getKShift(gemm) * element);
}

// With wgmma, two such runs are in registers at once, and overlap needs two in
// a step. Without, each fragment has one.
int qgemm::getDecodeDepth(const GemmSpec &gemm, const Schedule &schedule) {
  if (schedule.promote != 0)
    return std::min(schedule.promote, schedule.tileK);
  int fragments = countSums(gemm, schedule);
  int spare = schedule.getRegisters().consumer -
              fragments * schedule.getWidth() / 2 -
              countTotalRegisters(gemm, schedule);
  int slab = countColumns(gemm, hardware::slabBytes);
  if (!schedule.wgmma)
    return spare < 88 + 16 * fragments ? slab / 2 : slab;
  return spare < 72 || fragments * schedule.tileK <= slab ? slab / 2 : slab;
}

namespace {

/// An axis that is cut into tiles of `side`, the first of them at `-shift`.
struct TiledAxis {
  int64_t extent;
  int side;
  int shift;
  /// Tiles also begin at multiples of this: in a gate's second half, or where
  /// a ragged expert does.
  int64_t twin = 0;

  /// What divides the first index of any tile, counted from `-shift`.
  int64_t getPeriod() const { return std::gcd(side, twin); }

  /// The longest run that no boundary of `blocks` cuts, in any tile.
  int getRun(BlockAxis blocks) const {
    if (blocks.countBlocks(extent) == 1)
      return side;
    return static_cast<int>(
        std::gcd(std::gcd(blocks.size, getPeriod()), blocks.origin - shift));
  }
};

} // namespace

static TiledAxis getKAxis(const GemmSpec &gemm, const Schedule &schedule) {
  return {gemm.k, schedule.tileK, getKShift(gemm)};
}

/// Whether only decoding can apply `operand`, as it does not multiply the whole
/// of a value. Bytes have room for no float but a power of two.
static bool mustBeDecoded(const GemmSpec &gemm, Operand operand) {
  if (!llvm::is_contained({Operand::BZero, Operand::BScale, Operand::BOffset},
                          operand))
    return false;
  if (getBitWidth(gemm.a.codes) == 8)
    return isInteger(gemm.getScale(operand)->type) || gemm.foldsScales();
  return operand != Operand::BScale || gemm.b.offset;
}

static bool changesAlongK(const GemmSpec &gemm, Operand operand) {
  return getBlocking(gemm, operand).columns.countBlocks(gemm.k) > 1;
}

bool qgemm::scalesPartialSums(const GemmSpec &gemm) {
  return getBitWidth(gemm.a.codes) == 8 &&
         llvm::any_of(getFactors(gemm), [&](Operand operand) {
           return changesAlongK(gemm, operand) && !mustBeDecoded(gemm, operand);
         });
}

bool qgemm::isPromotable(const GemmSpec &gemm, const Schedule &schedule,
                         Operand operand) {
  BlockAxis blocks = getBlocking(gemm, operand).columns;
  return !mustBeDecoded(gemm, operand) && changesAlongK(gemm, operand) &&
         getKAxis(gemm, schedule).getRun(blocks) %
                 countColumns(gemm, hardware::mmaBytes) ==
             0;
}

FactorTile qgemm::getFactorTile(const GemmSpec &gemm, const Schedule &schedule,
                                Operand operand) {
  bool isRagged = gemm.moeLayout == MoeLayout::Ragged;
  TiledAxis columns = getKAxis(gemm, schedule);
  TiledAxis rows =
      belongsToA(operand)
          ? TiledAxis{maxExtent, schedule.tileM, 0, isRagged ? 1 : 0}
          : TiledAxis{gemm.n, schedule.tileN, getNShift(gemm),
                      gemm.n - gemm.getPartColumns()};
  FactorTile tile{};
  tile.blocking = getBlocking(gemm, operand);
  tile.changesAlongK = changesAlongK(gemm, operand);
  auto isPromoted = [&] {
    return schedule.promote != 0 && isPromotable(gemm, schedule, operand);
  };
  tile.isDecoded = mustBeDecoded(gemm, operand) ||
                   (decodesWeights(gemm) && getBitWidth(gemm.a.codes) == 16 &&
                    tile.changesAlongK && !isPromoted());
  if (tile.isDecoded && gemm.transposed) {
    tile.blocking = transpose(tile.blocking);
    std::swap(rows, columns);
  }

  tile.rowStep = rows.getRun(tile.blocking.rows);
  tile.columnStep = columns.getRun(tile.blocking.columns);
  tile.entries = tile.runs = rows.side / tile.rowStep;
  tile.segments = columns.side / tile.columnStep;

  // A single block is the first of its axis, wherever the tile lies.
  BlockAxis &blocks = tile.blocking.columns;
  if (blocks.countBlocks(columns.extent) == 1)
    blocks = {};
  // A box has zeros before the first block, which suits codes that are zeros.
  if (tile.isDecoded && gemm.foldsScales() && !blocks.isWhole())
    tile.earlyBlocks = static_cast<int>(
        std::max<int64_t>(columns.shift - blocks.origin, 0) / blocks.size);
  bool segmentsAreStoredRows =
      blocks.isWhole() ||
      (blocks.origin + tile.earlyBlocks * blocks.size >= columns.shift &&
       (tile.segments == 1 || tile.columnStep == blocks.size));
  int bytes = getByteWidth(getFactorType(gemm, operand));
  int rowsInEntry = operand == Operand::BZero && gemm.sharesZeroBytes()
                        ? gemm.getOrder().countZerosInByte()
                        : 1;
  auto getAlignment = [&] {
    return std::gcd(gemm.getAlignment(operand),
                    std::gcd(static_cast<int>(rows.getPeriod()), rows.shift) /
                        tile.rowStep * bytes);
  };
  bool isOutOfOrder = operand == Operand::Bias && gemm.reordersOutput();
  tile.isBox = !isOutOfOrder && tile.blocking.columnMajor &&
               tile.blocking.rows.size == tile.rowStep &&
               tile.rowStep == rowsInEntry && segmentsAreStoredRows &&
               getAlignment() >= hardware::tmaAlignment;

  if (!tile.changesAlongK || tile.isBox || tile.isDecoded)
    return tile;
  // Shared memory is the bound, and choosing between two values takes none of
  // it.
  if (belongsToA(operand) == schedule.swap && tile.runs > 2 &&
      tile.rowStep % hardware::mmaColumnStep == 0 &&
      rows.side - tile.rowStep <= tile.blocking.rows.size)
    tile.entries = 2;
  constexpr int64_t mostForAllOfK = 4096;
  int steps = countKSteps(gemm, schedule.tileK);
  tile.coversK =
      schedule.teams == 1 &&
      int64_t{steps} * tile.segments * tile.runs * bytes <= mostForAllOfK;
  if (tile.coversK)
    tile.segments *= steps;
  return tile;
}

bool qgemm::looksUpCodes(const GemmSpec &gemm) {
  return !getTable(gemm.b.codes).empty();
}

int qgemm::getShrink(const GemmSpec &gemm, const Schedule &schedule) {
  // The integer 1 becomes e4m3's least value.
  if (isFp8(gemm.a.codes) && gemm.hasNarrowWeights())
    return gemm.foldsScales() ? 0 : 9;
  // Times the codes' bias, e4m3's largest scale is 2^7 too large for either
  // 16-bit type. Its smallest still gives exact weights.
  if (gemm.b.codes != ElementType::E2M1 || !gemm.b.scale ||
      gemm.b.scale->type != ElementType::E4M3)
    return 0;
  for (Operand operand : getFactors(gemm))
    if (getFactorTile(gemm, schedule, operand).isDecoded !=
        (operand == Operand::BScale))
      return 0;
  return 7;
}

/// The mean of ceil(count / height), if counts have that mean and deviation.
static double estimateTiles(double mean, double deviation, double height) {
  if (deviation > height)
    return mean / height + 0.5 * (1 - 1 / height);
  // The chance that a count passes each multiple, where it is not next to 0
  // or 1.
  constexpr double reach = 3;
  double tiles = std::max(1.0, std::ceil((mean - reach * deviation) / height));
  for (auto next = static_cast<int64_t>(tiles * height);
       static_cast<double>(next) < mean + reach * deviation + 1;
       next += static_cast<int64_t>(height))
    tiles += std::erfc((static_cast<double>(next) + 0.5 - mean) /
                       (std::numbers::sqrt2 * deviation)) /
             2;
  return tiles;
}

double qgemm::estimateRowTiles(const GemmSpec &gemm, int64_t m,
                               int64_t height) {
  if (gemm.moeLayout != MoeLayout::Ragged || gemm.experts == 1)
    return static_cast<double>(
        llvm::divideCeilSigned(m, height) *
        (gemm.moeLayout == MoeLayout::Masked ? gemm.experts : 1));
  auto experts = static_cast<double>(gemm.experts);
  double mean = static_cast<double>(m) / experts;
  // Half of the layers route evenly. In the rest, popularity varies by half.
  double tiles = 0;
  for (double variation : {0.0, 0.5})
    tiles +=
        estimateTiles(mean, std::sqrt(mean + std::pow(variation * mean, 2)),
                      static_cast<double>(height)) /
        2;
  return std::min(static_cast<double>(m), experts * (tiles - std::exp(-mean)));
}

bool qgemm::readsWeightsOnce(const GemmSpec &gemm, int64_t m,
                             const Schedule &schedule) {
  // A few experts with a second tile change nothing.
  if (gemm.moeLayout == MoeLayout::Ragged)
    return estimateRowTiles(gemm, m, schedule.getWorkRows()) <=
           1.25 * estimateRowTiles(gemm, m, maxExtent);
  int64_t weights = gemm.moeLayout == MoeLayout::Contiguous ? gemm.experts : 1;
  return m <= weights * schedule.getWorkRows();
}

// 64 and 32 columns of 16 bits fill a swizzle pattern.
int qgemm::getStoreWidth(int width) {
  int common = std::gcd(width, 64);
  return common >= 32 ? common : width;
}

bool qgemm::storesByWarpgroup(const Schedule &schedule, int width,
                              int fragments) {
  return schedule.getArchitecture().hasTma && schedule.splitK == 1 &&
         width % 16 == 0 && width >= 48 &&
         schedule.storeBuffers * getStoreWidth(width) >= fragments * width;
}

bool qgemm::skipsMissingRows(const GemmSpec &gemm, const Schedule &schedule) {
  return gemm.moeLayout == MoeLayout::None && schedule.tileM > fewRows;
}

bool qgemm::clearsMissingRows(const GemmSpec &gemm, const Schedule &schedule) {
  // Swapped tiles are sized to leave few such rows. Small ones wait for the
  // warp that loads, and so do those of several waves.
  constexpr int fewestColumns = 96;
  constexpr int64_t fewestRounds = 4;
  return skipsMissingRows(gemm, schedule) && schedule.stream &&
         schedule.wgmma && !schedule.swap && schedule.splitK == 1 &&
         schedule.tileM > hardware::mmaRows &&
         schedule.tileN * gemm.countParts() >= fewestColumns &&
         gemm.k >= fewestRounds * schedule.stages * schedule.tileK;
}

bool qgemm::pacesWeights(const GemmSpec &gemm, const Schedule &schedule) {
  if (!schedule.stream || gemm.hasNarrowWeights())
    return schedule.stream;
  // With few rows DRAM is the only bound, unless the ring is short. A large
  // tile has few slots to ask for.
  bool hasManyRows =
      schedule.getWorkRows() > hardware::mmaRows || schedule.band > 1;
  constexpr int mostOutputs = 128 * 128;
  return gemm.moeLayout == MoeLayout::None &&
         (hasManyRows || schedule.occupancy > 1) &&
         (schedule.splitK > 1 ||
          schedule.tileM * schedule.tileN * gemm.countParts() <= mostOutputs);
}

bool qgemm::overlapsSteps(const GemmSpec &gemm, const Schedule &schedule) {
  int slabs = schedule.tileK / countColumns(gemm, hardware::slabBytes);
  return schedule.wgmma && schedule.promote == 0 &&
         (!decodesWeights(gemm) || countSums(gemm, schedule) * slabs <= 2);
}

llvm::SmallVector<int> qgemm::getNarrowWidths(int width) {
  // Each is one more loop to compile. Below the least, decoding is the bound.
  constexpr int most = 4;
  constexpr int least = 32;
  constexpr int step = 16;
  llvm::SmallVector<int> widths;
  for (int parts = 1; parts < most; ++parts) {
    int narrow = std::max(
        least, llvm::divideCeilSigned(width * parts, most * step) * step);
    if (narrow + step <= width && !llvm::is_contained(widths, narrow))
      widths.push_back(narrow);
  }
  return widths;
}
