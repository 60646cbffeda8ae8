//===- Suite.cpp - The shapes to time -------------------------------------===//

#include "Suite.h"

#include "qgemm/Runtime/Launch.h"
#include "qgemm/Support/Error.h"

#include "llvm/ADT/StringExtras.h"

#include <map>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

std::vector<Trial> bench::getDefaultSuite() {
  std::vector<Trial> trials;
  for (auto [n, k] : {std::pair{576, 7168},
                      {4096, 7168},
                      {7168, 2048},
                      {7168, 16384},
                      {24576, 1536},
                      {32768, 512},
                      {36864, 7168}})
    for (int64_t m : {8, 64, 128, 256, 1024, 4096})
      trials.push_back({{.n = n, .k = k, .m = m}, {}, {}});
  return trials;
}

static Expected<Trial> parseTrial(StringRef line) {
  Trial trial;
  Shape &shape = trial.shape;
  for (int64_t *size : {&shape.m, &shape.n, &shape.k}) {
    auto [word, rest] = getToken(line);
    if (word.getAsInteger(10, *size))
      return makeInputError("expected 'M N K', then perhaps a schedule");
    line = rest;
  }
  if (Error error = toError(checkSizes(shape.m, shape.n, shape.k)))
    return error;
  if (shape.m == 0)
    return makeInputError("M is 0, which leaves nothing to time");
  trial.schedule = line.trim();
  return trial;
}

Expected<std::vector<Trial>> bench::parseSuite(StringRef text, StringRef name) {
  std::multimap<Shape, Trial> trials;
  int64_t number = 0;
  for (StringRef line : split(text, '\n')) {
    ++number;
    if (line.trim().empty() || line.trim().starts_with('#'))
      continue;
    Expected<Trial> trial = parseTrial(line);
    if (!trial)
      return makeInputError("{0}:{1}: {2}", name, number,
                            toString(trial.takeError()));
    trials.emplace(trial->shape, *trial);
  }
  if (trials.empty())
    return makeInputError("{0} lists no shape", name);
  std::vector<Trial> sorted;
  append_range(sorted, make_second_range(trials));
  return sorted;
}
