//===- RowTiling.h - How threads share rows with no product -----*- C++ -*-===//

#ifndef QGEMM_SCHEDULE_ROWTILING_H
#define QGEMM_SCHEDULE_ROWTILING_H

#include "qgemm/Base/Architecture.h"
#include "qgemm/Formats/Quantization.h"

namespace qgemm {

/// The neighbours in a row that a thread takes at once.
inline constexpr int runLength = 16;
/// The longest row that a block holds whole.
inline constexpr int64_t maxWholeRow = int64_t{1} << 18;
/// The longest row of an input that any kernel reduces on the side.
inline constexpr int64_t maxSideRow = 256;

/// What the ops of a kernel without a GEMM ask of its tiling.
struct RowSpec {
  /// Whether any result depends on the whole of a row.
  bool takesWholeRows() const;

  int64_t columns = 0;
  std::optional<Quantization> quantization;
  bool reduces = false;
  /// The longest block that is reduced, short of a row; or zero.
  int reducedBlock = 0;
  /// For how many runs beside its own a thread needs registers.
  int extraRuns = 0;
};

/// A block's threads form rows of `lanes`. A work item is that pattern of runs,
/// `down` x `across` times.
struct RowTiling {
  int threads = 256;
  int lanes = 1;
  int down = 1;
  int across = 1;
  int occupancy = 1;

  static RowTiling choose(const RowSpec &rows,
                          const Architecture &architecture);

  int getHeight() const { return threads / lanes; }
  int getWidth() const { return lanes * runLength; }
};

} // namespace qgemm

#endif // QGEMM_SCHEDULE_ROWTILING_H
