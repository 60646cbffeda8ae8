//===- RunTool.cpp - qgemm-run --------------------------------------------===//

#include "ProblemFlags.h"
#include "Report.h"

#include "qgemm/Reference/RandomOperands.h"
#include "qgemm/Runner/Assembler.h"
#include "qgemm/Runner/GpuDevice.h"
#include "qgemm/Runner/ProgramRun.h"
#include "qgemm/Runtime/Gpu.h"
#include "qgemm/Simulator/Simulator.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"

#include "llvm/Support/WithColor.h"

using namespace llvm;
using namespace qgemm;

namespace {
enum class DeviceChoice : uint8_t { Auto, Gpu, Simulator };

/// A kernel, with all that it needs but a device.
struct Step {
  std::shared_ptr<const Compilation> compilation;
  Operands operands;
  std::map<Operand, int> values;
};

class RunTool {
public:
  Error run() const;

private:
  Error checkFlags() const;
  Expected<std::unique_ptr<Device>> openChosenDevice() const;
  Error execute(Device &device, const Request &request,
                ArrayRef<Step> steps) const;

  ProblemFlags problem;
  Flag<DeviceChoice> choice{
      "device", cl::init(DeviceChoice::Auto), cl::desc("Where to run"),
      cl::values(clEnumValN(DeviceChoice::Auto, "auto",
                            "the GPU if there is one (default)"),
                 clEnumValN(DeviceChoice::Gpu, "gpu", "the first visible GPU"),
                 clEnumValN(DeviceChoice::Simulator, "sim", "the simulator"))};
  NumberFlag<uint64_t> seed{
      "seed", cl::value_desc("number"),
      cl::desc("Seeds random operands and the simulator (0)")};
  Flag<std::string> output{"output", cl::value_desc("OUT.safetensors"),
                           cl::desc("Save what the kernel wrote")};
  Flag<bool> json{"json", cl::desc("Print the report as JSON")};
};
} // namespace

Error RunTool::checkFlags() const {
  if (!output.isGiven())
    return Error::success();
  if (output == "-")
    return makeInputError("--output needs a file, since the report goes to "
                          "standard output");
  return checkOutputPath(output, problem.getInputPath());
}

Expected<std::unique_ptr<Device>> RunTool::openChosenDevice() const {
  if (choice != DeviceChoice::Simulator) {
    Expected<std::unique_ptr<Device>> gpu = openGpuDevice();
    if (gpu || choice == DeviceChoice::Gpu)
      return gpu;
    WithColor::note(errs(), "qgemm-run")
        << toString(gpu.takeError()) << "; using the simulator\n";
  }
  return createSimulator({.seed = seed, .progress = &errs()});
}

static Expected<std::vector<Step>> prepareSteps(const Request &request,
                                                uint64_t seed) {
  std::vector<Step> steps;
  for (const Program::Step &step : request.program.steps) {
    CompileOptions options = request.options;
    if (!step.problem.multiplies)
      options.schedule.clear();
    Expected<Compilation> compilation =
        Compilation::create(step.source, options);
    if (!compilation)
      return compilation.takeError();
    // By the weight, so that it is the same however the ops before are fused.
    auto weight = step.values.find(Operand::B);
    int offset =
        steps.empty() || weight == step.values.end() ? 0 : weight->second;
    Expected<Operands> operands =
        request.operands
            ? Expected<Operands>(*request.operands)
            : makeRandomOperands(step.problem, step.m.value_or(0),
                                 seed + offset, request.counts[steps.size()]);
    if (!operands)
      return operands.takeError();
    steps.push_back({std::make_shared<Compilation>(std::move(*compilation)),
                     std::move(*operands), step.values});
  }
  return steps;
}

static Error timeKernels(const ProgramRun &run, Report &report) {
  std::vector<const DeviceOperands *> steps = run.getSteps();
  if (any_of(steps, [](const DeviceOperands *step) {
        return step->getLiveRows().count() == 0;
      }))
    return Error::success();
  for (auto [step, kernel, entry] :
       zip_equal(steps, run.getKernels(), report.kernels)) {
    Expected<Stopwatch> watch = Stopwatch::create(*step);
    if (!watch)
      return watch.takeError();
    Expected<double> seconds = watch->time(*kernel, Stopwatch::thorough);
    if (!seconds)
      return seconds.takeError();
    entry.timing = {*seconds, {*step, *seconds}, watch->hasColdWeights()};
  }
  if (steps.size() == 1)
    return Error::success();
  Expected<Stopwatch> watch = Stopwatch::create(steps);
  if (!watch)
    return watch.takeError();
  return watch->time(run.getKernels(), Stopwatch::thorough)
      .moveInto(report.seconds);
}

Error RunTool::execute(Device &device, const Request &request,
                       ArrayRef<Step> steps) const {
  Report report;
  report.device = device.getName();
  std::vector<std::unique_ptr<DeviceKernel>> kernels;
  ProgramRun run(device);
  for (const auto &[compilation, operands, values] : steps) {
    if (Error error = device.load(compilation).moveInto(kernels.emplace_back()))
      return error;
    KernelReport &entry = report.kernels.emplace_back();
    entry.problem = operands.problem;
    entry.m = operands.m;
    entry.schedule = compilation->getSchedule();
    entry.slowdowns = findSlowdowns(kernels.back()->getLog());
    if (Error error = run.runStep(*kernels.back(), operands, values)
                          .moveInto(entry.check))
      return error;
    entry.live = run.getSteps().back()->getLiveRows();
  }

  if (output.isGiven())
    if (Error error = writeOutputs(
            output, run.findOutputs(request.program.results),
            request.operands ? request.operands->rowAxes : std::nullopt))
      return error;
  if (report.passed() && device.getGpu())
    if (Error error = timeKernels(run, report))
      return error;
  if (Error error =
          writeFile("-", {json ? report.formatJson() : report.formatText()}))
    return error;
  if (!report.passed())
    return makeRunFailure("{0} kernel's output is wrong",
                          steps.size() == 1 ? "the" : "a");
  return Error::success();
}

Error RunTool::run() const {
  Expected<Request> request = problem.resolve(seed);
  if (!request)
    return request.takeError();
  if (Error error = checkFlags())
    return error;
  Expected<std::vector<Step>> steps = prepareSteps(*request, seed);
  if (!steps)
    return steps.takeError();
  Expected<std::unique_ptr<Device>> device = openChosenDevice();
  if (!device)
    return device.takeError();
  return execute(**device, *request, *steps);
}

extern "C" int qgemmRunMain(int argc, char **argv) {
  removeForeignFlags();
  RunTool tool;
  return runTool(argc, argv,
                 "Compiles quantized products and quantisers, runs them, "
                 "checks them against a reference and, on a GPU, times them.\n",
                 [&] { return tool.run(); });
}
