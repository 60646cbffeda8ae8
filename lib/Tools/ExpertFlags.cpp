//===- ExpertFlags.cpp - The flag that gives experts their rows -----------===//

#include "ExpertFlags.h"

#include "qgemm/Reference/RandomOperands.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace qgemm;
using cl::desc;

ExpertFlags::ExpertFlags()
    : liveRows("live-rows", cl::value_desc("counts"),
               desc("With experts: the live rows of all, or of each with "
                    "commas between (random)")) {}

static bool hasExperts(const Signature &signature) {
  return signature.moeLayout != MoeLayout::None || signature.routes();
}

Expected<std::vector<int64_t>>
ExpertFlags::parseCounts(const Signature &signature) const {
  std::vector<int64_t> counts;
  if (!liveRows.isGiven() || !hasExperts(signature))
    return counts;
  SmallVector<StringRef> words;
  StringRef(liveRows).split(words, ',');
  for (StringRef word : words) {
    int64_t &count = counts.emplace_back();
    if (word.getAsInteger(10, count) || count < 0 || count > maxExtent)
      return makeInputError(
          "--live-rows has {0}, but a count must be from 0 to {1}", quote(word),
          maxExtent);
  }
  if (counts.size() == 1)
    return std::vector(signature.experts, counts.front());
  if (std::ssize(counts) != signature.experts)
    return makeInputError(
        "--live-rows has {0} counts, but there are {1} experts", counts.size(),
        signature.experts);
  return counts;
}

static int64_t countRows(const Signature &signature, ArrayRef<int64_t> counts) {
  int64_t rows = 0;
  for (int64_t count : counts) {
    if (signature.moeLayout == MoeLayout::Masked)
      rows = std::max(rows, count);
    else if (signature.moeLayout != MoeLayout::Contiguous)
      rows += count;
    else if (count > 0)
      rows = static_cast<int64_t>(alignTo(rows, expertRowAlignment)) + count;
  }
  return divideCeilSigned(rows, signature.topK);
}

Expected<int64_t>
ExpertFlags::countNeededRows(const Signature &signature) const {
  Expected<std::vector<int64_t>> counts = parseCounts(signature);
  if (!counts)
    return counts.takeError();
  return countRows(signature, *counts);
}

Expected<std::vector<int64_t>>
ExpertFlags::getCounts(const Signature &signature, int64_t m,
                       uint64_t seed) const {
  if (!liveRows.isGiven() && hasExperts(signature))
    return drawCounts(signature, m, seed);
  Expected<std::vector<int64_t>> counts = parseCounts(signature);
  if (counts && countRows(signature, *counts) > m)
    return makeInputError("--live-rows needs an M of {0}, but M is {1}",
                          countRows(signature, *counts), m);
  return counts;
}
