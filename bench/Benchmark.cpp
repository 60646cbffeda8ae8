//===- Benchmark.cpp - The two ways to time a list of trials --------------===//

#include "Benchmark.h"

#include "Csv.h"
#include "Cublas.h"
#include "KernelQueue.h"
#include "Workload.h"

#include "qgemm/Formats/Schemes.h"
#include "qgemm/Runner/Assembler.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Target/Compiler.h"

#include "llvm/Support/WithColor.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

namespace {
struct TrialResult {
  Measurement measurement;
  std::string slowdowns;
};
} // namespace

/// Allows the card ample time for the trial, so that a hang is noticed soon.
static void setPatience(Gpu &gpu, const Shape &shape) {
  constexpr double slowestMultiplyAdds = 1e12;
  double seconds = static_cast<double>(shape.m * shape.n) *
                   static_cast<double>(shape.k) / slowestMultiplyAdds;
  gpu.setPatience(std::chrono::seconds(3 + static_cast<int64_t>(seconds)));
}

static Expected<TrialResult> runTrial(const KernelQueue::Entry &entry,
                                      const Shape &shape, Workload &workload,
                                      Gpu &gpu) {
  if (!entry.image)
    return makeInputError("{0}", StringRef(entry.failure).rtrim());
  Expected<std::unique_ptr<DeviceKernel>> kernel = entry.image->load(gpu);
  if (!kernel)
    return kernel.takeError();
  setPatience(gpu, shape);
  if (Error error = workload.prepare(entry.image->info.problem, shape.m))
    return error;
  Expected<Measurement> measurement = workload.measure(**kernel);
  if (!measurement)
    return measurement.takeError();
  return TrialResult{*measurement, findSlowdowns((*kernel)->getLog())};
}

static Expected<Measurement> runCublas(const Cublas &cublas, const Shape &shape,
                                       Workload &workload) {
  if (Error error =
          workload.prepare(Cublas::getProblem(shape.n, shape.k), shape.m))
    return error;
  Expected<Measurement> measurement =
      workload.measure(*cublas.getKernel(shape.n, shape.k));
  if (!measurement)
    return makeRunFailure("cuBLAS: {0}", toString(measurement.takeError()));
  return measurement;
}

static std::string describe(const Shape &shape) {
  return formatv("M = {0}, N = {1}, K = {2}: ", shape.m, shape.n, shape.k);
}

Expected<std::string> bench::timeSuite(const Scheme &scheme,
                                       ArrayRef<Trial> trials) {
  KernelQueue kernels(scheme, trials);
  Expected<std::unique_ptr<Device>> device = openGpuDevice();
  if (!device)
    return device.takeError();
  Gpu &gpu = *(*device)->getGpu();
  Expected<Cublas> cublas = Cublas::open(**device);
  if (!cublas)
    return cublas.takeError();
  kernels.waitForAll();

  Workload ours(**device, Workload::thorough);
  Workload theirs(**device, Workload::trusting);
  auto timeTrial = [&](size_t index) -> Expected<std::string> {
    const Shape &shape = trials[index].shape;
    Expected<TrialResult> result =
        runTrial(kernels.get(index), shape, ours, gpu);
    if (!result)
      return result.takeError();
    if (!result->slowdowns.empty())
      WithColor::warning() << describe(shape) << result->slowdowns << '\n';
    Expected<Measurement> yardstick = runCublas(*cublas, shape, theirs);
    if (!yardstick)
      return yardstick.takeError();
    return formatv("{0},qgemm,{1},{2},{3},{4},1,{5:F2},{6:F2},{7:e3}\n",
                   scheme.name, QGEMM_VERSION, shape.m, shape.n, shape.k,
                   result->measurement.microseconds, yardstick->microseconds,
                   result->measurement.error);
  };

  std::string table =
      "scheme,peer,version,m,n,k,groups,us,cublas_bf16_us,rel_err\n";
  if (Error error = writeFile("-", {table}))
    return error;
  size_t timed = 0;
  for (size_t index = 0; index < trials.size() && !gpu.isLost(); ++index) {
    Expected<std::string> line = timeTrial(index);
    if (!line) {
      WithColor::error() << describe(trials[index].shape)
                         << toString(line.takeError()) << '\n';
      continue;
    }
    if (Error error = writeFile("-", {*line}))
      return error;
    table += *line;
    ++timed;
  }
  if (timed < trials.size())
    return makeRunFailure("only {0} of {1} shapes were timed", timed,
                          trials.size());
  return table;
}

Expected<std::vector<Trial>>
bench::expandTrials(const Scheme &scheme, ArrayRef<Trial> trials, size_t top) {
  std::vector<Trial> expanded;
  for (const Trial &trial : trials) {
    if (!trial.schedule.empty()) {
      expanded.push_back(trial);
      continue;
    }
    CompileOptions options;
    options.expectedM = trial.shape.m;
    Expected<std::vector<std::string>> ranking =
        rankSchedules(getTimedProblem(scheme, trial.shape), options);
    if (!ranking)
      return ranking.takeError();
    for (auto [rank, schedule] : enumerate(ArrayRef(*ranking).take_front(top)))
      expanded.push_back({trial.shape, schedule, static_cast<int>(rank + 1)});
  }
  return expanded;
}

/// The last three fields of a sweep's line.
static std::string formatResult(Expected<TrialResult> result) {
  if (!result)
    return ",," + toCsvField(toString(result.takeError()));
  return formatv("{0:F2},{1:e3},{2}", result->measurement.microseconds,
                 result->measurement.error, toCsvField(result->slowdowns));
}

Expected<SweepOutcome> bench::sweep(const Scheme &scheme,
                                    ArrayRef<Trial> trials) {
  // The card idles while its outputs are checked, so compiling gives way.
  KernelQueue kernels(scheme, trials, ThreadPriority::Background);
  Expected<std::unique_ptr<Device>> device = openGpuDevice();
  if (!device)
    return device.takeError();
  Gpu &gpu = *(*device)->getGpu();
  Workload workload(**device, Workload::quick);

  SweepOutcome outcome;
  for (; outcome.finished < trials.size() && !gpu.isLost();
       ++outcome.finished) {
    const Trial &trial = trials[outcome.finished];
    const KernelQueue::Entry &entry = kernels.get(outcome.finished);
    Expected<TrialResult> result = runTrial(entry, trial.shape, workload, gpu);
    outcome.failures += result.errorIsA<RunFailure>();
    std::string line =
        formatv("{0},{1},{2},{3},{4},{5}\n", trial.shape.m, trial.shape.n,
                trial.shape.k, trial.rank ? std::to_string(*trial.rank) : "",
                toCsvField(entry.schedule), formatResult(std::move(result)));
    if (Error error = writeFile("-", {line}))
      return error;
  }
  return outcome;
}
