//===- Problem.cpp - Making problems --------------------------------------===//

#include "Problem.h"

#include "Errors.h"
#include "qgemm/Compiler/Edit.h"

#include "qgemm/Jit/LayerCompiler.h"
#include "qgemm/Options/MoeOptions.h"
#include "qgemm/Options/ProblemOptions.h"
#include "qgemm/Support/Files.h"

using namespace qgemm;
using namespace qgemm::capi;
using llvm::Expected;

static Outcome makeHandle(Expected<Program> layer, qgemm_problem *&handle) {
  if (!layer)
    return toUnsupported(layer.takeError());
  handle = new qgemm_problem(*layer);
  return {};
}

static Expected<Source> readText(const char *text) {
  Expected<std::string> decoded = decodeText(text);
  if (!decoded)
    return decoded.takeError();
  return Source{"text", std::move(*decoded)};
}

/// Fails for what is wrong with a user's function, whatever the architecture.
static Expected<Program> readUsers(Expected<Source> source) {
  if (!source)
    return source.takeError();
  Expected<Program> layer = readLayer(*source);
  if (layer && llvm::any_of(layer->steps, [](const Program::Step &step) {
        return !step.schedule.empty();
      }))
    return makeInputError(
        "a problem has no schedule; that is an option of qgemm_layer_prepare");
  return layer;
}

static Outcome changeGemm(const ProblemOptions &changes, Program &layer) {
  if (layer.gemms.size() > 1)
    return refuse(changes.findGivenChange()->spell() +
                  " is for one GEMM, but there are " +
                  std::to_string(layer.gemms.size()));
  Problem problem{layer.gemms.empty() ? GemmSpec()
                                      : layer.gemms.front().getBare(),
                  !layer.gemms.empty()};
  if (!problem.hasGemm)
    problem.a.codes = layer.signature.buffers.front().type;
  Problem before = problem;
  if (llvm::Error error = changes.apply(problem))
    return toStatus(std::move(error));
  if (problem == before)
    return {};
  Expected<Source> source = problem.hasGemm
                                ? replaceGemm(layer, problem)
                                : setInputType(layer, problem.a.codes);
  return toUnsupported(source ? readLayer(*source).moveInto(layer)
                              : source.takeError());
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
    return makeHandle(readLayer(*made), *problem);
  });
}

/// The layer is written from a GEMM's formats, and would drop any other op.
static Status checkIsBareGemm(const char *name, const Computation &whole) {
  Expected<Program> apart = splitProgram(whole, {.bareGemms = true});
  if (!apart)
    return toStatus(apart.takeError());
  if (apart->steps.size() != 1 || !whole.getGemm())
    return refuse(std::string(name) + " must be one GEMM, with no ending or "
                                      "other op; the layer has the activation");
  return {};
}

qgemm_status qgemm_problem_create_moe(const qgemm_problem *gate_up,
                                      const qgemm_problem *down, int64_t top_k,
                                      const char *const *options,
                                      qgemm_problem **problem) {
  auto create = [&]() -> Outcome {
    MoeOptions choices;
    if (Status status = setOptions(choices, options); status.failed())
      return status;
    for (auto [name, part] : {std::pair{"gate_up", gate_up}, {"down", down}})
      if (Status status = checkIsBareGemm(name, part->computation);
          status.failed())
        return status;
    Expected<MoeProblem> moe = choices.resolve(
        *gate_up->computation.getGemm(), *down->computation.getGemm(), top_k);
    if (!moe)
      return toStatus(moe.takeError());
    if (Status status = moe->checkQuantizers(); status.failed())
      return Outcome::unsupported(status.getFailure().message);
    return makeHandle(readLayer(moe->write()), *problem);
  };
  return guard({{"gate_up", gate_up}, {"down", down}, {"problem", problem}},
               create);
}

qgemm_status qgemm_problem_parse(const char *text, const char *const *options,
                                 qgemm_problem **problem) {
  return guard({{"text", text}, {"problem", problem}}, [&]() -> Outcome {
    ProblemOptions changes;
    if (Status status = setOptions(changes, options); status.failed())
      return status;
    Expected<Program> layer = readUsers(readText(text));
    if (!layer)
      return toStatus(layer.takeError());
    if (changes.findGivenChange())
      if (Outcome outcome = changeGemm(changes, *layer); outcome.failed())
        return outcome;
    auto alignments = changes.getAlignments(layer->signature);
    if (!alignments)
      return toStatus(alignments.takeError());
    if (!alignments->empty())
      return makeHandle(readUsers(setAlignments(*layer, *alignments)),
                        *problem);
    return makeHandle(std::move(layer), *problem);
  });
}

qgemm_status qgemm_problem_append(const qgemm_problem *problem,
                                  const char *text, size_t count,
                                  qgemm_problem **joined) {
  return guard({{"problem", problem}, {"text", text}, {"joined", joined}},
               [&]() -> Outcome {
                 Expected<Source> second = readText(text);
                 Expected<Program> layer =
                     second ? readUsers(
                                  append(problem->computation, *second, count))
                            : second.takeError();
                 if (!layer)
                   return toStatus(layer.takeError());
                 return makeHandle(std::move(layer), *joined);
               });
}

qgemm_status qgemm_problem_text(const qgemm_problem *problem,
                                const char **text) {
  return guard({{"problem", problem}, {"text", text}}, [&]() -> Status {
    std::scoped_lock lock(problem->textMutex);
    if (problem->text.empty()) {
      Expected<Source> source = reprint(problem->computation);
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
    return toUnsupported(checkSupported(problem->computation, arch));
  });
}
