//===- RepackTime.cpp - How long a weight takes to pack -------------------===//
//
// Packs a 28672 x 4096 int4 weight, with its scales and zeros, from each
// upstream layout. The time includes allocating the result. It needs no GPU.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Layout/Repack.h"
#include "qgemm/Layout/Upstream.h"
#include "qgemm/Reference/RandomOperands.h"
#include "qgemm/Support/Error.h"

#include <chrono>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::upstream;
using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

static constexpr int64_t n = 28672;
static constexpr int64_t k = 4096;
static constexpr int64_t groups = k / 128;

static void timePacking(StringRef name, const Variant &variant,
                        const StoredWeight &weight,
                        StringRef scheme = "w4a16") {
  Problem problem = findScheme(scheme)->getProblem(n, k, variant);
  std::array<Milliseconds, 5> times{};
  for (Milliseconds &time : times) {
    Clock::time_point start = Clock::now();
    ExitOnError("error: ")(toError(packWeight(problem, weight)));
    time = Clock::now() - start;
  }
  llvm::sort(times);
  outs() << formatv("{0,-20} median {1,4:F0} ms, longest {2,4:F0} ms\n", name,
                    times[times.size() / 2].count(), times.back().count());
}

int main() {
  // Any bits will do for codes, zeros and scales: packing only moves them.
  std::vector<uint8_t> bytes(n * k / 2);
  for (auto [index, byte] : enumerate(bytes))
    byte = scramble(index);
  std::vector<int32_t> groupOf(k);
  for (int64_t column = 0; column < k; ++column) {
    groupOf[column] = static_cast<int32_t>(column % groups);
    std::swap(groupOf[column], groupOf[scramble(column) % (column + 1)]);
  }

  auto getWeight = [&](BitLayout codes, BitLayout scales, BitLayout zeros) {
    return StoredWeight{
        {Operand::B, {bytes, std::move(codes)}},
        {Operand::BScale, {bytes, std::move(scales)}},
        {Operand::BZero, {bytes, std::move(zeros)}},
        {Operand::BGroupIndex,
         {{reinterpret_cast<uint8_t *>(groupOf.data()), k * sizeof(int32_t)},
          BitLayout::getRowMajor(32, 0)}}};
  };
  BitLayout byGroup = getChannelsLast(16, n);
  StoredWeight gptq = getWeight(getGptqCodes(4, n), byGroup,
                                getGptqZeros(4, n, GptqVersion::V1));
  timePacking("GPTQ", {.zeroPoint = ZeroPoint::Integer}, gptq);
  timePacking("GPTQ, act-order",
              {.zeroPoint = ZeroPoint::Integer, .actOrder = true}, gptq);
  timePacking("AWQ", {.zeroPoint = ZeroPoint::Integer},
              getWeight(getAwqCodes(n), byGroup, getAwqCodes(n)));
  timePacking("compressed-tensors", {},
              getWeight(getCompressedTensorsCodes(4, k),
                        BitLayout::getRowMajor(16, 16 * groups), {}));
  timePacking("HQQ", {.zeroPoint = ZeroPoint::Float},
              getWeight(getHqqCodes(n), byGroup, byGroup));

  // These are checked: 15 * 8 + 7 is the most that fits.
  std::vector<uint8_t> scales(n * groups, 8);
  std::vector<uint8_t> offsets(n * groups, 7);
  timePacking("QServe", {},
              {{Operand::B, {bytes, getQServeCodes(k)}},
               {Operand::BScale, {scales, getQServeGroups(n)}},
               {Operand::BOffset, {offsets, getQServeGroups(n)}},
               {Operand::BOuterScale, {bytes, byGroup}}},
              "w4a8-group");
}
