//===- Suite.cpp - The shapes to time -------------------------------------===//

#include "Suite.h"

#include "qgemm/Options/ProblemOptions.h"
#include "qgemm/Runtime/Launch.h"
#include "qgemm/Support/Error.h"

#include "llvm/ADT/StringExtras.h"

#include <map>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

static constexpr StringLiteral transposedSuffix = "-t";
static constexpr StringLiteral f16Suffix = "-f16";
static constexpr StringLiteral floatZerosSuffix = "-hqq";
/// In the order of the enums.
static constexpr std::array<StringRef, 4> groupingSuffixes{
    "", "-contiguous", "-masked", "-ragged"};
static constexpr std::array<StringRef, 3> endingSuffixes{"", "+silu-mul",
                                                         "+silu-mul-fp8"};

template <typename Enum>
static Enum consumeSuffix(StringRef &name, ArrayRef<StringRef> suffixes) {
  size_t index = suffixes.size() - 1;
  while (!name.consume_back(suffixes[index]))
    --index;
  return static_cast<Enum>(index);
}

Expected<Subject> Subject::parse(StringRef name) {
  Subject subject;
  subject.ending = consumeSuffix<Ending>(name, endingSuffixes);
  subject.moeLayout = consumeSuffix<MoeLayout>(name, groupingSuffixes);
  subject.transposed = name.consume_back(transposedSuffix);
  subject.f16 = name.consume_back(f16Suffix);
  subject.floatZeros = name.consume_back(floatZerosSuffix);
  if (Error error = parseScheme(name).moveInto(subject.scheme))
    return error;
  if (!subject.scheme->hasGemm() && subject != Subject{subject.scheme})
    return makeInputError("scheme '{0}' has no GEMM, so it takes no suffix",
                          name);
  if (subject.transposed && getBitWidth(subject.scheme->a.codes) != 16)
    return makeInputError("scheme '{0}' has no transposed GEMM, which needs "
                          "16-bit activations",
                          name);
  if (subject.floatZeros && (getBitWidth(subject.scheme->a.codes) != 16 ||
                             !isInteger(subject.scheme->b->codes)))
    return makeInputError("scheme '{0}' takes no float zeros, which need "
                          "integer weights and 16-bit activations",
                          name);
  return subject;
}

std::string Subject::getName() const {
  return (Twine(scheme->name) + (floatZeros ? floatZerosSuffix : "") +
          (f16 ? f16Suffix : "") + (transposed ? transposedSuffix : "") +
          groupingSuffixes[static_cast<size_t>(moeLayout)] +
          endingSuffixes[static_cast<size_t>(ending)])
      .str();
}

static MoeLayout getGrouping(const Trial &trial) {
  return !trial.subject.scheme->hasGemm() && trial.shape.experts > 1
             ? MoeLayout::Masked
             : trial.subject.moeLayout;
}

int64_t Trial::countRows() const {
  if (subject.moeLayout == MoeLayout::Contiguous)
    return shape.experts *
           static_cast<int64_t>(alignTo(shape.m, expertRowAlignment));
  // As in SGLang's benchmark of its quantisers.
  constexpr int64_t leastCapacity = 6144;
  return !subject.scheme->hasGemm() && shape.experts > 1 && liveRows.empty()
             ? std::max(shape.m, leastCapacity)
             : shape.m;
}

std::vector<int64_t> Trial::getCounts() const {
  if (!liveRows.empty())
    return liveRows;
  if (subject.moeLayout == MoeLayout::Ragged)
    return {};
  return std::vector(getGrouping(*this) == MoeLayout::None ? 0 : shape.experts,
                     shape.m);
}

CompileOptions Trial::getOptions() const {
  CompileOptions options = target;
  options.schedule = schedule;
  options.expectedM =
      subject.moeLayout == MoeLayout::Contiguous ? countRows() : shape.m;
  if (!liveRows.empty())
    options.expectedM =
        std::max<int64_t>(1, sum_of(liveRows) / std::ssize(liveRows));
  return options;
}

Expected<Trial> Trial::read(const json::Object &fields) {
  Trial trial;
  if (Error error = Subject::parse(fields.getString("scheme").value_or(""))
                        .moveInto(trial.subject))
    return error;
  auto getSize = [&](StringRef key) {
    return fields.getInteger(key).value_or(-1);
  };
  trial.shape = {getSize("n"), getSize("k"), getSize("groups"), getSize("m")};
  if (const json::Array *counts = fields.getArray("live_rows"))
    for (const json::Value &count : *counts)
      trial.liveRows.push_back(count.getAsInteger().value_or(-1));
  trial.schedule = fields.getString("schedule").value_or("");
  return trial;
}

