//===- RandomOperands.cpp - Seeded operands -------------------------------===//

#include "qgemm/Reference/RandomOperands.h"

#include "Drawing.h"
#include "Routing.h"
#include "qgemm/Reference/LiveRows.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Scalars.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace qgemm;

std::vector<int64_t> qgemm::drawCounts(const Signature &signature, int64_t m,
                                       uint64_t seed) {
  std::vector<int64_t> counts(signature.experts);
  if (m == 0)
    return counts;
  uint64_t key = scramble(~seed);
  auto drawBelow = [&](int64_t end) {
    return static_cast<int64_t>(scramble(key++) % end);
  };
  if (signature.moeLayout == MoeLayout::Ragged || signature.routes()) {
    for (int64_t row = 0; row < m * signature.topK; ++row)
      ++counts[drawBelow(signature.experts)];
    return counts;
  }
  constexpr int64_t idlePeriod = 6;
  int64_t idle = signature.experts == 1 ? -1 : drawBelow(idlePeriod);
  std::vector<int64_t> busy;
  for (int64_t expert : seq(signature.experts))
    if (expert % idlePeriod != idle)
      busy.push_back(expert);

  if (signature.moeLayout == MoeLayout::Masked) {
    constexpr int64_t most = 4095;
    for (int64_t expert : busy)
      counts[expert] = 1 + drawBelow(std::min(m, most));
    return counts;
  }
  for (int64_t row = 0; row < m; row += expertRowAlignment)
    counts[busy[drawBelow(std::ssize(busy))]] += expertRowAlignment;
  int64_t end = 0;
  for (int64_t &count : counts) {
    if (count == 0)
      continue;
    end += count;
    int64_t pastM = std::max<int64_t>(0, end - m);
    count -= pastM + drawBelow(expertRowAlignment - pastM);
  }
  return counts;
}

static Error checkCounts(const Operands &operands, ArrayRef<int64_t> counts) {
  const Signature &signature = operands.signature;
  if (std::ssize(counts) != signature.experts)
    return makeInputError("there are {0} counts of rows for {1} experts",
                          counts.size(), signature.experts);
  int64_t room = operands.m * signature.topK;
  for (auto [expert, count] : enumerate(counts)) {
    if (count < 0 || count > room)
      return makeInputError(
          "expert {0} has {1} rows, but M = {2} leaves room for 0 to {3}",
          expert, count, operands.m, room);
    if (signature.moeLayout == MoeLayout::Contiguous)
      room -= std::min<int64_t>(
          room, static_cast<int64_t>(alignTo(count, expertRowAlignment)));
    else if (signature.moeLayout != MoeLayout::Masked)
      room -= count;
  }
  return Error::success();
}

Error qgemm::setCounts(const Operands &operands, ArrayRef<int64_t> counts) {
  const Signature &signature = operands.signature;
  assert(signature.moeLayout != MoeLayout::None);
  if (Error error = checkCounts(operands, counts))
    return error;
  const Matrix &groups = operands[Operand::Groups];
  groups.fill(-1);
  int64_t first = 0;
  for (int64_t expert : seq(signature.experts)) {
    int64_t count = counts[expert];
    if (hasCounts(signature.moeLayout)) {
      groups.set(0, expert, static_cast<float>(count));
      continue;
    }
    for (int64_t row : seq(first, first + count))
      groups.set(0, row, static_cast<float>(expert));
    first += divideCeilSigned(count, expertRowAlignment) * expertRowAlignment;
  }
  return Error::success();
}

static uint64_t getExpertSeed(uint64_t seed, int64_t expert) {
  return expert == 0 ? seed : scramble(seed) + expert;
}

/// Poisons one row of A, and the values that belong to it alone.
static void poisonRow(const Operands &operands, int64_t row) {
  for (Operand operand : operands.signature.getInputs()) {
    if (!belongsToA(operand))
      break;
    const Matrix &matrix = operands[operand];
    const Scale *scale = operands.gemm.getScale(operand);
    if (scale && scale->blocking.rows.size != 1)
      continue;
    if (!scale || !scale->blocking.columnMajor) {
      llvm::fill(matrix.getRow(row), poisonByte);
      continue;
    }
    int width = getByteWidth(scale->type);
    for (int64_t block : seq(matrix.getLayout().rows))
      llvm::fill(matrix.getRow(block).slice(row * width, width), poisonByte);
  }
}

