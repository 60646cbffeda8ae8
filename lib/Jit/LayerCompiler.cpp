//===- LayerCompiler.cpp - A function's kernels for every M ---------------===//

#include "qgemm/Jit/LayerCompiler.h"

#include "qgemm/Compiler/KernelQueue.h"
#include "qgemm/Jit/Knobs.h"
#include "qgemm/Layout/NamedLayouts.h"
#include "qgemm/Schedule/CostModel.h"
#include "qgemm/Support/Error.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/ThreadPool.h"

#include <set>

using namespace llvm;
using namespace qgemm;

Expected<Program> qgemm::readLayer(const Source &source) {
  Expected<Program> program = splitProgram(source);
  if (program)
    if (Error error = program->checkIsLayer())
      return error;
  return program;
}

Error qgemm::checkSupported(const Source &source, StringRef arch) {
  Expected<Program> program = readLayer({"", source.text});
  if (!program)
    return program.takeError();
  for (const Program::Step &step : program->steps) {
    Error error =
        Compilation::create(step, {.arch = arch.str(), .schedule = {}})
            .takeError();
    if (!error)
      continue;
    Result<const Architecture *> target = findArchitecture(arch);
    bool lacksFp8 = step.getGemm() && isFp8(step.getGemm()->a.codes) &&
                    !target.failed() && !(*target)->hasFp8;
    return makeInputError(
        "{0}{1}", toString(std::move(error)),
        lacksFp8 ? ". Load a checkpoint's layer with the option weight-only"
                 : "");
  }
  return Error::success();
}

/// By the most rows that each takes; the last takes all.
template <typename T>
using ByRows = std::map<int64_t, T>;

template <typename T>
static void setAt(ByRows<T> &choices, int64_t m, const T &choice) {
  if (m > 1)
    choices.try_emplace(m - 1, choices.lower_bound(m - 1)->second);
  choices[m] = choice;
}

static bool hasCluster(StringRef schedule) {
  Knobs knobs(schedule);
  return knobs.get("split_k") != "1" || knobs.get("multicast") != "none";
}

namespace {
/// A step, and the cost model's kernels for it.
struct PlannedStep {
  /// The tuned schedules that get a kernel.
  std::set<StringRef> keepWinners() const {
    std::set<StringRef> kept;
    for (StringRef schedule : make_second_range(winners))
      if (kept.size() < maxLayerWinners)
        kept.insert(schedule);
    return kept;
  }

  void plan(CompileOptions options) {
    if (!step.getGemm() || options.schedule.empty())
      options.schedule = step.schedule;
    refusal = toString(
        planKernels(step, options, maxLayerKernels - keepWinners().size())
            .moveInto(modelled));
  }

  Program::Step step;
  Winners winners{};
  std::optional<KernelPlan> modelled{};
  /// Why there are none.
  std::string refusal{};
};

/// A step, and the kernels that may stand in for it where they are faster.
struct Alternatives {
  PlannedStep fused;
  /// The step with its GEMM bare, and the steps of that. There may be none.
  Program apart{};
  std::vector<PlannedStep> parts{};
};
} // namespace

/// Adds a step that runs at the M that `runs` says.
static Error addStep(LayerPlan &plan, const PlannedStep &planned,
                     const ByRows<bool> &runs) {
  const auto &[step, winners, kernels, refusal] = planned;
  if (none_of(make_second_range(runs), std::identity()))
    return Error::success();
  if (!kernels)
    return makeInputError("{0}", refusal);
  const KernelPlan &modelled = *kernels;
  std::set<StringRef> kept = planned.keepWinners();
  ByRows<std::string> choices;
  for (auto [rows, index] : modelled.ranges)
    choices[rows] = modelled.schedules[index];
  for (int64_t rows : make_first_range(runs))
    choices.try_emplace(rows, modelled.getSchedule(rows));
  for (const auto &[m, schedule] : winners)
    if (kept.contains(schedule))
      setAt(choices, m, schedule);

  std::vector<std::string> schedules;
  RowRanges ranges;
  for (const auto &[rows, schedule] : choices) {
    size_t index = runs.lower_bound(rows)->second
                       ? find(schedules, schedule) - schedules.begin()
                       : noKernel;
    if (index == schedules.size())
      schedules.push_back(schedule);
    if (!ranges.empty() && ranges.back().second == index)
      ranges.pop_back();
    ranges.emplace_back(rows, index);
  }
  if (auto spare = find_if_not(modelled.schedules, hasCluster);
      spare != modelled.schedules.end() && all_of(schedules, hasCluster))
    schedules.push_back(*spare);
  plan.image.steps.push_back({{step.bindings.begin(), step.bindings.end()},
                              {},
                              ranges,
                              step.rowsPerToken});
  plan.steps.push_back({step, schedules});
  return Error::success();
}

static Alternatives listAlternatives(const PlannedStep &fused,
                                     const CompileOptions &options) {
  const Program::Step &step = fused.step;
  Alternatives choice{fused};
  // Given knobs keep an epilogue fused.
  if (step.getGemm() && mayBeFasterApart(*step.getGemm()) &&
      options.schedule.empty() && step.schedule.empty())
    choice.apart = expectedToOptional(splitProgram(step, {.bareGemms = true}))
                       .value_or(Program());
  for (const Program::Step &part : choice.apart.steps)
    choice.parts.push_back({part});
  return choice;
}

