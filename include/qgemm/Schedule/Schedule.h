//===- Schedule.h - How a product is mapped to the GPU ----------*- C++ -*-===//

#ifndef QGEMM_SCHEDULE_SCHEDULE_H
#define QGEMM_SCHEDULE_SCHEDULE_H

#include "QGemm/QGemm.h"
#include "qgemm/Schedule/Hopper.h"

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

  /// Knobs that `attribute` leaves out keep the values above.
  static Schedule get(ScheduleAttr attribute);
  ScheduleAttr getAttribute(mlir::MLIRContext *context) const;

  /// The side of the tile that is cut into fragments of 64 rows.
  int getHeight() const { return swap ? tileN : tileM; }
  /// The side of the tile that one `wgmma` spans.
  int getWidth() const { return swap ? tileM : tileN; }
  /// The fragments of output that one warpgroup has.
  int countFragments() const {
    return getHeight() / (hopper::mmaRows * warpgroups);
  }
  /// The warps of one team.
  int countWarps() const { return warpgroups * hopper::warpgroupWarps; }
  hopper::RegisterSplit getRegisters() const {
    return hopper::splitRegisters(warpgroups * teams, occupancy);
  }
  /// How many sums of each output are made, and added at the end.
  int countShares() const { return splitK * teams; }

  int getClusterSize() const {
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
