//===- StrayBytes.cpp - Writes to dead rows and padding -------------------===//

#include "StrayBytes.h"

#include "Sample.h"
#include "qgemm/Reference/Quantized.h"
#include "qgemm/Support/Scalars.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Parallel.h"

#include <atomic>

using namespace llvm;
using namespace qgemm;

static int64_t countWritten(ArrayRef<uint8_t> bytes) {
  return std::ssize(bytes) - count(bytes, poisonByte);
}

/// The bytes without poison that an output has for one live row.
static int64_t countWritten(const Reference &reference, Operand operand,
                            const Matrix &matrix, int64_t row) {
  const Operands &operands = reference.operands;
  if (operand != Operand::OutScale)
    return countWritten(matrix.getRow(row));
  Quantization how = operands.getQuantization().value_or(Quantization());
  if (how.layout != ScaleLayout::Packed &&
      findBand(reference, row).first != row)
    return 0;
  int64_t written = 0;
  for (int64_t block : seq(divideCeilSigned(operands.getOutputColumns(),
                                            OutputBlock(operands).width)))
    written += countWritten(
        locateScale(how, matrix, reference.operands.m, row, block));
  return written;
}

int64_t qgemm::countStrayBytes(const Reference &reference,
                               const Outputs &outputs) {
  std::atomic<int64_t> stray = 0;
  for (const auto &[operand, matrix] : outputs) {
    parallelForEach(reference.live.getHeldBytes(operand), [&](ByteRange range) {
      stray += countWritten(matrix.getBytes().slice(range.first, range.size));
    });
    for (const LiveRows::Span &span : reference.live.getSpans())
      parallelFor(span.first, span.first + span.count, [&](int64_t row) {
        stray -= countWritten(reference, operand, matrix, row);
      });
  }
  return stray;
}
