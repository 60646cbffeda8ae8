//===- Sweep.cpp - Comparing schedules ------------------------------------===//

#include "Sweep.h"

#include "Csv.h"
#include "VariedSample.h"
#include "qgemm/Harness/GpuDevice.h"

#include "qgemm/Compiler/Assembler.h"
#include "qgemm/Harness/Workload.h"
#include "qgemm/Runtime/Gpu.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

namespace {
struct TrialResult {
  Measurement measurement;
  std::string slowdowns;
};
} // namespace

static Expected<TrialResult> runTrial(const KernelQueue::Entry &entry,
                                      const Trial &trial, Workload &workload,
                                      Gpu &gpu) {
  Expected<std::unique_ptr<DeviceKernel>> kernel = loadKernel(gpu, entry);
  if (!kernel)
    return kernel.takeError();
  if (Error error = workload.prepare(trial.getProblem(), trial.countRows(),
                                     trial.getCounts()))
    return error;
  Expected<Measurement> measurement = workload.measure(**kernel);
  if (!measurement)
    return measurement.takeError();
  return TrialResult{*measurement, findSlowdowns((*kernel)->getLog())};
}

static Expected<std::vector<RankedSchedule>> takeBest(const Trial &trial,
                                                      size_t top) {
  Expected<std::vector<std::string>> ranking =
      rankSchedules(trial.getProblem(), trial.getOptions());
  if (!ranking)
    return ranking.takeError();
  std::vector<RankedSchedule> best;
  for (auto [index, schedule] : enumerate(ArrayRef(*ranking).take_front(top)))
    best.push_back({static_cast<int>(index + 1), schedule});
  return best;
}

Expected<std::vector<Trial>> bench::expandTrials(ArrayRef<Trial> trials,
                                                 size_t top,
                                                 std::optional<uint64_t> seed) {
  std::vector<Trial> expanded;
  for (const Trial &trial : trials) {
    if (!trial.schedule.empty() || !trial.subject.scheme->hasGemm()) {
      expanded.push_back(trial);
      continue;
    }
    Expected<std::vector<RankedSchedule>> chosen =
        seed ? sampleSchedules(trial.getProblem(), trial.getOptions(), top,
                               *seed)
             : takeBest(trial, top);
    if (!chosen)
      return chosen.takeError();
    for (const auto &[rank, schedule] : *chosen) {
      expanded.push_back(trial);
      expanded.back().schedule = schedule;
      expanded.back().rank = rank;
    }
  }
  return expanded;
}

/// The time, the error and the note.
static std::string formatResult(Expected<TrialResult> result) {
  if (!result)
    return ",," + toCsvField(toString(result.takeError()));
  return formatv("{0:F2},{1:e3},{2}", result->measurement.microseconds,
                 result->measurement.error, toCsvField(result->slowdowns));
}

/// For each trial, the index of its kernel in `jobs`. One serves every M.
static std::vector<size_t> shareKernels(ArrayRef<Trial> trials,
                                        std::vector<KernelQueue::Job> &jobs) {
  std::map<std::tuple<std::string, std::string, int64_t>, size_t> known;
  std::vector<size_t> indices;
  for (auto [trial, job] : zip_equal(trials, getJobs(trials))) {
    // A partial schedule is completed for its M.
    int64_t m = trial.rank ? 0 : job.options.expectedM;
    auto [place, isNew] =
        known.try_emplace({job.source.text, trial.schedule, m}, jobs.size());
    if (isNew)
      jobs.push_back(job);
    indices.push_back(place->second);
  }
  return indices;
}

static Error printLine(const Trial &trial, StringRef schedule,
                       StringRef result) {
  std::optional<GpuModel> card = trial.target.card;
  std::string line = formatv(
      "{0},{1},{2},{3},{4},{5},{6},{7},{8},{9}\n", trial.subject.getName(),
      trial.shape.m, trial.shape.n, trial.shape.k, trial.shape.experts,
      trial.rank ? std::to_string(*trial.rank) : "", toCsvField(schedule),
      result, trial.target.arch,
      card ? formatv("{0},{1}", card->capability, card->multiprocessors).str()
           : ",");
  return writeFile("-", {line});
}

Error bench::listTrials(ArrayRef<Trial> trials) {
  for (const Trial &trial : trials)
    if (Error error = printLine(trial, trial.schedule, ",,"))
      return error;
  return Error::success();
}

Expected<SweepOutcome> bench::sweep(ArrayRef<Trial> trials) {
  std::vector<KernelQueue::Job> jobs;
  std::vector<size_t> indices = shareKernels(trials, jobs);
  // The card idles while its outputs are checked, so compiling gives way.
  KernelQueue kernels(jobs, ThreadPriority::Background);
  Expected<std::unique_ptr<Device>> device = openGpuDevice();
  if (!device)
    return device.takeError();
  Gpu &gpu = *(*device)->getGpu();
  Workload workload(**device, Workload::quick);

  SweepOutcome outcome;
  for (; outcome.finished < trials.size() && !gpu.isLost();
       ++outcome.finished) {
    const Trial &trial = trials[outcome.finished];
    const KernelQueue::Entry &entry = kernels.get(indices[outcome.finished]);
    Expected<TrialResult> result = runTrial(entry, trial, workload, gpu);
    outcome.failures += result.errorIsA<RunFailure>();
    if (Error error =
            printLine(trial, entry.schedule, formatResult(std::move(result))))
      return error;
  }
  return outcome;
}
