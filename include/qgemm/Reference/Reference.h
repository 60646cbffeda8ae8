//===- Reference.h - The GEMM in double precision ------------*- C++ -*-===//
//
// Multiplies the exactly dequantised operands. It knows nothing of tiles,
// schedules or packing, so it cannot share a mistake with the compiler or the
// repacker. Where the caller gives the sums of A's rows, B's offset multiplies
// those, and not the sums of the dequantised rows.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_REFERENCE_REFERENCE_H
#define QGEMM_REFERENCE_REFERENCE_H

#include "qgemm/Reference/LiveRows.h"

#include <vector>

namespace qgemm {

/// Dequantises part of a row of B, from column `first` on.
void readWeights(const Operands &operands, int64_t row, int64_t first,
                 llvm::MutableArrayRef<double> values);

/// The GEMM at the crossings of some of its live rows and its columns.
/// Without a GEMM there are no elements, and the check reads A itself.
struct Reference {
  struct Element {
    double value = 0;
    /// The sum of the squares of its terms, whose root is the size to expect of
    /// `value` when their signs are random.
    double energy = 0;
    /// The size of the offset times A's given sum. It cancels most of the
    /// codes' product, but only after both were rounded.
    double cancelled = 0;
  };

  /// About two seconds of one core.
  static constexpr int64_t defaultBudget = int64_t{1} << 31;

  /// Takes every row and column if that needs no more than `budget`
  /// multiply-adds. Otherwise it takes those at each edge, and the rest at
  /// random from evenly spaced intervals; also each expert's first and last
  /// row, and all that shares a gate or an output's scale with what it takes.
  static Reference compute(const Operands &operands,
                           int64_t budget = defaultBudget);

  bool isSampled() const {
    return std::ssize(rows) < live.count() ||
           std::ssize(outputColumns) < operands.getOutputColumns();
  }
  /// The elements of `rows[index]`, one for each of `columns`.
  llvm::ArrayRef<Element> getRow(size_t index) const {
    return llvm::ArrayRef(elements).slice(index * columns.size(),
                                          columns.size());
  }

  Operands operands;
  LiveRows live;
  /// Ascending, and numbered as in `LiveRows`.
  std::vector<int64_t> rows;
  std::vector<int64_t> columns;
  std::vector<Element> elements;
  /// What `columns` lead to, after any split.
  std::vector<int64_t> outputColumns{};
};

} // namespace qgemm

#endif // QGEMM_REFERENCE_REFERENCE_H
