//===- LayerCompilerTest.cpp - Plans that keep tuned schedules ------------===//

#include "Matchers.h"

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Jit/LayerCompiler.h"

using namespace qgemm;
using namespace qgemm::test;

TEST(LayerPlan, WinnersTakeTheirOwnMWithinTheLimit) {
  LayerRequest request{findScheme("w4a16")->getProblem(4096, 512), {}};
  // Planning does not read them.
  for (int64_t m = 1; m <= 20; ++m)
    request.winners[0][m * m] = "winner " + std::to_string(m);
  request.winners[0][maxExtent] = "winner 1";
  LayerPlan layer = take(planLayer(request));
  KernelPlan plan{layer.steps.at(0).schedules, layer.image.steps.at(0).ranges};
  EXPECT_LE(plan.schedules.size(), maxLayerKernels);
  for (int64_t m = 1; m <= 500; ++m) {
    if (m <= 144 && request.winners[0].contains(m))
      EXPECT_EQ(plan.getSchedule(m), request.winners[0][m]);
    else
      EXPECT_THAT(plan.getSchedule(m), testing::StartsWith("tile")) << m;
  }
  EXPECT_EQ(plan.getSchedule(maxExtent), "winner 1");
}

TEST(LayerPlan, OnlyAProductHasASchedule) {
  EXPECT_ERROR(planLayer({findScheme("silu-mul")->getProblem(0, 256),
                          {.schedule = "stages = 3"}}),
               "only a GEMM");
}

TEST(LayerPlan, FusesOnlyWhereThatIsFaster) {
  LayerRequest request{
      findScheme("fp8-block")
          ->getProblem(4096, 7168, {.ending = Ending::GateToFp8}),
      {}};
  auto countLaunches = [](const LayerPlan &plan, int64_t m) {
    return std::ranges::count_if(plan.image.steps, [&](const LayerStep &step) {
      return findKernel(step.ranges, m) != noKernel;
    });
  };
  LayerPlan plan = take(planLayer(request));
  EXPECT_EQ(countLaunches(plan, 128), 2);
  EXPECT_EQ(countLaunches(plan, 4096), 1);
  // What was timed fused stays so.
  request.winners[0][128] = plan.steps.front().schedules.front();
  EXPECT_EQ(countLaunches(take(planLayer(request)), 128), 1);
}
