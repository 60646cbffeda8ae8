//===- ProblemFlags.cpp - The ways to name a problem ----------------------===//

#include "ProblemFlags.h"

#include "FlagRules.h"
#include "qgemm/CaseFiles/LayerOperands.h"
#include "qgemm/Compiler/Edit.h"

#include "qgemm/Harness/GpuDevice.h"
#include "qgemm/Reference/LiveRows.h"
#include "qgemm/Runtime/Launch.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/WithColor.h"

using namespace llvm;
using namespace qgemm;
using cl::desc;
using cl::value_desc;

ProblemFlags::ProblemFlags()
    : file(cl::Positional, desc("[FILE.mlir]")),
      scheme("scheme", value_desc("name"),
             desc("A named set of formats, such as fp8-block or w4a16")),
      m("m", value_desc("M"), cl::init(128),
        desc("Rows of activations, which the schedule is chosen for (128)")),
      n("n", value_desc("N"),
        desc("With --scheme: the weight's rows, or output channels")),
      k("k", value_desc("K"),
        desc("With --scheme: the weight's columns, or the width of the input")),
      inputs("inputs", value_desc("CASE.safetensors"),
             desc("A case file that holds the operands; with --checkpoint, a "
                  "file that holds the activations 'a'")),
      op("op", value_desc("name"),
         desc("With --inputs: the operation, instead of the metadata's")),
      arch("arch", value_desc("name"),
           desc("sm_80, sm_86, sm_89 or sm_90a (the IR's, the card's, or else "
                "sm_90a)")),
      schedule("schedule", value_desc("text"),
               desc("All or part of a schedule: 'tile = [128, 128, 128]'")),
      noFuse("no-fuse", desc("Give each op a kernel of its own")) {}

CompileOptions ProblemFlags::getTarget(bool runsHere,
                                       StringRef sourceArch) const {
  if (!arch.isGiven() && sourceArch.empty())
    return aimAtCard();
  std::string name = arch.isGiven() ? arch.getValue() : sourceArch.str();
  return runsHere && !name.empty()
             ? aimAtCard(name)
             : CompileOptions{.arch = name, .schedule = {}};
}

Error ProblemFlags::checkCombination() const {
  bool hasCase = inputs.isGiven() && !checkpoint.isGiven();
  if (file.isGiven() + scheme.isGiven() + hasCase + checkpoint.isGiven() != 1)
    return makeInputError(
        "name one problem: FILE.mlir, --scheme NAME -m M -n N -k K, --inputs "
        "CASE.safetensors, or --checkpoint DIR --layer NAME");
  if (checkpoint.isGiven() && inputs.isGiven() && m.isGiven())
    return makeInputError("give --inputs or -m, but not both");
  struct Pairing {
    /// Empty if none was given.
    std::string flag;
    bool applies;
    StringRef partner;
  };
  for (const auto &[flag, applies, partner] :
       {Pairing{spell(findGiven({&m, &experts.getLiveRowsFlag(), &noFuse})),
                !hasCase, "--scheme or FILE.mlir"},
        Pairing{spell(findGiven({&n, &k})), scheme.isGiven(), "--scheme"},
        Pairing{spell(findGiven({&moe.getTopKFlag()})), scheme.isGiven(),
                "--scheme"},
        Pairing{moe.findDependent(), moe.isGiven(), "--top-k"},
        Pairing{spell(changes.findGivenFormat()),
                scheme.isGiven() || checkpoint.isGiven(), "--scheme"},
        Pairing{spell(changes.findGivenArithmetic()), !file.isGiven(),
                "--scheme or --inputs"},
        Pairing{spell(findGiven({&op})), hasCase, "--inputs"},
        Pairing{checkpoint.findDependent(), checkpoint.isGiven(),
                "--checkpoint"},
        Pairing{spell(findGiven(
                    {&inputs, &schedule, &noFuse, &experts.getLiveRowsFlag()})),
                !namesWholeCheckpoint(), "--layer"}})
    if (!flag.empty() && !applies)
      return makeInputError("{0} goes only with {1}", flag, partner);
  return Error::success();
}

