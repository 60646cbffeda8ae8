//===- LayerCompiler.cpp - A function's kernels for every M ---------------===//

#include "qgemm/Jit/LayerCompiler.h"

#include "qgemm/Compiler/KernelQueue.h"
#include "qgemm/Jit/Knobs.h"
#include "qgemm/Layout/NamedLayouts.h"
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
/// A step, which runs at the M that `runs` says.
struct PendingStep {
  Program::Step step;
  Winners winners;
  ByRows<bool> runs;

  /// The tuned schedules that get a kernel.
  std::set<StringRef> keepWinners() const {
    std::set<StringRef> kept;
    for (StringRef schedule : make_second_range(winners))
      if (kept.size() < maxLayerWinners)
        kept.insert(schedule);
    return kept;
  }
};
} // namespace

static Expected<KernelPlan> planStep(const PendingStep &pending,
                                     CompileOptions options) {
  if (!pending.step.getGemm() || options.schedule.empty())
    options.schedule = pending.step.schedule;
  return planKernels(pending.step, options,
                     maxLayerKernels - pending.keepWinners().size());
}

static void addStep(LayerPlan &plan, const PendingStep &pending,
                    const KernelPlan &modelled) {
  const auto &[step, winners, runs] = pending;
  std::set<StringRef> kept = pending.keepWinners();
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
  if (schedules.empty())
    return;
  if (auto spare = find_if_not(modelled.schedules, hasCluster);
      spare != modelled.schedules.end() && all_of(schedules, hasCluster))
    schedules.push_back(*spare);
  plan.image.steps.push_back({{step.bindings.begin(), step.bindings.end()},
                              {},
                              ranges,
                              step.rowsPerToken});
  plan.steps.push_back({step, schedules});
}

/// The kernels of `step` if its GEMM is bare, bound to what `program` has.
static Expected<std::vector<Program::Step>>
takeApart(Program &program, const Program::Step &step) {
  Expected<Program> apart = splitProgram(step, {.bareGemms = true});
  if (!apart)
    return apart.takeError();
  std::map<Operand, Operand> outer;
  for (auto [own, given] : zip_equal(apart->operands, step.operands))
    outer[own] = step.bindings.at(given);
  for (const Buffer &temporary : apart->temporaries)
    outer[temporary.operand] =
        program.addTemporary(temporary.perToken(step.rowsPerToken));
  for (Program::Step &part : apart->steps) {
    part.rowsPerToken = step.rowsPerToken;
    for (auto &[own, bound] : part.bindings)
      bound = outer.contains(bound) ? outer[bound] : step.bindings.at(own);
  }
  return apart->steps;
}

/// Adds `step`, and the kernels that stand in for it where those are faster.
static Error addWithAlternative(std::vector<PendingStep> &pending,
                                Program &program, const Program::Step &step,
                                const CompileOptions &options,
                                const Winners &winners) {
  ByRows<bool> apart;
  if (options.schedule.empty() && step.schedule.empty())
    if (Error error = findRowsApart(step, options).moveInto(apart))
      return error;
  if (apart.empty()) {
    pending.push_back({step, winners, {{maxExtent, true}}});
    return Error::success();
  }

  for (int64_t m : make_first_range(winners))
    setAt(apart, m, false);
  ByRows<bool> fused;
  for (auto [rows, isApart] : apart)
    fused[rows] = !isApart;
  if (any_of(make_second_range(fused), std::identity()))
    pending.push_back({step, winners, fused});
  Expected<std::vector<Program::Step>> parts = takeApart(program, step);
  if (!parts)
    return parts.takeError();
  for (const Program::Step &part : *parts)
    pending.push_back({part, {}, apart});
  return Error::success();
}

/// Plans them side by side, as no kernel can compile until all are planned.
static Error addSteps(LayerPlan &plan, ArrayRef<PendingStep> pending,
                      const CompileOptions &options) {
  std::vector<std::optional<Expected<KernelPlan>>> modelled(pending.size());
  DefaultThreadPool pool;
  for (size_t index : seq(pending.size()))
    pool.async([&, index] {
      modelled[index].emplace(planStep(pending[index], options));
    });
  pool.wait();
  Error first = Error::success();
  for (auto [each, kernels] : zip_equal(pending, modelled)) {
    if (*kernels)
      addStep(plan, each, **kernels);
    else if (first)
      consumeError(kernels->takeError());
    else
      first = kernels->takeError();
  }
  return first;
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
  std::vector<PendingStep> pending;
  for (auto [index, step] : enumerate(program->steps)) {
    auto tuned = request.winners.find(index);
    if (Error error = addWithAlternative(
            pending, *program, step, request.options,
            tuned == request.winners.end() ? Winners() : tuned->second))
      return error;
  }
  if (Error error = addSteps(plan, pending, request.options))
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
