//===- CalibrationTest.cpp - The simulator gives the H100's bits ----------===//

#include "Trial.h"

#include "qgemm/Simulator/Simulator.h"

using namespace qgemm;
using namespace qgemm::test;

static void compare(const std::shared_ptr<const Compilation> &kernel,
                    const Operands &operands) {
  ASSERT_VALUE(simulated, runKernel(*createSimulator(), kernel, operands));
  ASSERT_VALUE(real, runKernel(getDevice(), kernel, operands));
  // The simulator's special functions do not have the hardware's last bits.
  if (operands.epilogue && operands.epilogue->splits) {
    EXPECT_TRUE(isCorrect(operands, real));
    return;
  }
  EXPECT_TRUE(haveSameBits(operands, simulated, real))
      << "the GPU's output is "
      << (isCorrect(operands, real) ? "within" : "outside") << " the bound";
}

namespace {

/// Codes with the bits of `set` set and those outside `mask` clear, but for
/// one in `rarity` that can be anything.
struct Distribution {
  const char *name;
  uint8_t mask;
  uint8_t set = 0;
  uint64_t rarity = UINT64_MAX;
};

} // namespace

static constexpr std::array e4m3Distributions{
    Distribution{"finite", 0xFE},
    Distribution{"positive", 0x7B},
    Distribution{"subnormal", 0x87},
    Distribution{"near one, and so summed exactly", 0x8F, 0x30},
    Distribution{"largest", 0x06, 0x78},
    Distribution{"mostly zero, a few NaN", 0x80, 0, 8},
    Distribution{"small with outliers", 0x9F, 0, 16}};

static constexpr std::array e5m2Distributions{
    Distribution{"finite", 0xFB},
    Distribution{"positive", 0x77},
    Distribution{"subnormal", 0x83},
    Distribution{"near one, and so summed exactly", 0x87, 0x38},
    Distribution{"largest", 0x03, 0x78},
    Distribution{"mostly zero, a few infinite or NaN", 0x80, 0, 8},
    Distribution{"small with outliers", 0x8F, 0, 64}};

static llvm::ArrayRef<Distribution> getDistributions(ElementType type) {
  return type == ElementType::E4M3 ? e4m3Distributions : e5m2Distributions;
}

static void fill(const Matrix &codes, Distribution distribution,
                 uint64_t seed) {
  for (auto [index, code] : llvm::enumerate(codes.getBytes())) {
    uint64_t bits = scramble(seed << 32 | index);
    code = (bits >> 8) % distribution.rarity == 0
               ? bits
               : (bits & distribution.mask) | distribution.set;
  }
}

/// Unscaled, unpromoted and unrounded: the tensor cores' own sums.
static void compareFp8Sums(ElementType aCodes, ElementType bCodes) {
  for (int64_t k : {32, 64, 512}) {
    Trial trial{.problem = {},
                .m = 128,
                .options = {.schedule = "promote = 0, split_k = 1"}};
    trial.problem.n = 128;
    trial.problem.k = k;
    trial.problem.a.codes = aCodes;
    trial.problem.b.codes = bCodes;
    trial.problem.output = ElementType::F32;
    trial.problem.fastAccumulation = true;
    ASSERT_VALUE(kernel, trial.compile());
    ASSERT_VALUE(operands, Operands::create(trial.problem, trial.m));
    uint64_t seed = 0;
    for (Distribution a : getDistributions(aCodes)) {
      for (Distribution b : getDistributions(bCodes)) {
        SCOPED_TRACE(llvm::formatv("K = {0}, {1} ({2}) x {3} ({4})", k,
                                   getName(aCodes), a.name, getName(bCodes),
                                   b.name)
                         .str());
        fill(operands[Operand::A], a, ++seed);
        fill(operands[Operand::B], b, ++seed);
        compare(kernel, operands);
      }
    }
  }
}

TEST(Calibration, Fp8SumsMatchBitForBit) {
  SKIP_WITHOUT_GPU("to compare the simulator with");
  for (ElementType a : {ElementType::E4M3, ElementType::E5M2})
    for (ElementType b : {ElementType::E4M3, ElementType::E5M2})
      compareFp8Sums(a, b);
}

TEST(Calibration, FragmentsThatShareRegistersAndAScaleStayApart) {
  SKIP_WITHOUT_GPU("to run what ptxas makes");
  // With one tile of K, each fragment's first promotion can be the same text in
  // PTX. ptxas 13 merges those, although a wgmma lies between them.
  for (int64_t block : {32, 64}) {
    for (const char *tile :
         {"[128, 8, 128], partials = 1", "[192, 8, 128], partials = 2"}) {
      Trial trial{.problem = {}, .m = 192, .options = {}};
      trial.problem.n = 16;
      trial.problem.k = 128;
      trial.problem.b.scale = Scale{ElementType::F32, {{128}, {block}}};
      trial.options.schedule = llvm::formatv(
          "tile = {0}, swap = false, warpgroups = 1, split_k = 1", tile);
      SCOPED_TRACE(trial.options.schedule);
      ASSERT_VALUE(kernel, trial.compile());
      ASSERT_VALUE(operands, makeRandomOperands(trial.problem, trial.m));
      compare(kernel, operands);
    }
  }
}

using KernelCalibration = testing::TestWithParam<uint64_t>;
INSTANTIATE_TEST_SUITE_P(Shard, KernelCalibration,
                         testing::Range(uint64_t{0}, trialShards));

TEST_P(KernelCalibration, RandomKernelsMatchBitForBit) {
  SKIP_WITHOUT_GPU("to compare the simulator with");
  forEachTrial(GetParam(), [](uint64_t, const auto &kernel,
                              const Operands &operands) {
    // Another generation's tensor cores round otherwise.
    if (kernel->getArchitecture().assemblesFor(kernel->getCard().capability))
      compare(kernel, operands);
    else
      EXPECT_TRUE(
          isCorrect(operands, runKernel(getDevice(), kernel, operands)));
  });
}
