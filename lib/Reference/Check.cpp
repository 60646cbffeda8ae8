//===- Check.cpp - Judging an output against the reference ----------------===//

#include "qgemm/Reference/Check.h"

#include "Bound.h"
#include "ElementCheck.h"
#include "Routing.h"
#include "StrayBytes.h"
#include "qgemm/Support/Scalars.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Parallel.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;

namespace {
/// Sums of squares over the compared elements of a row.
struct RowSums {
  double difference = 0;
  double reference = 0;
  double energy = 0;
  double cancelled = 0;
  int64_t count = 0;

  void add(const RowSums &other) {
    difference += other.difference;
    reference += other.reference;
    energy += other.energy;
    cancelled += other.cancelled;
    count += other.count;
  }

  double getError() const {
    if (difference == 0)
      return 0;
    // Without cancellation a row's norm is close to the root of its energy, so
    // half of that is a floor that it never meets. A row of very few elements
    // has no average to rely on, and gets up to the whole.
    double floor = std::sqrt(energy) * (0.5 + 0.5 / static_cast<double>(count));
    return std::sqrt(difference) /
           (std::max(std::sqrt(reference), floor) + std::sqrt(cancelled));
  }
};
} // namespace

/// How far `found` is from `expected`, less what the type's range forces.
static double getDistance(double found, double expected,
                          const NumericLimits &limits) {
  if (std::isinf(found)) {
    // It stands for every value past the largest.
    double towardInfinity = found > 0 ? expected : -expected;
    return std::max(0.0, limits.largest - towardInfinity);
  }
  // Rounding to a subnormal costs half a step, however small the value.
  double distance = std::abs(found - expected);
  return distance <= limits.smallest / 2 ? 0 : distance;
}

static RowSums compareRow(const Reference &reference, size_t index,
                          const Matrix &output, const NumericLimits &limits) {
  // Terms that cancel do so before the output is rounded, so they count only
  // with the share of the bound that comes before that.
  double share = getErrorBeforeOutput(reference.operands.gemm) /
                 getErrorBound(reference.operands.gemm);
  RowSums sums;
  for (auto [element, column] :
       zip_equal(reference.getRow(index), reference.columns)) {
    double found = output.get(reference.rows[index], column);
    // NaNs are counted apart.
    if (std::isnan(found))
      continue;
    double distance = getDistance(found, element.value, limits);
    double cancelled = share * element.cancelled;
    sums.add({distance * distance, element.value * element.value,
              element.energy, cancelled * cancelled, 1});
  }
  return sums;
}

static void compareRows(const Reference &reference, const Matrix &output,
                        Check &check) {
  check.bound = getErrorBound(reference.operands.gemm);
  NumericLimits limits = getLimits(output.getLayout().type);
  std::vector<RowSums> rows(reference.rows.size());
  parallelFor(0, rows.size(), [&](size_t index) {
    rows[index] = compareRow(reference, index, output, limits);
  });
  RowSums total;
  for (auto [sums, row] : zip_equal(rows, reference.rows)) {
    total.add(sums);
    // Written so that a NaN, from a NaN operand, is the worst and stays so.
    double error = sums.getError();
    if (!std::isnan(check.worstRowError) && !(error <= check.worstRowError)) {
      check.worstRowError = error;
      check.worstRow = row;
    }
  }
  check.error = total.getError();
}

static int64_t countUnwritten(ElementType type, ArrayRef<uint8_t> bytes) {
  int64_t count = 0;
  for (size_t width = getByteWidth(type); !bytes.empty();
       bytes = bytes.drop_front(width))
    count += std::ranges::count(bytes.take_front(width), poisonByte) ==
             std::ssize(bytes.take_front(width));
  return count;
}

static void findNaNs(const Reference &reference, const Matrix &output,
                     Check::Scope scope, Check &check) {
  const DenseStrides &layout = output.getLayout();
  const Interpreter *epilogue = reference.operands.epilogue.get();
  std::vector<int64_t> nans(layout.countAllRows());
  parallelFor(0, nans.size(), [&](int64_t row) {
    if (!reference.live.find(row) || (scope == Check::Scope::SampledRows &&
                                      !binary_search(reference.rows, row)))
      return;
    int64_t count = countNaNs(layout.type, output.getRow(row));
    // A map's own NaNs are judged with the other elements.
    if (count != 0 && epilogue && epilogue->hasMaps)
      count = countUnwritten(layout.type, output.getRow(row));
    if (count != 0 && !isOutsideContract(reference, row))
      nans[row] = count;
  });
  for (int64_t row = 0; row < std::ssize(nans); ++row) {
    if (check.nanCount == 0 && nans[row] != 0)
      check.firstNanRow = row;
    check.nanCount += nans[row];
  }
}

Check Check::compare(const Reference &reference, const Outputs &outputs,
                     Scope scope) {
  const Operands &operands = reference.operands;
  Check check;
  check.sampled = reference.isSampled();
  check.rows = std::ssize(reference.rows);
  check.columns = std::ssize(reference.outputColumns);
  check.byElement = operands.epilogue != nullptr;
  if (operands.signature.routes()) {
    compareRouting(operands, outputs, check);
    return check;
  }

  for (const auto &[operand, matrix] : outputs)
    if (getRole(operand) == Operand::Out)
      findNaNs(reference, matrix, scope, check);
  if (check.byElement)
    compareElements(reference, outputs, check);
  else
    compareRows(reference, outputs.at(Operand::Out), check);
  bool keepsDeadRows =
      !operands.hasGemm() || operands.signature.moeLayout == MoeLayout::Ragged;
  if (keepsDeadRows && scope == Scope::AllRows)
    check.strayBytes = countStrayBytes(reference, outputs);
  return check;
}

static std::string describeElements(const Check &check) {
  if (check.wrongCount != 0)
    return formatv("FAILED: {0} of {1} elements are wrong; {2}",
                   check.wrongCount, check.judgedCount, check.firstWrong);
  std::string text =
      check.openCount == 0
          ? formatv("passed: all {0} elements are exact", check.judgedCount)
                .str()
          : formatv("passed: {0} elements are exact, and {1} as near as "
                    "rounding explains",
                    check.judgedCount - check.openCount, check.openCount)
                .str();
  text += formatv(", error {0:e2}", check.error);
  if (check.skippedRows != 0)
    text += formatv(", leaving out {0} rows that are not finite",
                    check.skippedRows);
  return text;
}

std::string Check::describe() const {
  if (nanCount != 0)
    return formatv(
        "FAILED: {0} elements are unwritten or NaN, first in row {1}", nanCount,
        firstNanRow);
  if (strayBytes != 0)
    return formatv("FAILED: {0} bytes of dead rows or padding were written",
                   strayBytes);
  if (rows == 0)
    return "passed: the output is empty";
  std::string text =
      byElement
          ? describeElements(*this)
          : formatv(
                "{0}: error {1:e2}, worst row {2:e2} (row {3}), bound {4:e2}",
                passed() ? "passed" : "FAILED", error, worstRowError, worstRow,
                bound)
                .str();
  if (sampled)
    text += formatv(", on a sample of {0} rows by {1} columns", rows, columns);
  return text;
}
