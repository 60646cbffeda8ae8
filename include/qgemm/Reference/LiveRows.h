//===- LiveRows.h - The rows that count -------------------------*- C++ -*-===//

#ifndef QGEMM_REFERENCE_LIVEROWS_H
#define QGEMM_REFERENCE_LIVEROWS_H

#include "qgemm/Reference/Operands.h"

namespace qgemm {

struct ByteRange {
  int64_t first;
  int64_t size;
};

/// Adds a range that lies past the others. It joins the last, with the gap, if
/// one copy of both would be quicker than two.
void appendRange(std::vector<ByteRange> &ranges, ByteRange range);

/// Rows are numbered as in a `Matrix`: masked expert e's begin at e * M.
class LiveRows {
public:
  /// Neighbouring live rows of one expert; never none.
  struct Span {
    int64_t expert;
    int64_t first;
    int64_t count;
  };

  /// The dead rows after a masked expert's live ones that are held too. No
  /// work item is taller.
  static constexpr int64_t margin = 512;

  LiveRows() = default;
  /// Reads `Operand::Groups` as kernels do. A contiguous row is live if it has
  /// the expert of the first of its 128, and that expert exists.
  explicit LiveRows(const Operands &operands);

  /// Ascending.
  llvm::ArrayRef<Span> getSpans() const { return spans; }
  int64_t count() const;
  /// Null if `row` is dead.
  const Span *find(int64_t row) const;
  bool usesExpert(int64_t expert) const;
  /// The live rows of a plane of A, unless experts share it.
  int64_t countInPlane(int64_t plane) const;

  /// The parts of an operand's `DenseStrides` that are ever drawn, copied,
  /// poisoned or read: all of it, but for masked rows past the margin. Weights
  /// count as packed.
  std::vector<ByteRange> getHeldBytes(Operand operand) const;
  /// What a kernel must read or write of an operand, with weights packed.
  int64_t countLiveBytes(Operand operand) const;
  /// Of all the operands but the workspace.
  int64_t countLiveBytes() const;

private:
  Signature signature;
  int64_t m = 0;
  std::vector<Span> spans;
};

} // namespace qgemm

#endif // QGEMM_REFERENCE_LIVEROWS_H
