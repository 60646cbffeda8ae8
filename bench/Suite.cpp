//===- Suite.cpp - The shapes to time -------------------------------------===//

#include "Suite.h"

#include "qgemm/Runtime/Launch.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Tools/Tool.h"

#include "llvm/ADT/StringExtras.h"

#include <map>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

static constexpr StringLiteral transposedSuffix = "-t";

Expected<Subject> Subject::parse(StringRef name) {
  Subject subject;
  subject.transposed = name.consume_back(transposedSuffix);
  if (Error error = parseScheme(name).moveInto(subject.scheme))
    return error;
  if (subject.transposed && getBitWidth(subject.scheme->a.codes) != 16)
    return makeInputError("scheme '{0}' has no transposed product, which needs "
                          "16-bit activations",
                          name);
  return subject;
}

std::string Subject::getName() const {
  return (Twine(scheme->name) + (transposed ? transposedSuffix : "")).str();
}

Problem Trial::getProblem() const {
  Problem problem = subject.scheme->getProblem(
      shape.n, shape.k, {.transposed = subject.transposed});
  problem.constantWeights = true;
  // QServe, whose scales are F16, writes that too.
  if (problem.a.scale && problem.a.scale->type == ElementType::F16)
    problem.output = ElementType::F16;
  return problem;
}

std::vector<Subject> bench::getPublishedSubjects() {
  std::vector<Subject> subjects;
  for (StringRef name : {"fp8-block", "w4a16", "w4a16-t", "w8a16", "w8a16-fp8",
                         "nvfp4-a16", "mxfp4-a16", "bf16", "fp8", "w8a8",
                         "w4a8-channel", "w4a8-group", "w4a8-fp8"})
    subjects.push_back(cantFail(Subject::parse(name)));
  return subjects;
}

static std::vector<Trial> cross(Subject subject,
                                ArrayRef<std::pair<int, int>> layers,
                                ArrayRef<int> rowCounts) {
  std::vector<Trial> trials;
  for (auto [n, k] : layers)
    for (int m : rowCounts)
      trials.push_back({subject, {.n = n, .k = k, .m = m}, {}, {}});
  return trials;
}

std::vector<Trial> bench::getStandardSuite(Subject subject) {
  const Format &a = subject.scheme->a;
  // DeepSeek-V3's layers.
  if (a.scale && !a.scale->blocking.columns.isWhole())
    return cross(subject,
                 {{576, 7168},
                  {4096, 7168},
                  {7168, 2048},
                  {7168, 16384},
                  {24576, 1536},
                  {32768, 512},
                  {36864, 7168}},
                 {8, 64, 128, 256, 1024, 4096});
  // The rest are Llama-3.1-8B's.
  if (getBitWidth(a.codes) == 16 && isFp8(subject.scheme->b->codes))
    return cross(subject, {{4096, 4096}, {28672, 4096}},
                 {1, 16, 64, 256, 1024, 8192});
  return cross(subject,
               {{4096, 4096}, {4096, 14336}, {6144, 4096}, {28672, 4096}},
               {1, 16, 32, 128, 256, 1024, 2048});
}

/// The subject is null unless the line names one.
static Expected<Trial> parseTrial(StringRef line) {
  Trial trial;
  if (auto [word, rest] = getToken(line); isAlpha(word.front())) {
    if (Error error = Subject::parse(word).moveInto(trial.subject))
      return error;
    line = rest;
  }
  Shape &shape = trial.shape;
  for (int64_t *size : {&shape.m, &shape.n, &shape.k}) {
    auto [word, rest] = getToken(line);
    if (word.getAsInteger(10, *size))
      return makeInputError("expected 'M N K', perhaps after a scheme and "
                            "before a schedule");
    line = rest;
  }
  if (Error error = toError(checkSizes(shape.m, shape.n, shape.k)))
    return error;
  if (shape.m == 0)
    return makeInputError("M is 0, which leaves nothing to time");
  trial.schedule = line.trim();
  return trial;
}

Expected<std::vector<Trial>> bench::parseSuite(StringRef text, StringRef name,
                                               ArrayRef<Subject> subjects) {
  std::multimap<std::pair<Subject, Shape>, Trial> trials;
  int64_t number = 0;
  for (StringRef line : split(text, '\n')) {
    ++number;
    if (line.trim().empty() || line.trim().starts_with('#'))
      continue;
    Expected<Trial> trial = parseTrial(line);
    if (!trial)
      return makeInputError("{0}:{1}: {2}", name, number,
                            toString(trial.takeError()));
    for (Subject subject :
         trial->subject.scheme ? ArrayRef(trial->subject) : subjects)
      trials.emplace(std::pair(subject, trial->shape), *trial)->second.subject =
          subject;
  }
  if (trials.empty())
    return makeInputError("{0} lists no shape", name);
  std::vector<Trial> sorted;
  append_range(sorted, make_second_range(trials));
  return sorted;
}