Error ProblemFlags::resolveFile(Request &request) const {
  if (StringRef(file).ends_with(".safetensors"))
    return makeInputError("'{0}' is not IR; give a case file with --inputs",
                          file.getValue());
  request.source.name = file;
  return readTextFile(file).moveInto(request.source.text);
}

Expected<int64_t> ProblemFlags::getInputWidth(const Scheme &formats) const {
  if (formats.hasGemm()) {
    if (!n.isGiven() || !k.isGiven())
      return makeInputError("--scheme needs both -n and -k");
    return k.getValue();
  }
  if (!n.isGiven() && !k.isGiven())
    return makeInputError("scheme '{0}' needs -k, the width of its input",
                          formats.name);
  if (Error error = toError(checkSizes(0, n.isGiven() ? n.getValue() : 1, 1)))
    return error;
  // N is the width of the output.
  int64_t implied =
      formats.gate == GatedActivation::None ? n.getValue() : 2 * n;
  if (!k.isGiven())
    return implied;
  if (n.isGiven() && k != implied)
    WithColor::warning()
        << "-n is ignored: scheme '" << formats.name
        << "' has no weight, and -k sets the width of its output\n";
  return k.getValue();
}

Error ProblemFlags::resolveScheme(Request &request) const {
  Expected<const Scheme *> found = parseScheme(scheme);
  if (!found)
    return found.takeError();
  if (moe.isGiven()) {
    if (const cl::Option *size = findGiven({&n, &k}))
      return makeInputError("{0} does not go with --top-k; give --hidden-size "
                            "and --intermediate-size",
                            spell(size));
    return moe.resolve(**found, changes).moveInto(request.source);
  }
  Expected<int64_t> width = getInputWidth(**found);
  if (!width)
    return width.takeError();
  Expected<Problem> problem = changes.resolve(**found, n, *width);
  if (!problem)
    return problem.takeError();
  return reprint(*problem).moveInto(request.source);
}

/// The live rows of an expert that has any, on average.
static int64_t getTypicalCount(ArrayRef<int64_t> counts) {
  auto used = static_cast<int64_t>(counts.size() - llvm::count(counts, 0));
  return used == 0 ? 0 : divideCeilSigned(sum_of(counts), used);
}

Error ProblemFlags::resolveRows(Request &request, uint64_t seed, bool runsHere,
                                bool keepsFused) const {
  if (Error error = splitProgram(request.source, request.fusion)
                        .moveInto(request.program))
    return error;
  std::vector<Program::Step> &steps = request.program.steps;
  if (all_of(steps, [&](const Program::Step &step) {
        return m.isGiven() && step.m && step.m != m * step.rowsPerToken;
      }))
    return makeInputError("-m is {0}, but '{1}' fixes M at {2}", m.getValue(),
                          file.getValue(), request.program.m.value_or(0));
  if (findGiven({&experts.getLiveRowsFlag()}) &&
      all_of(steps, [](const Program::Step &step) {
        return step.signature.moeLayout == MoeLayout::None &&
               !step.signature.routes();
      }))
    return makeInputError(
        "--live-rows needs experts, and the problem has none");

  bool hasInput = request.stored && request.stored->input;
  int64_t rows = hasInput ? request.stored->input->getLayout().rows : m;
  for (const Program::Step &step : steps) {
    Expected<int64_t> needed = experts.countNeededRows(step.signature);
    if (!needed)
      return needed.takeError();
    if (!m.isGiven() && !hasInput)
      rows = std::max(rows, divideCeilSigned(*needed, step.rowsPerToken));
  }
  // A schedule is for the kernel that the ops make together.
  if (!keepsFused && !schedule.isGiven() && rows > 0 && rows <= maxExtent) {
    CompileOptions &aim = request.fusion.costFor.emplace(
        getTarget(runsHere, request.program.arch));
    aim.expectedM = rows;
    if (Error error = splitProgram(request.source, request.fusion)
                          .moveInto(request.program))
      return error;
  }
  if (Error error = toError(checkSizes(rows, 1, 1)))
    return error;
  for (Program::Step &step : steps) {
    step.m = step.m.value_or(rows * step.rowsPerToken);
    if (Error error = toError(checkSizes(step.signature, *step.m)))
      return error;
    std::vector<int64_t> &counts = request.counts.emplace_back();
    if (Error error =
            experts.getCounts(step.signature, *step.m, seed).moveInto(counts))
      return error;
    request.expectedRows.push_back(step.signature.moeLayout == MoeLayout::Masked
                                       ? getTypicalCount(counts)
                                       : *step.m);
  }
  return Error::success();
}

