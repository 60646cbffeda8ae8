//===- Work.h - What a schedule has to do -----------------------*- C++ -*-===//
//
// The counts that cost models turn into time. K is counted in slabs of 128
// bytes.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_SCHEDULE_WORK_H
#define QGEMM_LIB_SCHEDULE_WORK_H

#include "CostConstants.h"
#include "qgemm/Schedule/TileGeometry.h"

namespace qgemm {

/// Those of all rows' inputs and outputs.
double countRowBytes(const GemmSpec &gemm, int64_t m);

/// Whether tiles that sweep N one row at a time would lose the weight from L2.
bool needsBand(const GemmSpec &gemm, int64_t m, const Schedule &schedule);

class Work {
public:
  Work(const GemmSpec &gemm, int64_t m, const Schedule &schedule,
       const WorkConstants &fit);

  /// The cycles of an SM that a team's slab takes, multiplying by `mma.sync`.
  double countSynchronousCycles() const;

  const GemmSpec &gemm;
  const Schedule &schedule;
  double parts = gemm.countParts();
  double tileN = schedule.tileN * parts;
  double height = schedule.getHeight() * parts;
  double width = schedule.getWidth();
  double teams = schedule.teams;
  double fragments = countSums(gemm, schedule);
  double slabColumns = countColumns(gemm, hardware::slabBytes);
  double slabsPerStep = schedule.tileK / slabColumns;
  bool decodes = decodesWeights(gemm);
  /// The size of a weight's code, as a share of an activation's.
  double weightShare = static_cast<double>(getBitWidth(gemm.b.codes)) /
                       getBitWidth(gemm.a.codes);

  double items;
  /// Of the weights that are read.
  double weightBytes;
  double rowBytes;

  /// A thread's instructions to decode 32 bytes of a fragment's K.
  double decoding = 0;
  /// A fragment's promotions in a slab, and the scales that each loads.
  double promotions = 0;
  double scaleLoads = 0;
  /// The trips to L2 that a warp's loads of a step make one after another.
  double serialLoads = 0;
  double boxes = (decodes ? 1 : slabsPerStep) * parts;

private:
  void addFactor(Operand operand);

  const WorkConstants &fit;
};

/// A maximum that is higher when times are close, since they never overlap
/// perfectly.
double blend(double sharpness, std::initializer_list<double> times);

/// Microseconds, with warps that only load, and with a skewed loop.
double estimateSpecialized(const GemmSpec &gemm, int64_t m,
                           const Schedule &schedule,
                           const SpecializedConstants &fit);
double estimateSkewed(const GemmSpec &gemm, int64_t m, const Schedule &schedule,
                      const SkewedConstants &fit);
/// By whichever of those suits the architecture.
double estimateWithoutSpills(const GemmSpec &gemm, int64_t m,
                             const Schedule &schedule,
                             const CostConstants &fit);

/// Whether `defer_next` would make a run of such launches faster.
bool shouldDeferNext(const GemmSpec &gemm, int64_t m, const Schedule &schedule);

} // namespace qgemm

#endif // QGEMM_LIB_SCHEDULE_WORK_H
