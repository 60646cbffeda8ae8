//===- CostModel.cpp - Predicts a kernel's time ---------------------------===//

#include "qgemm/Schedule/CostModel.h"

#include "Work.h"
#include "qgemm/Schedule/Legality.h"
#include "qgemm/Schedule/TileGeometry.h"

using namespace qgemm;

/// How many times a step adds partial sums to whole ones.
static int countPromotions(const GemmSpec &gemm, const Schedule &schedule) {
  if (schedule.promote == 0)
    return 0;
  int interval = std::min(schedule.promote, schedule.tileK);
  for (Operand operand : getFactors(gemm))
    if (FactorTile tile = getFactorTile(gemm, schedule, operand);
        tile.changesAlongK && !tile.isDecoded)
      interval = std::min(interval, tile.columnStep);
  return schedule.tileK / interval;
}

/// The spare registers below which ptxas has been seen to spill.
static int countMargin(const GemmSpec &gemm, const Schedule &schedule) {
  // A tile's expert and its rows take a few more.
  int margin = gemm.moeLayout == MoeLayout::None ? held::marginRegisters
                                                 : held::expertMarginRegisters;
  int sums = countSums(gemm, schedule) * schedule.getWidth() / 2;
  // The widest sums need more.
  margin = std::max(margin, sums / held::sumRegistersPerSpare);
  int promotions = countPromotions(gemm, schedule);
  // So do split sums that are promoted from integers.
  if (schedule.splitK > 1 && promotions > 0 && isInteger(gemm.a.codes) &&
      countSums(gemm, schedule) > 1)
    margin += held::splitIntegerMarginRegisters;
  // Under a gate whose promotions follow closely, it starts one more partial
  // sum.
  if (schedule.getArchitecture().hasTma)
    return gemm.countParts() > 1 &&
                   promotions * held::closePromotionColumns >= schedule.tileK
               ? std::max(margin, schedule.getWidth() / 2)
               : margin;
  // It keeps an address or a predicate for each of a thread's copies.
  constexpr int copyBytes = 16;
  int copies = static_cast<int>(getSharedFootprint(gemm, schedule).perStage) /
               (copyBytes * hardware::warpgroupThreads * schedule.warpgroups);
  margin += static_cast<int>(copies * held::marginRegistersPerCopy);
  // Likewise for the sums that split K passes through memory.
  if (schedule.splitK > 1)
    margin += held::exchangeMarginRegisters;
  // It fares worse once the sums take half of the most registers.
  margin += (decodesWeights(gemm) ? held::decodedMarginRegistersPerSum
                                  : held::marginRegistersPerSum) *
            std::max(0, sums - held::crowdingSumRegisters);
  // It starts two later partial sums, or half of many, before it promotes the
  // first. Small ones fit in what the copies leave.
  int later = std::max(std::clamp(promotions - 1, 0, 2), promotions / 2) * sums;
  return margin + (later > held::freePartialRegisters ? later : 0);
}

double qgemm::estimateSpillRisk(const GemmSpec &gemm,
                                const Schedule &schedule) {
  return countSpareRegisters(gemm, schedule) < countMargin(gemm, schedule)
             ? held::spillRiskFactor
             : 1;
}

double qgemm::estimateWithoutSpills(const GemmSpec &gemm, int64_t m,
                                    const Schedule &schedule,
                                    const CostConstants &fit) {
  return schedule.getArchitecture().hasTma
             ? estimateSpecialized(gemm, m, schedule, fit.specialized)
             : estimateSkewed(gemm, m, schedule, fit.skewed);
}

double qgemm::estimateMicroseconds(const GemmSpec &gemm, int64_t m,
                                   const Schedule &schedule) {
  return estimateSpillRisk(gemm, schedule) *
         estimateWithoutSpills(gemm, m, schedule, fittedConstants);
}

bool qgemm::isFasterApart(const GemmSpec &gemm, int64_t m,
                          const Schedule &fused, const Schedule &bare) {
  // The model prices codes as it does unpaced stores, which are twice as large.
  double discount = gemm.epilogue.readsRows() ? held::fusedQuantizerFactor : 1;
  auto bytes = static_cast<double>(
      m * (gemm.n * getByteWidth(gemm.output) + gemm.epilogue.rowBytes));
  double rate =
      held::rowKernelDramShare * bare.target.getRates().bytesPerMicrosecond;
  return estimateMicroseconds(gemm.getBare().getPacked(), m, bare) +
             held::rowKernelStartUs + bytes / rate <
         discount * estimateMicroseconds(gemm.getPacked(), m, fused);
}
