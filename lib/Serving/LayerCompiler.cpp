//===- LayerCompiler.cpp - From a problem to all of its kernels -----------===//

#include "qgemm/Serving/LayerCompiler.h"

#include "qgemm/Layout/NamedLayouts.h"
#include "qgemm/Runner/KernelQueue.h"
#include "qgemm/Runtime/Architecture.h"
#include "qgemm/Support/Error.h"

#include <set>

using namespace llvm;
using namespace qgemm;

Expected<Problem> qgemm::normalize(const Problem &problem) {
  Expected<Source> source = writeSource(problem);
  if (!source)
    return source.takeError();
  Expected<SourceSummary> summary = summarize(*source);
  if (!summary)
    return summary.takeError();
  return summary->problem;
}

Error qgemm::checkSupported(const Problem &problem, StringRef arch) {
  Expected<Source> source = writeSource(problem);
  if (!source)
    return source.takeError();
  Error error =
      Compilation::create(*source, {.arch = arch.str(), .schedule = {}})
          .takeError();
  if (!error)
    return error;
  // The user never saw the source that a diagnostic points into.
  std::string text = toString(std::move(error));
  StringRef reason = StringRef(text).split("error: ").second.split('\n').first;
  Result<const Architecture *> target = findArchitecture(arch);
  bool lacksFp8 = problem.multiplies && isFp8(problem.a.codes) &&
                  !target.failed() && !(*target)->hasFp8;
  return makeInputError(
      "{0}{1}", reason.empty() ? text : reason,
      lacksFp8 ? ". Load a checkpoint's layer with the option weight-only"
               : "");
}

Expected<LayerPlan> qgemm::planLayer(const LayerRequest &request) {
  if (!request.problem.multiplies) {
    if (!request.options.schedule.empty())
      return makeInputError("only a product has a schedule");
    if (Error error = checkSupported(request.problem, request.options.arch))
      return error;
  }
  std::set<StringRef> kept;
  for (StringRef schedule : make_second_range(request.winners))
    if (kept.size() < maxLayerWinners)
      kept.insert(schedule);
  Expected<LayerPlan> modelled = planLayer(request.problem, request.options,
                                           maxLayerKernels - kept.size());
  if (!modelled)
    return modelled;

  // By the most rows that it takes.
  std::map<int64_t, std::string> choices;
  for (auto [rows, index] : modelled->ranges)
    choices[rows] = modelled->schedules[index];
  for (const auto &[m, schedule] : request.winners) {
    if (!kept.contains(schedule))
      continue;
    if (m > 1)
      choices.try_emplace(m - 1, modelled->getSchedule(m - 1));
    choices[m] = schedule;
  }
  LayerPlan plan;
  for (const auto &[rows, schedule] : choices) {
    size_t index = find(plan.schedules, schedule) - plan.schedules.begin();
    if (index == plan.schedules.size())
      plan.schedules.push_back(schedule);
    plan.ranges.emplace_back(rows, index);
  }
  for (const std::string &spare : modelled->schedules)
    if (!is_contained(plan.schedules, spare))
      plan.schedules.push_back(spare);
  return plan;
}

Expected<LayerImage> qgemm::compileLayer(const LayerRequest &request) {
  Expected<Problem> problem = normalize(request.problem);
  if (!problem)
    return problem.takeError();
  Expected<LayerPlan> plan = planLayer(request);
  if (!plan)
    return plan.takeError();

  std::vector<KernelQueue::Job> jobs;
  for (const std::string &schedule : plan->schedules) {
    jobs.push_back({*problem, request.options});
    jobs.back().options.schedule = schedule;
  }
  KernelQueue queue(jobs, ThreadPriority::Default, hardware_concurrency());
  LayerImage image{request.options.arch,
                   *problem,
                   std::string(getPackedLayout(*problem)),
                   {},
                   plan->ranges};
  for (size_t index = 0; index < jobs.size(); ++index) {
    const KernelQueue::Entry &entry = queue.get(index);
    if (!entry.image)
      return makeRunFailure("{0}", entry.failure);
    image.kernels.push_back(static_cast<const KernelImage &>(*entry.image));
  }
  return image;
}
