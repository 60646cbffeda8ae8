//===- AdjustableModel.cpp - The cost model, for a fit --------------------===//

#include "qgemm/Schedule/AdjustableModel.h"

#include "Work.h"

using namespace qgemm;

AdjustableModel::AdjustableModel()
    : constants(std::make_unique<CostConstants>()) {}
AdjustableModel::~AdjustableModel() = default;

std::vector<AdjustableModel::Constant> AdjustableModel::getConstants() {
  auto &[specialized, skewed] = *constants;
  return {
#define SPECIALIZED(name, value) {"specialized." #name, &specialized.name},
#define SKEWED(name, value) {"skewed." #name, &skewed.name},
#define BOTH(name, first, second)                                              \
  {"specialized." #name, &specialized.work.name},                              \
      {"skewed." #name, &skewed.work.name},
#include "CostConstants.def"
  };
}

llvm::StringRef AdjustableModel::getEstimatorName(const Schedule &schedule) {
  return schedule.getArchitecture().hasTma ? "specialized" : "skewed";
}

double AdjustableModel::estimate(const GemmSpec &gemm, int64_t m,
                                 const Schedule &schedule) const {
  return estimateWithoutSpills(gemm, m, schedule, *constants);
}
