//===- Check.h - Judging an output against the reference --------*- C++ -*-===//
//
// Each row is judged alone, so that one wrong row cannot hide among many right
// ones. Its error is the L2 norm of its difference from the reference, over the
// norm of the reference. Where the terms of a row cancel, their rounding errors
// do not, and the divisor is taken from the size of the terms instead.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_REFERENCE_CHECK_H
#define QGEMM_REFERENCE_CHECK_H

#include "qgemm/Reference/Reference.h"

#include <string>

namespace qgemm {

/// The largest error that the roundings of `problem` explain in a row.
double getErrorBound(const Problem &problem);

struct Check {
  /// The rows of an output that are searched for unwritten elements.
  enum class Scope : uint8_t { AllRows, SampledRows };

  /// `output` was poisoned before the kernel ran. Rows outside `scope` are not
  /// read.
  static Check compare(const Reference &reference, const Matrix &output,
                       Scope scope = Scope::AllRows);

  bool passed() const { return nanCount == 0 && worstRowError <= bound; }
  /// The verdict and its grounds, in one line.
  std::string describe() const;

  double bound = 0;
  double worstRowError = 0;
  int64_t worstRow = 0;
  /// The relative error of all compared elements together.
  double error = 0;
  /// Elements that were never written or are NaN, in every row of the scope.
  int64_t nanCount = 0;
  int64_t firstNanRow = 0;
  /// How much of the output was compared.
  bool sampled = false;
  int64_t rows = 0;
  int64_t columns = 0;
};

} // namespace qgemm

#endif // QGEMM_REFERENCE_CHECK_H
