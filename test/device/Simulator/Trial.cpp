//===- Trial.cpp - One product with one schedule --------------------------===//

#include "Trial.h"

#include "RandomProblem.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cstdlib>

using namespace qgemm;
using namespace qgemm::test;
using llvm::Expected;

/// Some of the knobs for which the search would try only one value.
static std::string drawKnobs(Dice &dice, const Problem &problem, bool hasTma) {
  std::vector<std::string> knobs;
  auto sometimes = [&](const char *name, auto value) {
    if (dice.oneIn(2))
      knobs.push_back(llvm::formatv("{0} = {1}", name, value));
  };
  sometimes("stages", dice.pick({2, hasTma ? 3 : 2}));
  sometimes("band", dice.pick({1, 2, 3}));
  if (isFp8(problem.a.codes))
    sometimes("promote", dice.pick({32, 64, 128, 128}));
  if (hasTma)
    sometimes("stream", true);
  if (hasTma && !isFp8(problem.a.codes) && dice.oneIn(8))
    knobs.emplace_back("wgmma = false");
  return llvm::join(knobs, ", ");
}

static Expected<Trial> drawTrial(uint64_t seed) {
  Dice dice(seed);
  Trial trial{.problem =
                  seed % 3 == 2 ? drawLayerPart(dice) : drawProblem(dice),
              .m = drawExtent(dice, 300),
              .options = {}};
  // A kernel must be right for an M that it was not chosen for.
  int64_t expectedM = dice.oneIn(4) ? drawExtent(dice, 1000) : trial.m;
  std::string arch = "sm_90a";
  if (dice.oneIn(3))
    arch = isFp8(trial.problem.a.codes)
               ? "sm_89"
               : dice.pick({"sm_80", "sm_86", "sm_89"});
  trial.options = getOptions(expectedM, {}, arch);
  if (!trial.problem.hasGemm)
    return trial;
  trial.options.schedule = drawKnobs(dice, trial.problem, arch == "sm_90a");
  Expected<std::vector<std::string>> schedules =
      rankSchedules(trial.problem, trial.options);
  if (!schedules)
    return schedules.takeError();
  trial.options.schedule =
      (*schedules)[dice.oneIn(6) ? 0 : dice.below(std::ssize(*schedules))];
  return trial;
}

static void checkTrial(uint64_t seed, TrialCheck check) {
  SCOPED_TRACE("seed " + std::to_string(seed));
  ASSERT_VALUE(trial, drawTrial(seed));
  ASSERT_VALUE(source, reprint(trial.problem));
  SCOPED_TRACE(llvm::formatv("\n{0}-m {1} --arch {2} --schedule '{3}'",
                             source.text, trial.m, trial.options.arch,
                             trial.options.schedule)
                   .str());
  ASSERT_VALUE(kernel, trial.compile());
  ASSERT_VALUE(operands, makeRandomOperands(trial.problem, trial.m, seed));
  check(seed, kernel, operands);
}

void test::forEachTrial(uint64_t shard, TrialCheck check) {
  uint64_t count = 720;
  if (const char *text = std::getenv("QGEMM_TRIALS")) {
    ASSERT_TRUE(llvm::to_integer(text, count)) << "QGEMM_TRIALS is no number";
  }
  for (uint64_t seed = shard; seed < count; seed += trialShards)
    checkTrial(seed, check);
}

Expected<Outputs> test::runKernel(Device &device,
                                  std::shared_ptr<const Compilation> kernel,
                                  const Operands &operands) {
  Expected<std::unique_ptr<DeviceKernel>> loaded =
      device.load(std::move(kernel));
  if (!loaded)
    return loaded.takeError();
  return runAll(**loaded, operands, device);
}
