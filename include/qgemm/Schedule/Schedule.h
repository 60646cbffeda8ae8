//===- Schedule.h - How a product is mapped to the GPU ----------*- C++ -*-===//

#ifndef QGEMM_SCHEDULE_SCHEDULE_H
#define QGEMM_SCHEDULE_SCHEDULE_H

#include "QGemm/QGemm.h"
#include "qgemm/Schedule/Hardware.h"

namespace qgemm {

/// The knobs of a `#qgemm.schedule`, which describes each of them.
struct Schedule {
  int tileM = 128;
  int tileN = 128;
  int tileK = 128;
  bool swap = false;
  int warpgroups = 1;
  int stages = 2;
  int promote = 128;
  int partials = 1;
  int splitK = 1;
  int teams = 1;
  Multicast multicast = Multicast::None;
  int band = 1;
  int occupancy = 1;
  int storeBuffers = 0;
  bool stream = false;
  /// Where the architecture has it.
  bool wgmma = true;
  bool deferNext = false;
  Target target{};

  /// Knobs that `attribute` leaves out keep the values above.
  static Schedule get(ScheduleAttr attribute, const Target &target);
  ScheduleAttr getAttribute(mlir::MLIRContext *context) const;

  const Architecture &getArchitecture() const { return *target.architecture; }

  /// The side of the tile that is cut into fragments of 64 rows.
  int getHeight() const { return swap ? tileN : tileM; }
  /// The side of the tile that one `wgmma` spans.
  int getWidth() const { return swap ? tileM : tileN; }
  /// The fragments of output that one warpgroup has.
  int countFragments() const {
    return getHeight() / (hardware::mmaRows * warpgroups);
  }
  /// The warps of one team.
  int countWarps() const { return warpgroups * hardware::warpgroupWarps; }
  hardware::RegisterSplit getRegisters() const {
    if (getArchitecture().hasTma)
      return hardware::splitRegisters(warpgroups * teams, occupancy);
    int each = hardware::shareRegisters(warpgroups * teams, occupancy);
    return {each, each, each};
  }
  /// How many sums of each output are made, and added at the end.
  int countShares() const { return splitK * teams; }

  int getClusterSize() const {
    if (!getArchitecture().hasClusters)
      return 1;
    return multicast == Multicast::None ? splitK : 2;
  }
  /// The outputs of one cluster. A pair that shares B lies along M.
  int getWorkRows() const {
    return tileM * (multicast == Multicast::B ? 2 : 1);
  }
  int getWorkColumns() const {
    return tileN * (multicast == Multicast::A ? 2 : 1);
  }
};

} // namespace qgemm

#endif // QGEMM_SCHEDULE_SCHEDULE_H
