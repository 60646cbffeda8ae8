//===- Legality.h - Whether a schedule can run ------------------*- C++ -*-===//

#ifndef QGEMM_SCHEDULE_LEGALITY_H
#define QGEMM_SCHEDULE_LEGALITY_H

#include "qgemm/Schedule/Schedule.h"

namespace qgemm {

inline constexpr int minStages = 2;
inline constexpr int maxStages = 32;
inline constexpr int maxBand = 256;
/// The most K that is summed without a promotion, outside fast mode.
inline constexpr int maxPromotionInterval = 128;

struct Refusal {
  /// The rules that the schedule met first. Of several refusals, the one that
  /// got furthest explains the most.
  int rulesMet;
  std::string reason;
};

/// Empty if `schedule` can compute `gemm`.
std::optional<Refusal> checkSchedule(const GemmSpec &gemm,
                                     const Schedule &schedule);

/// The most bytes of shared memory that a block takes.
struct SharedFootprint {
  int64_t fixed = 0;
  int64_t perStage = 0;
  /// Where the sums of split K arrive.
  int64_t inbox = 0;
  /// The wide operand's part of a stage.
  int64_t widePerStage = 0;

  int64_t count(int stages) const { return fixed + stages * perStage + inbox; }
  /// With the inbox over the wide operand's tiles, which are spent by then.
  int64_t countOverlaid(int stages) const;
};

SharedFootprint getSharedFootprint(const GemmSpec &gemm,
                                   const Schedule &schedule);

/// A block's bytes of shared memory. A later card may have fewer than the
/// architecture.
int getSharedLimit(const Schedule &schedule);

/// Whether the inbox has no room of its own, so that blocks must wait for each
/// other before they send.
bool overlaysInbox(const GemmSpec &gemm, const Schedule &schedule);

/// The registers that a multiplying thread has left for addresses and counters,
/// after its sums and scales.
int countSpareRegisters(const GemmSpec &gemm, const Schedule &schedule);

/// Whether the tensor cores cannot be left the whole of K: they sum in too few
/// bits, or scales change on the way.
bool needsPromotion(const GemmSpec &gemm);

/// Whether the output can be written in pieces of 16 bytes.
bool canStageStores(const GemmSpec &gemm, const Architecture &architecture);

/// The most blocks of a GEMM that may share an SM.
inline int getMostOccupancy(const Architecture &architecture) {
  return architecture.hasTma ? 2 : 4;
}

/// Whether an expert's last tile multiplies only about as many rows as it has.
bool narrowsTiles(const GemmSpec &gemm, const Schedule &schedule);

/// Whether two blocks share each tile's warpgroups, in a last wave that has
/// room.
bool halvesLastWave(const GemmSpec &gemm, const Schedule &schedule);

/// Whether a warpgroup whose rows are all past M multiplies nothing.
bool idlesWarpgroups(const GemmSpec &gemm, const Schedule &schedule);

} // namespace qgemm

#endif // QGEMM_SCHEDULE_LEGALITY_H
