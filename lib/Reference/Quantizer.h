//===- Quantizer.h - Quantising by the extremes of blocks -------*- C++ -*-===//

#ifndef QGEMM_REFERENCE_QUANTIZER_H
#define QGEMM_REFERENCE_QUANTIZER_H

#include "qgemm/Formats/GemmSpec.h"
#include "qgemm/Support/Scalars.h"

#include <atomic>

namespace qgemm {

/// Calls `visit(part, rowBlock, columnBlock)` for each block that a row meets.
template <typename Visit>
void forEachPart(const Blocking &blocking, int64_t row,
                 llvm::MutableArrayRef<float> values, Visit visit) {
  const BlockAxis &axis = blocking.columns;
  for (int64_t first = 0, end = 0; end < std::ssize(values); first = end) {
    int64_t block = axis.getBlock(first);
    end = std::ssize(values);
    if (!axis.isWhole())
      end = std::min(end, (block + 1) * axis.size - axis.origin);
    visit(values.slice(first, end - first), blocking.rows.getBlock(row), block);
  }
}

/// Quantises one matrix, a block of its scale at a time.
class Quantizer {
public:
  /// code = value / step + zero
  struct Grid {
    float step;
    float zero;
  };

  Quantizer(const Format &format, const Scale &scale, const Storage &codes);

  /// Every row is observed before any is quantised.
  void observe(int64_t row, llvm::MutableArrayRef<float> values);
  void quantize(int64_t row, llvm::MutableArrayRef<float> values) const;

  /// From the middle code to either end.
  float getReach() const {
    return static_cast<float>((limits.largest - limits.lowest) / 2);
  }
  Grid getGrid(int64_t rowBlock, int64_t columnBlock) const;

private:
  /// The least range that holds zero and a block's values.
  struct Range {
    std::atomic<float> below;
    std::atomic<float> above;
  };

  Blocking blocking;
  NumericLimits limits;
  bool isSymmetric;
  bool hasIntegerStep;
  bool hasIntegerZero;
  int64_t width;
  std::vector<Range> ranges;
};

} // namespace qgemm

#endif // QGEMM_REFERENCE_QUANTIZER_H
