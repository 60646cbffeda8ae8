//===- Tiling.h - The tiles that follow from a schedule ---------*- C++ -*-===//
//
// Sizes that the passes build and that the search must foresee.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_SCHEDULE_TILING_H
#define QGEMM_SCHEDULE_TILING_H

#include "qgemm/Schedule/Schedule.h"

namespace qgemm {

inline constexpr std::array scaleOperands{Operand::AScale, Operand::AOuterScale,
                                          Operand::BScale,
                                          Operand::BOuterScale};

/// Slots for what a tile needs once: the bias, and scales that span K.
inline constexpr int epilogueStages = 2;

inline bool belongsToA(Operand operand) { return operand < Operand::B; }

/// How far before column zero the first tile of K begins. When a shard cuts a
/// block of scales, this lines the tiles up with the blocks.
int getKShift(const Problem &problem);

int countKSteps(const Problem &problem, int tileK);

/// The alignment of each row of a tile of A's or B's codes, up to TMA's.
int getTileAlignment(const Problem &problem, Operand codes);

/// The scales of one tile of codes: `segments` x `entries` values, each for
/// `columnStep` columns of `rowStep` rows.
struct ScaleTile {
  int rowStep;
  int columnStep;
  int entries;
  int segments;
  bool changesAlongK;
  /// The values are a box of the stored matrix that TMA can copy.
  bool isBox;
};

/// `operand` is one of the problem's scales, or its bias.
ScaleTile getScaleTile(const Problem &problem, const Schedule &schedule,
                       Operand operand);

/// The bias is blocked like a scale for each channel.
Blocking getBlocking(const Problem &problem, Operand operand);

/// The columns of a fragment `width` wide that one staged store covers.
int getStoreWidth(int width);

} // namespace qgemm

#endif // QGEMM_SCHEDULE_TILING_H