static void drawRows(const Operands &operands, const LiveRows &live,
                     uint64_t seed) {
  const Signature &signature = operands.signature;
  if (signature.moeLayout != MoeLayout::Masked) {
    drawActivations(operands.getExpert(0, operands.m), seed);
    if (operands.gemm.topK != 0)
      return drawTokens(operands, seed);
    if (signature.find(Operand::Ids))
      return drawPlaces(operands,
                        signature.moeLayout == MoeLayout::Ragged
                            ? live.count()
                            : maxExtent * maxTopK,
                        seed);
    for (int64_t row : seq(operands.m))
      if (!live.find(row))
        poisonRow(operands, row);
    return;
  }
  for (Operand operand : signature.getInputs())
    if (signature[operand].rows.followsM() || belongsToA(operand))
      for (auto [first, size] : live.getHeldBytes(operand))
        llvm::fill(operands[operand].getBytes().slice(first, size), poisonByte);
  for (int64_t expert : seq(signature.experts))
    drawActivations(operands.getExpert(expert, live.countInPlane(expert)),
                    getExpertSeed(seed, expert));
}

static void drawExperts(const Operands &operands, const LiveRows &live,
                        uint64_t seed, bool drawsIdle = false) {
  const Signature &signature = operands.signature;
  if (!operands.hasGemm())
    return;
  for (int64_t expert : seq(signature.experts)) {
    Operands view = operands.getExpert(expert, 0);
    bool isUsed = signature.moeLayout == MoeLayout::None || drawsIdle ||
                  live.usesExpert(expert);
    // Only a valid group index packs.
    if (isUsed || operands.gemm.b.hasGroupIndex)
      drawWeights(view, getExpertSeed(seed, expert));
    if (isUsed)
      continue;
    // Integers have no NaN, and packing refuses some of them.
    for (Operand operand : view.signature.getInputs())
      if (const Matrix &matrix = view[operand];
          isWeight(operand) && operand != Operand::BGroupIndex)
        llvm::fill(matrix.getBytes(),
                   isInteger(matrix.getLayout().type) ? 0 : poisonByte);
  }
}

Expected<Operands> qgemm::drawBatch(const Computation &kernel, int64_t m,
                                    uint64_t seed, ArrayRef<int64_t> counts) {
  Expected<Operands> operands = Operands::create(kernel, m);
  if (!operands)
    return operands;
  const Signature &signature = kernel.signature;
  std::vector<int64_t> drawn;
  if (counts.empty() &&
      (signature.moeLayout != MoeLayout::None || signature.routes()))
    counts = drawn = drawCounts(signature, m, seed);
  if (signature.routes()) {
    if (Error error = checkCounts(*operands, counts))
      return error;
    drawIds(*operands, counts, seed);
    return operands;
  }
  if (signature.moeLayout != MoeLayout::None)
    if (Error error = setCounts(*operands, counts))
      return error;
  drawRows(*operands, LiveRows(*operands), seed);
  return operands;
}

Expected<Operands> qgemm::makeRandomOperands(const Computation &kernel,
                                             int64_t m, uint64_t seed,
                                             ArrayRef<int64_t> counts) {
  Expected<Operands> operands = drawBatch(kernel, m, seed, counts);
  if (operands)
    drawExperts(*operands, LiveRows(*operands), seed);
  return operands;
}

Expected<Operands> qgemm::redrawActivations(const Operands &layer, int64_t m,
                                            uint64_t seed,
                                            ArrayRef<int64_t> counts) {
  Expected<Operands> operands = drawBatch(*layer.kernel, m, seed, counts);
  if (!operands)
    return operands;
  LiveRows before(layer);
  LiveRows after(*operands);
  if (layer.signature.moeLayout != MoeLayout::None &&
      !all_of(after.getSpans(), [&](const LiveRows::Span &span) {
        return before.usesExpert(span.expert);
      })) {
    // Ragged counts are drawn, so each new M would bring new experts.
    drawExperts(*operands, after, seed,
                layer.signature.moeLayout == MoeLayout::Ragged);
    return operands;
  }
  for (Operand operand : layer.signature.getInputs())
    if (isWeight(operand))
      (*operands)[operand] = layer[operand];
  return operands;
}

void qgemm::redrawInput(const Operands &operands, Operand input, Operand name,
                        uint64_t seed) {
  if (!operands.signature[input].isStack())
    return drawInput(operands, input, name, seed);
  LiveRows live(operands);
  for (int64_t expert : seq(operands.signature.experts))
    drawInput(operands.getExpert(expert, live.countInPlane(expert)), input,
              name, getExpertSeed(seed, expert));
}
