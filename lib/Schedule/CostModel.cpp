//===- CostModel.cpp - Predicts a kernel's time ---------------------------===//

#include "qgemm/Schedule/CostModel.h"

#include "Work.h"
#include "qgemm/Schedule/Legality.h"

using namespace qgemm;

double qgemm::estimateMicroseconds(const Problem &problem, int64_t m,
                                   const Schedule &schedule) {
  // A kernel that is this short of registers may spill, so it is a last resort.
  constexpr int comfortable = 24;
  double risk = countSpareRegisters(problem, schedule) < comfortable ? 4 : 1;
  return risk * (schedule.getArchitecture().hasTma
                     ? estimateSpecialized
                     : estimateSkewed)(problem, m, schedule);
}
