//===- Chunks.cpp - The order of a batch-invariant sum --------------------===//
//
// Results depend on these numbers, so they are not fitted. They are where the
// cost model and the sweeps of an H100 agree that few rows gain more from
// splitting K than many rows lose to the registers of a total.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Schedule/Chunks.h"

#include "qgemm/Schedule/TileGeometry.h"

using namespace qgemm;

/// Each tile's K that the search tries divides this.
static constexpr int chunkUnit = 256;

/// The most chunks that the card has use for, with few rows.
static int countUsefulChunks(const GemmSpec &gemm) {
  // The bits of weights, for one value of K in every chunk, that keep it busy.
  // Decoding them to 16 bits takes twice the warps.
  bool decodesTo16 = decodesWeights(gemm) && getBitWidth(gemm.a.codes) == 16;
  int64_t busyBits = decodesTo16 ? 81920 : 40960;
  int64_t room = busyBits / (gemm.n * getBitWidth(gemm.b.codes));
  // The largest clusters leave SMs idle, so they must gain more.
  if (room >= int64_t{2} * hardware::maxClusterSize)
    return hardware::maxClusterSize;
  return room >= 4 ? 4 : room >= 2 ? 2 : 1;
}

Chunks qgemm::getChunks(const GemmSpec &gemm,
                        const Architecture &architecture) {
  // Experts fill the card without, and shifted tiles of N cannot split K.
  if (!gemm.batchInvariant || !architecture.hasClusters || sumsIntegers(gemm) ||
      gemm.moeLayout != MoeLayout::None || getNShift(gemm) != 0)
    return {};
  int units = countKSteps(gemm, chunkUnit);
  for (int count = countUsefulChunks(gemm); count > 1; count /= 2)
    if (int each = llvm::divideCeilSigned(units, count);
        (count - 1) * each < units)
      return {count, each * chunkUnit};
  return {};
}

int qgemm::countTotalRegisters(const GemmSpec &gemm, const Schedule &schedule) {
  if (schedule.splitK > 1 ||
      getChunks(gemm, schedule.getArchitecture()).count == 1)
    return 0;
  return countSums(gemm, schedule) * schedule.getWidth() / 2;
}
