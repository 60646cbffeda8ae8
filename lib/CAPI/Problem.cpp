//===- Problem.cpp - Making problems --------------------------------------===//

#include "Problem.h"

#include "Errors.h"

#include "qgemm/Options/ProblemOptions.h"
#include "qgemm/Serving/LayerCompiler.h"
#include "qgemm/Support/Files.h"

using namespace qgemm;
using namespace qgemm::capi;
using llvm::Expected;

static Outcome makeHandle(const Problem &problem, qgemm_problem *&handle,
                          std::string arch = {}) {
  Expected<Problem> normal = normalize(problem);
  if (!normal)
    return toUnsupported(normal.takeError());
  handle = new qgemm_problem(*normal, std::move(arch));
  return {};
}

qgemm_status qgemm_problem_create(const char *scheme, int64_t n, int64_t k,
                                  const char *const *options,
                                  qgemm_problem **problem) {
  return guard({{"scheme", scheme}, {"problem", problem}}, [&]() -> Outcome {
    ProblemOptions changes;
    if (Status status = setOptions(changes, options); status.failed())
      return status;
    Expected<const Scheme *> formats = parseScheme(scheme);
    if (!formats)
      return toStatus(formats.takeError());
    Expected<Problem> made = changes.resolve(**formats, n, k);
    if (!made)
      return toStatus(made.takeError());
    return makeHandle(*made, *problem);
  });
}

qgemm_status qgemm_problem_parse(const char *text, const char *const *options,
                                 qgemm_problem **problem) {
  return guard({{"text", text}, {"problem", problem}}, [&]() -> Outcome {
    ProblemOptions changes;
    if (Status status = setOptions(changes, options); status.failed())
      return status;
    Source source{"text", {}};
    if (llvm::Error error = decodeText(text).moveInto(source.text))
      return toStatus(std::move(error));
    Expected<SourceSummary> summary = summarize(source);
    if (!summary)
      return toStatus(summary.takeError());
    if (!summary->schedule.empty())
      return refuse("a problem has no schedule; that is an option of "
                    "qgemm_layer_prepare");
    if (llvm::Error error = changes.apply(summary->problem))
      return toStatus(std::move(error));
    return makeHandle(summary->problem, *problem, summary->arch);
  });
}

qgemm_status qgemm_problem_text(const qgemm_problem *problem,
                                const char **text) {
  return guard({{"problem", problem}, {"text", text}}, [&]() -> Status {
    std::scoped_lock lock(problem->textMutex);
    if (problem->text.empty()) {
      Expected<Source> source = writeSource(problem->problem, problem->arch);
      if (!source)
        return toStatus(source.takeError());
      problem->text = std::move(source->text);
    }
    *text = problem->text.c_str();
    return {};
  });
}

qgemm_status qgemm_problem_check(const qgemm_problem *problem,
                                 const char *arch) {
  return guard({{"problem", problem}, {"arch", arch}}, [&] {
    return toUnsupported(checkSupported(problem->problem, arch));
  });
}
