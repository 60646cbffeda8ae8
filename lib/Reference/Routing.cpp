//===- Routing.cpp - Drawing and judging top-k ids ------------------------===//

#include "Routing.h"

#include "Drawing.h"
#include "qgemm/Reference/RandomOperands.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>

using namespace llvm;
using namespace qgemm;

static constexpr int64_t skipped = -1;
static constexpr int64_t outOfRange = -2;

static void shuffle(MutableArrayRef<int64_t> values, uint64_t key) {
  llvm::shuffle(values.begin(), values.end(), [&] { return scramble(key++); });
}

/// `values` go along each row in turn.
static void fillInOrder(const Matrix &matrix, ArrayRef<int64_t> values) {
  int64_t columns = matrix.getLayout().columns;
  for (int64_t index : seq(matrix.getLayout().rows * columns))
    matrix.set(index / columns, index % columns,
               static_cast<float>(values[index]));
}

static int64_t getInOrder(const Matrix &matrix, int64_t index) {
  int64_t columns = matrix.getLayout().columns;
  // Past this, an id is out of any range.
  constexpr double most = 0x1p40;
  return static_cast<int64_t>(
      std::clamp(matrix.get(index / columns, index % columns), -most, most));
}

void qgemm::drawIds(const Operands &operands, ArrayRef<int64_t> counts,
                    uint64_t seed) {
  const Signature &signature = operands.signature;
  const Buffer *map = signature.find(Operand::ExpertMap);
  // The first are the experts' ids, and the rest are of no local expert.
  std::vector<int64_t> names(map ? map->columns.count : signature.experts);
  std::iota(names.begin(), names.end(), 0);
  size_t experts = std::min(names.size(), counts.size());
  if (map) {
    shuffle(names, scramble(seed));
    std::vector<int64_t> local(names.size(), skipped);
    for (size_t expert : seq(experts))
      local[names[expert]] = static_cast<int64_t>(expert);
    fillInOrder(operands[Operand::ExpertMap], local);
  }
  names.push_back(skipped);

  std::vector<int64_t> ids;
  for (size_t expert : seq(experts))
    ids.insert(ids.end(), counts[expert], names[expert]);
  while (std::ssize(ids) < operands.m * signature.topK)
    ids.push_back(names[experts + ids.size() % (names.size() - experts)]);
  shuffle(ids, scramble(~seed));
  fillInOrder(operands[Operand::Ids], ids);
}

void qgemm::drawPlaces(const Operands &operands, int64_t rows, uint64_t seed) {
  const DenseStrides &layout = operands[Operand::Ids].getLayout();
  auto places = to_vector(seq(std::min(rows, layout.rows * layout.columns)));
  places.resize(layout.rows * layout.columns, skipped);
  shuffle(places, scramble(seed));
  fillInOrder(operands[Operand::Ids], places);
  if (operands.signature.find(Operand::RouterWeights))
    drawInput(operands, Operand::RouterWeights, Operand::RouterWeights, seed);
}

void qgemm::drawTokens(const Operands &operands, uint64_t seed) {
  const DenseStrides &layout = operands[Operand::Ids].getLayout();
  std::vector<int64_t> tokens;
  for (int64_t token : seq(layout.rows))
    tokens.insert(tokens.end(), layout.columns, token);
  shuffle(tokens, scramble(seed));
  fillInOrder(operands[Operand::Ids], tokens);
}

/// An expert, or one of the two places that are none.
static int64_t findExpert(const Operands &operands, int64_t slot) {
  int64_t id = getInOrder(operands[Operand::Ids], slot);
  if (const Buffer *map = operands.signature.find(Operand::ExpertMap);
      map && id != skipped)
    id = id >= 0 && id < map->columns.count
             ? getInOrder(operands[Operand::ExpertMap], id)
             : outOfRange;
  return id >= skipped && id < operands.signature.experts ? id : outOfRange;
}

void qgemm::compareRouting(const Operands &operands, const Outputs &outputs,
                           Check &check) {
  ArrayRef<Operand> results = operands.epilogue->routed;
  Operand countsOperand = results[0];
  Operand placesOperand = results[1];
  auto judge = [&](Operand operand, int64_t index, bool isRight,
                   const Twine &reason) {
    ++check.judgedCount;
    if (!isRight && check.wrongCount++ == 0)
      check.firstWrong =
          formatv("'{0}' has {1} at {2}, {3}", getName(operand),
                  getInOrder(outputs.at(operand), index), index, reason.str());
  };
  int64_t experts = operands.signature.experts;
  int64_t slots = operands.m * operands.signature.topK;
  if (slots == 0)
    return;
  // The expert of each row; the last is none.
  std::vector<int64_t> sorted;
  std::vector<int64_t> counts(experts + 1);
  for (int64_t slot : seq(slots)) {
    int64_t expert = findExpert(operands, slot);
    ++counts[sorted.emplace_back(expert < 0 ? experts : expert)];
  }
  llvm::sort(sorted);
  for (int64_t expert : seq(experts))
    judge(countsOperand, expert,
          getInOrder(outputs.at(countsOperand), expert) == counts[expert],
          "not " + Twine(counts[expert]));

  std::vector<bool> isTaken(slots);
  for (int64_t slot : seq(slots)) {
    int64_t expert = findExpert(operands, slot);
    int64_t row = getInOrder(outputs.at(placesOperand), slot);
    if (expert < 0) {
      judge(placesOperand, slot, row == expert, "not " + Twine(expert));
      continue;
    }
    bool isNew = row >= 0 && row < slots && !isTaken[row];
    judge(placesOperand, slot, isNew && sorted[row] == expert,
          "which is no further row of that slot's expert");
    if (!isNew)
      continue;
    isTaken[row] = true;
    int64_t token = slot / operands.signature.topK;
    for (Operand tokens : results.drop_front(2))
      judge(tokens, row, getInOrder(outputs.at(tokens), row) == token,
            "not " + Twine(token));
  }
}
