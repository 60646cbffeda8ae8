//===- ReleasedTest.cpp - Bundles that earlier releases wrote -------------===//

#include "ApiLayer.h"

#include "llvm/Support/FileSystem.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

namespace {
struct StoredLayer {
  const char *file;
  const char *name;
  Problem problem;
};

class Released : public testing::Test {
  void SetUp() override {
    if (!sys::fs::exists(QGEMM_RELEASED))
      GTEST_SKIP() << "needs the source tree's " QGEMM_RELEASED;
  }
};
} // namespace

static std::vector<StoredLayer> getStoredLayers() {
  Problem experts = findScheme("fp8-block")
                        ->getProblem(256, 256,
                                     {.moeLayout = MoeLayout::Masked,
                                      .experts = 2,
                                      .ending = Ending::GateToFp8});
  Problem int4 = findScheme("w4a16")->getProblem(
      256, 256, {.zeroPoint = ZeroPoint::Integer, .actOrder = true});
  int4.bias = ElementType::BF16;
  experts.constantWeights = int4.constantWeights = true;
  return {{"fused.qgemm", "product", experts},
          {"apart.qgemm", "product_0", int4},
          {"apart.qgemm", "product_1",
           findScheme("silu-mul")
               ->getProblem(0, 256, {.gate = GatedActivation::RoundedSilu})},
          {"apart.qgemm", "product_2",
           findScheme("silu-mul-fp8")
               ->getProblem(0, 128, {.gate = GatedActivation::None})}};
}

static Owned<qgemm_bundle> open(const StoredLayer &stored) {
  std::string path = std::string(QGEMM_RELEASED "/") + stored.file;
  qgemm_bundle *bundle = nullptr;
  require(qgemm_bundle_open(path.c_str(), &bundle));
  return {bundle, qgemm_bundle_close};
}

static Owned<qgemm_problem> readProblem(const StoredLayer &stored) {
  qgemm_problem *problem = nullptr;
  require(qgemm_bundle_problem(open(stored).get(), stored.name, &problem));
  return {problem, qgemm_problem_destroy};
}

TEST_F(Released, BundlesKeepTheirProblems) {
  for (const StoredLayer &stored : getStoredLayers())
    EXPECT_EQ(getText(readProblem(stored)), take(reprint(stored.problem)).text);
}

TEST_F(Released, BundlesRun) {
  SKIP_WITHOUT_GPU("a bundle holds machine code");
  for (const StoredLayer &stored : getStoredLayers()) {
    qgemm_layer *loaded = nullptr;
    ASSERT_API(qgemm_bundle_layer(open(stored).get(), stored.name, 0, &loaded));
    ApiLayer layer(readProblem(stored), {loaded, qgemm_layer_destroy}, 70);
    Operands operands = take(makeRandomOperands(stored.problem, 70));
    EXPECT_TRUE(isCorrect(operands, runAll(layer, operands))) << stored.name;
  }
}
