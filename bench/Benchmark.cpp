//===- Benchmark.cpp - The two ways to time a list of trials --------------===//

#include "Benchmark.h"

#include "Csv.h"
#include "Cublas.h"
#include "CublasLt.h"
#include "Speedups.h"

#include "qgemm/Runner/Assembler.h"
#include "qgemm/Runner/Workload.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Target/Compiler.h"

#include "llvm/Support/WithColor.h"

#include <map>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

namespace {
struct TrialResult {
  Measurement measurement;
  std::string slowdowns;
};

/// Times cuBLASLt on the trials that it can compute.
class Fp8Peers {
public:
  Fp8Peers(Device &device, CublasLt library)
      : library(std::move(library)),
        perTensorWorkload(device, Workload::trusting) {}

  /// Lines of CSV for the forms that take `trial`, whose operands are in
  /// `workload`. A form that fails is reported, and left out.
  std::string time(const Trial &trial, Workload &workload, double ourTime,
                   double yardstick);
  const Speedups &getSpeedups() const { return speedups; }

private:
  Expected<Measurement> measure(Workload &workload, const Problem &problem,
                                int64_t m) const;

  CublasLt library;
  Workload perTensorWorkload;
  Speedups speedups;
};
} // namespace

static Expected<TrialResult> runTrial(const KernelQueue::Entry &entry,
                                      const Trial &trial, Workload &workload,
                                      Gpu &gpu) {
  Expected<std::unique_ptr<DeviceKernel>> kernel = entry.load(gpu);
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

static Expected<Measurement> runCublas(const Cublas &cublas, const Trial &trial,
                                       Workload &workload) {
  Problem problem = Cublas::getProblem(trial.getProblem());
  if (Error error = workload.prepare(problem, trial.shape.m, trial.getCounts()))
    return error;
  Expected<Measurement> measurement =
      workload.measure(*cublas.getKernel(problem));
  if (!measurement)
    return makeRunFailure("cuBLAS: {0}", toString(measurement.takeError()));
  return measurement;
}

static std::string describe(const Trial &trial) {
  return formatv("{0}, M = {1}, N = {2}, K = {3}{4}: ", trial.subject.getName(),
                 trial.shape.m, trial.shape.n, trial.shape.k,
                 trial.shape.experts > 1
                     ? formatv(", E = {0}", trial.shape.experts).str()
                     : "");
}

static std::string formatLine(const Trial &trial, StringRef peer,
                              StringRef version, Measurement measurement,
                              std::optional<double> yardstick) {
  return formatv(
      "{0},{1},{2},{3},{4},{5},{6},{7:F2},{8},{9:e3}\n",
      trial.subject.getName(), peer, version, trial.shape.m, trial.shape.n,
      trial.shape.k, trial.shape.experts, measurement.microseconds,
      yardstick ? formatv("{0:F2}", *yardstick).str() : "", measurement.error);
}

Expected<Measurement>
Fp8Peers::measure(Workload &workload, const Problem &problem, int64_t m) const {
  if (Error error = workload.prepare(problem, m))
    return error;
  Expected<std::unique_ptr<DeviceKernel>> kernel =
      library.getKernel(workload.getOperands());
  if (!kernel)
    return kernel.takeError();
  return workload.measure(**kernel);
}

std::string Fp8Peers::time(const Trial &trial, Workload &workload,
                           double ourTime, double yardstick) {
  std::string lines;
  auto record = [&](StringRef peer, Expected<Measurement> measurement) {
    if (!measurement) {
      WithColor::warning() << describe(trial) << peer << " is left out: "
                           << toString(measurement.takeError()) << '\n';
      return;
    }
    lines +=
        formatLine(trial, peer, library.getVersion(), *measurement, yardstick);
    speedups.add(peer, trial.shape.m, measurement->microseconds / ourTime);
  };
  Problem problem = trial.getProblem();
  record("cublaslt-per-row", measure(workload, problem, trial.shape.m));
  problem.a.scale->blocking = problem.b.scale->blocking = perTensor;
  record("cublaslt-per-tensor",
         measure(perTensorWorkload, problem, trial.shape.m));
  return lines;
}

static bool hasFp8Peers(const Trial &trial) {
  return trial.subject == Subject{trial.subject.scheme} &&
         CublasLt::computes(trial.getProblem());
}

Expected<std::string> bench::timeSuite(ArrayRef<Trial> trials) {
  KernelQueue kernels(getJobs(trials));
  Expected<std::unique_ptr<Device>> device = openGpuDevice();
  if (!device)
    return device.takeError();
  Gpu &gpu = *(*device)->getGpu();
  Expected<Cublas> cublas = Cublas::open(**device);
  if (!cublas)
    return cublas.takeError();
  std::optional<Fp8Peers> peers;
  if (any_of(trials, hasFp8Peers)) {
    Expected<CublasLt> library = CublasLt::open(**device);
    if (!library)
      return library.takeError();
    peers.emplace(**device, std::move(*library));
  }
  kernels.waitForAll();

  Workload ours(**device, Workload::thorough);
  Workload theirs(**device, Workload::trusting);
  // Schemes that share a shape and a direction share a time in cuBLAS.
  std::map<std::pair<Shape, bool>, double> yardsticks;
  auto timeTrial = [&](size_t index) -> Expected<std::string> {
    const Trial &trial = trials[index];
    const Shape &shape = trial.shape;
    Expected<TrialResult> result =
        runTrial(kernels.get(index), trial, ours, gpu);
    if (!result)
      return result.takeError();
    if (!result->slowdowns.empty())
      WithColor::warning() << describe(trial) << result->slowdowns << '\n';
    if (!trial.subject.scheme->multiplies())
      return formatLine(trial, "qgemm", QGEMM_VERSION, result->measurement,
                        std::nullopt);
    std::pair key(shape, trial.subject.transposed);
    if (!yardsticks.contains(key)) {
      Expected<Measurement> yardstick = runCublas(*cublas, trial, theirs);
      if (!yardstick)
        return yardstick.takeError();
      yardsticks[key] = yardstick->microseconds;
    }
    std::string lines = formatLine(trial, "qgemm", QGEMM_VERSION,
                                   result->measurement, yardsticks[key]);
    if (hasFp8Peers(trial))
      lines += peers->time(trial, ours, result->measurement.microseconds,
                           yardsticks[key]);
    return lines;
  };

  Table table;
  if (Error error = table.add(
          "scheme,peer,version,m,n,k,groups,us,cublas_bf16_us,rel_err\n"))
    return error;
  for (size_t index = 0; index < trials.size() && !gpu.isLost(); ++index)
    if (Error error = table.add(timeTrial(index), describe(trials[index])))
      return error;
  if (peers)
    errs() << peers->getSpeedups().summarize();
  if (gpu.isLost())
    return makeRunFailure(
        "a kernel faulted or hung, so the rest were not timed");
  return table.finish();
}

Expected<std::vector<Trial>> bench::expandTrials(ArrayRef<Trial> trials,
                                                 size_t top) {
  std::vector<Trial> expanded;
  for (const Trial &trial : trials) {
    if (!trial.schedule.empty() || !trial.subject.scheme->multiplies()) {
      expanded.push_back(trial);
      continue;
    }
    Expected<std::vector<std::string>> ranking =
        rankSchedules(trial.getProblem(), trial.getOptions());
    if (!ranking)
      return ranking.takeError();
    for (auto [rank, schedule] : enumerate(ArrayRef(*ranking).take_front(top)))
      expanded.push_back(
          {trial.subject, trial.shape, schedule, static_cast<int>(rank + 1)});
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

Expected<SweepOutcome> bench::sweep(ArrayRef<Trial> trials) {
  // The card idles while its outputs are checked, so compiling gives way.
  KernelQueue kernels(getJobs(trials), ThreadPriority::Background);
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
    Expected<TrialResult> result = runTrial(entry, trial, workload, gpu);
    outcome.failures += result.errorIsA<RunFailure>();
    std::string line = formatv(
        "{0},{1},{2},{3},{4},{5},{6},{7}\n", trial.subject.getName(),
        trial.shape.m, trial.shape.n, trial.shape.k, trial.shape.experts,
        trial.rank ? std::to_string(*trial.rank) : "",
        toCsvField(entry.schedule), formatResult(std::move(result)));
    if (Error error = writeFile("-", {line}))
      return error;
  }
  return outcome;
}