Error ProblemFlags::resolveCase(Request &request) const {
  Expected<Case> operands = readCase(inputs, op);
  if (!operands)
    return operands.takeError();
  Problem &problem = operands->problem;
  if (Error error = changes.apply(problem))
    return error;
  if (Error error = reprint(problem).moveInto(request.source))
    return error;
  if (Error error = splitProgram(request.source).moveInto(request.program))
    return error;
  request.program.steps.front().m = operands->m;
  if (Error error = operands->setKernel(request.program.steps.front()))
    return error;
  request.expectedRows = {operands->m};
  if (problem.moeLayout == MoeLayout::Masked) {
    LiveRows live(*operands);
    request.expectedRows = {getTypicalCount(
        map_to_vector(live.getSpans(),
                      [](const LiveRows::Span &span) { return span.count; }))};
  }
  request.operands = std::move(*operands);
  return Error::success();
}

Error ProblemFlags::resolveLayer(Request &request) const {
  std::optional<StringRef> activations;
  if (inputs.isGiven())
    activations = inputs;
  if (Error error = checkpoint.resolve(getTarget().arch, activations)
                        .moveInto(request.stored))
    return error;
  return writeLayer(request.stored->layer).moveInto(request.source);
}

Expected<std::vector<ListedLayer>> ProblemFlags::listLayers() const {
  if (Error error = checkCombination())
    return error;
  return checkpoint.list(getTarget().arch);
}

Error ProblemFlags::checkOutput(StringRef output) const {
  for (const std::string &path : checkpoint.getPaths())
    if (Error error = checkOutputPath(output, path))
      return error;
  return checkOutputPath(output,
                         file.isGiven() ? file.getValue() : inputs.getValue());
}

static Error resolveGemms(Request &request) {
  CompileOptions &options = request.options;
  for (auto [index, step] : enumerate(request.program.steps)) {
    if (!step.getGemm())
      continue;
    Expected<KernelSummary> summary = summarize(step, options.schedule);
    if (!summary)
      return summary.takeError();
    int64_t rows = std::max<int64_t>(request.expectedRows[index], 1);
    request.gemms.push_back(
        {index,
         summary->function,
         {step, rows, summary->schedule, options.arch, options.card}});
  }
  if (!options.schedule.empty() && request.gemms.size() != 1)
    return makeInputError("--schedule is for one GEMM, but there are {0}",
                          request.gemms.size());

  // The options have one M, so products with another get their schedules here.
  for (const auto &[step, name, subject] : request.gemms) {
    if (step == request.gemms.front().step)
      options.expectedM = subject.m;
    // Compiling explains a failure better, as it knows the place.
    else if (subject.m != options.expectedM)
      options.kernelSchedules[name] =
          expectedToOptional(subject.complete(subject.fixed)).value_or("");
  }
  return Error::success();
}

Expected<Request> ProblemFlags::resolve(uint64_t seed, bool runsHere,
                                        bool keepsFused) const {
  if (Error error = checkCombination())
    return error;
  Request request;
  request.fusion.separate = noFuse;
  if (Error error = file.isGiven()         ? resolveFile(request)
                    : scheme.isGiven()     ? resolveScheme(request)
                    : checkpoint.isGiven() ? resolveLayer(request)
                                           : resolveCase(request))
    return error;
  if (!request.operands)
    if (Error error = resolveRows(request, seed, runsHere, keepsFused))
      return error;

  request.options = getTarget(runsHere, request.program.arch);
  request.options.schedule = schedule;
  if (Error error = resolveGemms(request))
    return error;
  return request;
}
