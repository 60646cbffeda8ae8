//===- LayerCompilerTest.cpp - Plans that keep tuned schedules ------------===//

#include "Matchers.h"

#include "qgemm/Formats/Schemes.h"
#include "qgemm/Serving/LayerCompiler.h"

using namespace qgemm;
using namespace qgemm::test;

TEST(LayerPlan, WinnersTakeTheirOwnMWithinTheLimit) {
  LayerRequest request{findScheme("w4a16")->getProblem(4096, 512), {}};
  // Planning does not read them.
  for (int64_t m = 1; m <= 20; ++m)
    request.winners[m * m] = "winner " + std::to_string(m);
  request.winners[maxExtent] = "winner 1";
  LayerPlan plan = take(planLayer(request));
  EXPECT_LE(plan.schedules.size(), maxLayerKernels);
  for (int64_t m = 1; m <= 500; ++m) {
    if (m <= 144 && request.winners.contains(m))
      EXPECT_EQ(plan.getSchedule(m), request.winners[m]);
    else
      EXPECT_THAT(plan.getSchedule(m), testing::StartsWith("tile")) << m;
  }
  EXPECT_EQ(plan.getSchedule(maxExtent), "winner 1");
}

TEST(LayerPlan, OnlyAProductHasASchedule) {
  EXPECT_ERROR(planLayer({findScheme("silu-mul")->getProblem(0, 256),
                          {.schedule = "stages = 3"}}),
               "only a product");
}
