//===- AdjustableModel.h - The cost model, for a fit ------------*- C++ -*-===//

#ifndef QGEMM_SCHEDULE_ADJUSTABLEMODEL_H
#define QGEMM_SCHEDULE_ADJUSTABLEMODEL_H

#include "qgemm/Schedule/Schedule.h"

namespace qgemm {

struct CostConstants;

/// The estimators, with constants that can be changed.
class AdjustableModel {
public:
  struct Constant {
    /// Its estimator's name, a dot, and its own in `CostConstants.def`.
    llvm::StringRef name;
    double *value;
  };

  /// The constants start as the compiler's.
  AdjustableModel();
  ~AdjustableModel();

  std::vector<Constant> getConstants();
  static llvm::StringRef getEstimatorName(const Schedule &schedule);

  /// As `estimateMicroseconds`, but without the risk of spills.
  double estimate(const GemmSpec &gemm, int64_t m,
                  const Schedule &schedule) const;

private:
  std::unique_ptr<CostConstants> constants;
};

} // namespace qgemm

#endif // QGEMM_SCHEDULE_ADJUSTABLEMODEL_H
