//===- Check.h - Judging an output against the reference --------*- C++ -*-===//
//
// Each row is judged alone, so that one wrong row cannot hide among many right
// ones. Its error is the L2 norm of its difference from the reference, over the
// norm of the reference. Where the terms of a row cancel, their rounding errors
// do not, and the divisor is taken from the size of the terms instead.
//
// After an epilogue each element is judged alone. The values that the GEMM's
// error and that of each function allow form an interval, which is taken
// through every rounding. A lone quantiser's intervals are single values.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_REFERENCE_CHECK_H
#define QGEMM_REFERENCE_CHECK_H

#include "qgemm/Reference/Reference.h"

#include <string>

namespace qgemm {

/// The largest error that the roundings of `gemm` explain in a row.
double getErrorBound(const GemmSpec &gemm);

struct Check {
  /// The rows of an output that are searched for unwritten elements.
  enum class Scope : uint8_t { AllRows, SampledRows };

  /// `outputs` were poisoned before the kernel ran. Rows of `Out` outside
  /// `scope` are not read.
  static Check compare(const Reference &reference, const Outputs &outputs,
                       Scope scope = Scope::AllRows);
  static Check compare(const Reference &reference, const Matrix &output,
                       Scope scope = Scope::AllRows) {
    return compare(reference, Outputs{{Operand::Out, output}}, scope);
  }

  bool passed() const {
    return nanCount == 0 && wrongCount == 0 && strayBytes == 0 &&
           worstRowError <= bound;
  }
  /// The verdict and its grounds, in one line.
  std::string describe() const;

  /// Whether elements were judged alone. The next three are then zero.
  bool byElement = false;
  double bound = 0;
  double worstRowError = 0;
  int64_t worstRow = 0;
  /// The relative error of all compared elements together. Codes count as the
  /// values that they stand for.
  double error = 0;
  /// Elements that were never written or are NaN, in every row of the scope.
  int64_t nanCount = 0;
  int64_t firstNanRow = 0;
  /// Codes, scales and sums that were judged alone; those that had more than
  /// one right value; and those that had none of theirs.
  int64_t judgedCount = 0;
  int64_t openCount = 0;
  int64_t wrongCount = 0;
  std::string firstWrong;
  /// Bytes of dead rows or padding that a row kernel or a ragged GEMM wrote.
  int64_t strayBytes = 0;
  /// Rows that a row kernel may do anything with, as they are not finite.
  int64_t skippedRows = 0;
  /// How much of the output was compared.
  bool sampled = false;
  int64_t rows = 0;
  int64_t columns = 0;
};

} // namespace qgemm

#endif // QGEMM_REFERENCE_CHECK_H
