//===- Sample.cpp - The part of an output that is compared ----------------===//

#include "Sample.h"

#include "qgemm/Reference/RandomOperands.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;

OutputBlock::OutputBlock(const Operands &operands) {
  std::optional<Quantization> how = operands.getQuantization();
  if (!how || !how->scale)
    return;
  const Blocking &blocking = how->scale->blocking;
  height = blocking.rows.isWhole() ? maxExtent : blocking.rows.size;
  width = blocking.columns.isWhole() ? operands.getOutputColumns()
                                     : blocking.columns.size;
}

std::pair<int64_t, int64_t> qgemm::findBand(const Reference &reference,
                                            int64_t row) {
  int64_t height = OutputBlock(reference.operands).height;
  const LiveRows::Span &span = *reference.live.find(row);
  int64_t first = row - (row - span.first) % height;
  return {first, std::min(height, span.first + span.count - first)};
}

/// The indices that are always taken from each end of an axis.
static constexpr int64_t edgeLength = 8;

/// Indices below `extent`, of blocks of `size`, that cover about `length`.
static std::vector<int64_t> sample(int64_t extent, int64_t length,
                                   int64_t size) {
  int64_t edge = divideCeilSigned(edgeLength, size);
  int64_t count = std::max(divideCeilSigned(length, size), 4 * edge);
  std::vector<int64_t> indices;
  if (count >= extent) {
    append_range(indices, seq(extent));
    return indices;
  }
  append_range(indices, seq(edge));
  // A fixed step could miss the same place in every tile.
  int64_t intervals = count - 2 * edge;
  int64_t inner = extent - 2 * edge;
  for (int64_t interval : seq(intervals)) {
    int64_t first = interval * inner / intervals;
    int64_t room = (interval + 1) * inner / intervals - first;
    indices.push_back(edge + first +
                      static_cast<int64_t>(scramble(interval) % room));
  }
  append_range(indices, seq(extent - edge, extent));
  return indices;
}

static std::vector<int64_t> sampleRows(const LiveRows &live, int64_t count,
                                       int64_t height) {
  int64_t blocks = 0;
  for (const LiveRows::Span &span : live.getSpans())
    blocks += divideCeilSigned(span.count, height);
  std::vector<int64_t> taken =
      sample(blocks, count >= live.count() ? blocks * height : count, height);

  std::vector<int64_t> rows;
  int64_t block = 0;
  for (const LiveRows::Span &span : live.getSpans()) {
    int64_t end = span.first + span.count;
    for (int64_t row = span.first; row < end; row += height, ++block)
      if (row == span.first || row + height >= end ||
          binary_search(taken, block))
        append_range(rows, seq(row, std::min(end, row + height)));
  }
  return rows;
}

static std::vector<int64_t> sampleColumns(int64_t extent, int64_t count,
                                          int64_t width) {
  std::vector<int64_t> columns;
  for (int64_t block : sample(divideCeilSigned(extent, width), count, width))
    append_range(columns,
                 seq(block * width, std::min(extent, (block + 1) * width)));
  return columns;
}

void qgemm::chooseSample(Reference &reference, int64_t budget) {
  const Operands &operands = reference.operands;
  const GemmSpec &gemm = operands.gemm;
  int64_t extent = operands.getOutputColumns();
  OutputBlock block(operands);
  if (operands.signature.routes()) {
    append_range(reference.rows, seq(operands.m));
    append_range(reference.outputColumns, seq(extent));
    return;
  }
  if (!operands.hasGemm()) {
    // Judging a value takes as long as about this many multiply-adds.
    constexpr int64_t cost = 64;
    reference.rows =
        sampleRows(reference.live, budget / cost / operands.signature.columns,
                   block.height);
    append_range(reference.outputColumns, seq(extent));
    return;
  }

  // Counting a short K as a longer one bounds the memory of the result.
  int64_t affordable = budget / std::max<int64_t>(gemm.k, 512);
  constexpr int64_t leastRows = 256;
  auto side = static_cast<int64_t>(std::sqrt(affordable));
  reference.rows = sampleRows(
      reference.live, std::max(std::min(leastRows, side), affordable / gemm.n),
      block.height);
  int64_t count =
      reference.rows.empty() ? gemm.n : affordable / std::ssize(reference.rows);
  if (operands.epilogue)
    block.width = std::max(block.width, operands.epilogue->reducedBlock);
  reference.outputColumns =
      sampleColumns(extent, count / (gemm.n / extent), block.width);
  reference.columns =
      operands.epilogue
          ? operands.epilogue->findColumns(reference.outputColumns, gemm.n)
          : reference.outputColumns;
}
