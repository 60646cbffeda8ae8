//===- Work.cpp - What a schedule has to do -------------------------------===//

#include "Work.h"

#include <cmath>

using namespace qgemm;
using namespace qgemm::hardware;
using llvm::divideCeil;

double qgemm::blend(double sharpness, std::initializer_list<double> times) {
  double sum = 0;
  for (double time : times)
    sum += std::pow(time, sharpness);
  return std::pow(sum, 1 / sharpness);
}

static double countUnpackingInstructions(const GemmSpec &gemm,
                                         const Schedule &schedule,
                                         const WorkConstants &fit) {
  ElementType codes = gemm.b.codes;
  if (getBitWidth(gemm.a.codes) == 8) {
    if (codes == ElementType::U4 && !gemm.b.zero &&
        !isInteger(gemm.b.scale.value_or(Scale()).type))
      return fit.unpackNibblesInstructions;
    return isFp8(gemm.a.codes) && !gemm.foldsScales()
               ? fit.unpackToFp8Instructions
               : fit.unpackToBytesInstructions;
  }
  if (looksUpCodes(gemm))
    return fit.lookUpInstructions;
  switch (codes) {
  case ElementType::U2:
  case ElementType::S2:
    return fit.unpackInt2Instructions;
  case ElementType::U3:
  case ElementType::S3:
  case ElementType::U4:
  case ElementType::S4:
    return fit.unpackInt3To4Instructions;
  case ElementType::U5:
  case ElementType::S5:
  case ElementType::U6:
  case ElementType::S6:
  case ElementType::U7:
  case ElementType::S7:
  case ElementType::U8:
  case ElementType::S8:
    return fit.unpackInt5To8Instructions;
  case ElementType::E2M1:
    return getShrink(gemm, schedule) != 0 ? fit.unpackShrunkFp4Instructions
                                          : fit.unpackFp4Instructions;
  case ElementType::E4M3:
    return fit.unpackFp8Instructions;
  default:
    return fit.unpackPlainInstructions;
  }
}

double qgemm::countRowBytes(const GemmSpec &gemm, int64_t m) {
  Storage output = gemm.getStorage(Operand::Out, 1);
  int64_t bytes = gemm.epilogue.rowBytes != 0
                      ? gemm.epilogue.rowBytes
                      : output.columns * getByteWidth(output.type);
  return static_cast<double>(m * output.planes) *
         static_cast<double>(gemm.k * getByteWidth(gemm.a.codes) + bytes);
}

bool qgemm::needsBand(const GemmSpec &gemm, int64_t m,
                      const Schedule &schedule) {
  // Two ragged experts are at work at once.
  bool staysInCache =
      gemm.moeLayout == MoeLayout::Ragged &&
      2 * gemm.n * gemm.k * getBitWidth(gemm.b.codes) / 8 <= keptCacheBytes;
  return !staysInCache && !readsWeightsOnce(gemm, m, schedule);
}

Work::Work(const GemmSpec &gemm, int64_t m, const Schedule &schedule,
           const WorkConstants &fit)
    : gemm(gemm), schedule(schedule), rowBytes(countRowBytes(gemm, m)),
      fit(fit) {
  weightBytes =
      static_cast<double>(gemm.n * gemm.k * getBitWidth(gemm.b.codes)) / 8;
  if (decodes)
    decoding = countUnpackingInstructions(gemm, schedule, fit);
  if (schedule.promote != 0)
    promotions = slabColumns / std::min(schedule.promote, schedule.tileK);
  for (Operand operand : getFactors(gemm))
    addFactor(operand);

  items = estimateRowTiles(gemm, m, schedule.getWorkRows()) *
          static_cast<double>(
              divideCeil(gemm.getPartColumns(), schedule.getWorkColumns()));
  auto rows = static_cast<double>(m);
  auto weights = static_cast<double>(gemm.experts);
  if (gemm.moeLayout == MoeLayout::Contiguous)
    weights = std::min(weights, std::ceil(rows / expertRowAlignment));
  if (gemm.moeLayout == MoeLayout::Ragged)
    weights = estimateRowTiles(gemm, m, maxExtent);
  weightBytes *= weights;
}

void Work::addFactor(Operand operand) {
  FactorTile tile = getFactorTile(gemm, schedule, operand);
  if (!tile.isReadEachStep())
    return;
  Storage storage = gemm.getStorage(operand, 1);
  int bytes = getByteWidth(storage.type);
  if (!belongsToA(operand))
    weightBytes += static_cast<double>(storage.rows * storage.columns * bytes);
  if (!tile.isBox && !tile.coversK && bytes < 4)
    serialLoads += divideCeil(tile.entries * tile.segments, warpThreads);

  boxes += tile.isBox && !belongsToA(operand) ? parts : 0;

  if (!tile.isDecoded) {
    promotions = std::max(promotions, slabColumns / tile.columnStep);
    if (belongsToA(operand) == schedule.swap && tile.runs > 1)
      scaleLoads += std::min<double>(tile.runs, width / 8);
    return;
  }
  double loads =
      gemm.transposed
          ? 2
          : slabColumns / 2 / std::min<double>(tile.columnStep, slabColumns);
  decoding += loads * (bytes == 1 ? fit.byteScaleLoadFactor : 1);
  // An integer zero replaces a constant; FP32 takes two more conversions.
  if (!isInteger(storage.type))
    decoding += gemm.foldsScales() || holdsExactly(gemm.a.codes, storage.type)
                    ? fit.applyScaleInstructions
                    : fit.applyWideScaleInstructions;
}

double Work::countSynchronousCycles() const {
  constexpr double steps = static_cast<double>(slabBytes) / mmaBytes;
  constexpr double multiplyAddsPerProduct = 16 * 8 * 16;
  const Rates &rates = schedule.target.getRates();
  double warps = schedule.countWarps();
  double products = steps * fragments * width / mmaColumnStep;
  double tensor = warps * products * multiplyAddsPerProduct /
                  (rates.multiplyAdds * rates.synchronousShare);
  // Shared memory gives a line in each cycle, and each warp reads the whole
  // wide tile.
  double lines = warps * width + height * weightShare;
  double instructions =
      products + steps * (width / 16 + fragments * std::max(1.0, decoding)) +
      promotions * fragments *
          (fit.syncPromotionInstructionsPerColumn * width +
           fit.syncPromotionInstructionsPerScale * scaleLoads);
  // Four schedulers share the warps.
  double issue = fit.syncCyclesPerInstruction * instructions * warps / 4;
  return blend(fit.syncSharpness, {fit.syncTensorFactor * tensor,
                                   fit.syncCyclesPerSharedLine * lines, issue});
}