/// Plans them side by side, as no kernel can compile until all are planned.
static void planAll(MutableArrayRef<Alternatives> choices,
                    const CompileOptions &options) {
  DefaultThreadPool pool;
  for (Alternatives &choice : choices) {
    pool.async([&] { choice.fused.plan(options); });
    for (PlannedStep &part : choice.parts)
      pool.async([&] { part.plan(options); });
  }
  pool.wait();
}

/// Where the parts run. A tuned M is always fused.
static Expected<ByRows<bool>> chooseApart(const Alternatives &choice,
                                          const CompileOptions &options) {
  const PlannedStep &fused = choice.fused;
  auto bare = find_if(choice.parts, [](const PlannedStep &part) {
    return part.step.getGemm() && part.modelled;
  });
  ByRows<bool> apart{{maxExtent, bare != choice.parts.end()}};
  if (bare != choice.parts.end() && fused.modelled)
    if (Error error =
            findRowsApart(fused.step, options, *fused.modelled, *bare->modelled)
                .moveInto(apart))
      return error;
  for (int64_t m : make_first_range(fused.winners))
    setAt(apart, m, false);
  return apart;
}

/// Binds the parts to the operands of `program`, and gives it their
/// temporaries.
static void bindParts(Program &program, Alternatives &choice) {
  const Program::Step &whole = choice.fused.step;
  std::map<Operand, Operand> outer;
  for (auto [own, given] : zip_equal(choice.apart.operands, whole.operands))
    outer[own] = whole.bindings.at(given);
  for (const Buffer &temporary : choice.apart.temporaries)
    outer[temporary.operand] =
        program.addTemporary(temporary.perToken(whole.rowsPerToken));
  for (PlannedStep &part : choice.parts) {
    part.step.rowsPerToken = whole.rowsPerToken;
    for (auto &[own, bound] : part.step.bindings)
      bound = outer.contains(bound) ? outer[bound] : whole.bindings.at(own);
  }
}

static Error addAlternatives(LayerPlan &plan, Program &program,
                             Alternatives &choice,
                             const CompileOptions &options) {
  Expected<ByRows<bool>> apart = chooseApart(choice, options);
  if (!apart)
    return apart.takeError();
  ByRows<bool> fused;
  for (auto [rows, isApart] : *apart)
    fused[rows] = !isApart;
  if (Error error = addStep(plan, choice.fused, fused))
    return error;
  if (any_of(make_second_range(*apart), std::identity()))
    bindParts(program, choice);
  for (const PlannedStep &part : choice.parts)
    if (Error error = addStep(plan, part, *apart))
      return error;
  return Error::success();
}

Expected<LayerPlan> qgemm::planLayer(const LayerRequest &request) {
  Expected<Program> program = readLayer(request.source);
  if (!program)
    return program.takeError();
  if (size_t count = program->gemms.size();
      !request.options.schedule.empty() && count != 1)
    return count == 0
               ? makeInputError("only a GEMM has a schedule")
               : makeInputError("a schedule is for one GEMM, but there are {0}",
                                count);
  if (program->gemms.empty())
    if (Error error = checkSupported(request.source, request.options.arch))
      return error;

  LayerPlan plan{{request.options.arch, *program, {}, {}, {}}, {}};
  for (const GemmSpec &gemm : program->gemms)
    plan.image.layouts.emplace_back(getPackedLayout(gemm));
  std::vector<Alternatives> choices;
  for (auto [index, step] : enumerate(program->steps)) {
    auto tuned = request.winners.find(index);
    choices.push_back(listAlternatives(
        {step, tuned == request.winners.end() ? Winners() : tuned->second},
        request.options));
  }
  planAll(choices, request.options);
  for (Alternatives &choice : choices)
    if (Error error = addAlternatives(plan, *program, choice, request.options))
      return error;
  plan.image.temporaries = program->temporaries;
  return plan;
}

Expected<LayerImage> qgemm::compileLayer(const LayerRequest &request) {
  Expected<LayerPlan> plan = planLayer(request);
  if (!plan)
    return plan.takeError();
  // Each step's last kernels first: they are for the most rows, and take
  // longest.
  std::vector<std::pair<size_t, size_t>> order;
  for (auto [step, planned] : enumerate(plan->steps))
    for (size_t back : seq(planned.schedules.size()))
      order.emplace_back(back, step);
  sort(order);
  std::vector<KernelQueue::Job> jobs;
  for (auto [back, step] : order) {
    const auto &[source, schedules] = plan->steps[step];
    jobs.push_back({source, request.options});
    jobs.back().options.schedule = schedules[schedules.size() - 1 - back];
  }
  KernelQueue queue(jobs, ThreadPriority::Default, hardware_concurrency());
  for (size_t job : reverse(seq(jobs.size()))) {
    const KernelQueue::Entry &entry = queue.get(job);
    if (!entry.image)
      return makeRunFailure("{0}", entry.failure);
    plan->image.steps[order[job].second].kernels.push_back(
        static_cast<const KernelImage &>(*entry.image));
  }
  return std::move(plan->image);
}
