//===- Tiling.cpp - The tiles that follow from a schedule -----------------===//

#include "qgemm/Schedule/Tiling.h"

#include <numeric>

using namespace qgemm;

int qgemm::getKShift(const Problem &problem) {
  for (Operand operand : scaleOperands)
    if (const Scale *scale = problem.getScale(operand))
      if (BlockAxis axis = scale->blocking.columns;
          axis.countBlocks(problem.k) > 1)
        return static_cast<int>(axis.origin % hopper::slabBytes);
  return 0;
}

int qgemm::countKSteps(const Problem &problem, int tileK) {
  return static_cast<int>(
      llvm::divideCeil(problem.k + getKShift(problem), tileK));
}

int qgemm::getTileAlignment(const Problem &problem, Operand codes) {
  return std::gcd(std::min(problem.getAlignment(codes), hopper::tmaAlignment),
                  getKShift(problem));
}

Blocking qgemm::getBlocking(const Problem &problem, Operand operand) {
  if (const Scale *scale = problem.getScale(operand))
    return scale->blocking;
  return {.rows = {.size = 1}, .columns = {}, .columnMajor = true};
}

/// The longest run that no block boundary cuts, in any tile of `side` elements
/// when the tiles begin at `-shift`.
static int getRun(BlockAxis axis, int64_t extent, int side, int shift) {
  if (axis.countBlocks(extent) == 1)
    return side;
  return static_cast<int>(
      std::gcd(std::gcd(axis.size, side), axis.origin - shift));
}

ScaleTile qgemm::getScaleTile(const Problem &problem, const Schedule &schedule,
                              Operand operand) {
  Blocking blocking = getBlocking(problem, operand);
  bool ofA = belongsToA(operand);
  int side = ofA ? schedule.tileM : schedule.tileN;
  int shift = getKShift(problem);

  ScaleTile tile{};
  tile.rowStep = getRun(blocking.rows, ofA ? maxExtent : problem.n, side, 0);
  tile.columnStep = getRun(blocking.columns, problem.k, schedule.tileK, shift);
  tile.entries = side / tile.rowStep;
  tile.segments = schedule.tileK / tile.columnStep;
  tile.changesAlongK = blocking.columns.countBlocks(problem.k) > 1;

  bool segmentsAreStoredRows =
      !tile.changesAlongK ||
      (blocking.columns.origin >= shift &&
       (tile.segments == 1 || tile.columnStep == blocking.columns.size));
  tile.isBox = blocking.columnMajor && blocking.rows.size == 1 &&
               tile.rowStep == 1 && segmentsAreStoredRows &&
               problem.getStorage(operand, 1).type == ElementType::F32 &&
               problem.getAlignment(operand) >= hopper::tmaAlignment;
  return tile;
}

// 64 and 32 columns of 16 bits fill a swizzle pattern.
int qgemm::getStoreWidth(int width) {
  int common = std::gcd(width, 64);
  return common >= 32 ? common : width;
}