Problem Trial::getProblem() const {
  Variant variant{.zeroPoint =
                      subject.floatZeros ? ZeroPoint::Float : ZeroPoint::None,
                  .transposed = subject.transposed,
                  .moeLayout = getGrouping(*this),
                  .experts = shape.experts,
                  .ending = subject.ending};
  if (subject.f16 && getBitWidth(subject.scheme->a.codes) == 16)
    variant.activations = ElementType::F16;
  Problem problem = subject.scheme->getProblem(shape.n, shape.k, variant);
  problem.constantWeights = problem.hasGemm;
  // QServe, whose scales are F16, writes that too.
  if (subject.f16 ||
      (problem.a.scale && problem.a.scale->type == ElementType::F16))
    problem.output = ElementType::F16;
  return problem;
}

std::vector<KernelQueue::Job> bench::getJobs(ArrayRef<Trial> trials) {
  std::vector<KernelQueue::Job> jobs;
  for (const Trial &trial : trials)
    jobs.push_back({trial.getProblem(), trial.getOptions()});
  return jobs;
}

static std::vector<Trial> cross(Subject subject,
                                ArrayRef<std::pair<int, int>> layers,
                                ArrayRef<int> rowCounts,
                                ArrayRef<int> expertCounts = {1}) {
  std::vector<Trial> trials;
  for (auto [n, k] : layers)
    for (int experts : expertCounts)
      for (int m : rowCounts)
        trials.push_back({subject, {n, k, experts, m}, {}, {}});
  return trials;
}

std::vector<Trial> bench::getStandardSuite(Subject subject) {
  const Format &a = subject.scheme->a;
  if (!subject.scheme->hasGemm()) {
    int parts = subject.scheme->gate == GatedActivation::None ? 1 : 2;
    return cross(
        subject,
        {{2048 / parts, 2048}, {4096 / parts, 4096}, {7168 / parts, 7168}},
        {2048, 6144}, {6});
  }
  // DeepSeek-V3's experts.
  if (subject.moeLayout != MoeLayout::None)
    return cross(subject, {{4096, 7168}, {7168, 2048}}, {32, 256}, {8, 32});
  // Its layers.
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
  if (getBitWidth(a.codes) == 16 && subject.scheme->b &&
      isFp8(subject.scheme->b->codes))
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
                            "before E or a schedule");
    line = rest;
  }
  if (auto [word, rest] = getToken(line); to_integer(word, shape.experts, 10))
    line = rest;
  trial.schedule = line.trim();
  return trial;
}

Error Trial::check() const {
  if (Error error = toError(checkSizes(shape.m, shape.n, shape.k)))
    return error;
  if (shape.m == 0)
    return makeInputError("M is 0, which leaves nothing to time");
  Problem problem = getProblem();
  if (Error error = toError(checkSizes(problem.getSignature(), shape.m)))
    return error;
  if (shape.experts > 1 && problem.moeLayout == MoeLayout::None)
    return makeInputError("E is {0}, which needs -masked, -contiguous or "
                          "-ragged after the scheme",
                          shape.experts);
  if (!problem.hasGemm && shape.n != problem.getOutputColumns())
    return makeInputError("N is {0}, but the output is {1} wide", shape.n,
                          problem.getOutputColumns());
  return toError(checkSizes(problem.getSignature(), countRows()));
}

Expected<std::vector<Trial>> bench::parseSuite(StringRef text, StringRef name,
                                               ArrayRef<Subject> subjects) {
  std::multimap<std::pair<Subject, Shape>, Trial> trials;
  int64_t number = 0;
  for (StringRef line : split(text, '\n')) {
    ++number;
    if (line.trim().empty() || line.trim().starts_with('#'))
      continue;
    auto locate = [&](Error error) {
      return makeInputError("{0}:{1}: {2}", name, number,
                            toString(std::move(error)));
    };
    Expected<Trial> trial = parseTrial(line);
    if (!trial)
      return locate(trial.takeError());
    for (Subject subject :
         trial->subject.scheme ? ArrayRef(trial->subject) : subjects) {
      Trial &added =
          trials.emplace(std::pair(subject, trial->shape), *trial)->second;
      added.subject = subject;
      if (Error error = added.check())
        return locate(std::move(error));
    }
  }
  if (trials.empty())
    return makeInputError("{0} lists no shape", name);
  std::vector<Trial> sorted;
  append_range(sorted, make_second_range(trials));
  return sorted;
}
