//===- RunTool.cpp - qgemm-run --------------------------------------------===//

#include "FlagRules.h"
#include "Report.h"
#include "TuningRun.h"

#include "qgemm/CaseFiles/LayerOperands.h"
#include "qgemm/Compiler/Assembler.h"
#include "qgemm/Harness/GpuDevice.h"
#include "qgemm/Harness/ProgramRun.h"
#include "qgemm/Reference/RandomOperands.h"
#include "qgemm/Runtime/Gpu.h"
#include "qgemm/Simulator/Simulator.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"

#include "llvm/Support/WithColor.h"

using namespace llvm;
using namespace qgemm;

namespace {
enum class DeviceChoice : uint8_t { Auto, Gpu, Simulator };

using Compilations = std::vector<std::shared_ptr<const Compilation>>;

/// A request, with all that each of its steps needs but a device.
struct Job {
  Request request;
  Compilations compilations;
  std::vector<Operands> operands;
};

class RunTool {
public:
  Error run() const;

private:
  Error checkFlags() const;
  Expected<std::unique_ptr<Device>> openChosenDevice() const;
  Expected<Report> execute(Device &device, const Job &job) const;
  /// Fails, after printing it, if the report is of a wrong kernel.
  Error print(const Report &report) const;
  Error runAsGiven(Job &job) const;
  Error tuneAndRun(Job &job) const;
  Error list() const;

  ProblemFlags problem;
  TuningFlags tuning;
  Flag<bool> tune{"tune", cl::desc("Time many schedules, and keep the fastest "
                                   "in the tuning file (qgemm-tuning.json)")};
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
  if (tune && choice == DeviceChoice::Simulator)
    return makeInputError(
        "--tune needs a GPU, since the simulator keeps no time");
  if (!output.isGiven())
    return Error::success();
  if (output == "-")
    return makeInputError("--output needs a file, since the report goes to "
                          "standard output");
  if (tune && tuning.getPath() == output)
    return makeInputError("--output and the tuning file are both '{0}'",
                          output.getValue());
  if (Error error = checkOutputPath(output, tune ? tuning.getPath()
                                                 : tuning.getInputPath()))
    return error;
  return problem.checkOutput(output);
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

static Expected<Compilations> compileSteps(const Request &request) {
  Compilations compilations;
  for (const Program::Step &step : request.program.steps) {
    CompileOptions options = request.options;
    if (!step.getGemm())
      options.schedule.clear();
    Expected<Compilation> compilation = Compilation::create(step, options);
    if (!compilation)
      return compilation.takeError();
    compilations.push_back(
        std::make_shared<Compilation>(std::move(*compilation)));
  }
  return compilations;
}

static Expected<std::vector<Operands>> makeOperands(const Request &request,
                                                    uint64_t seed) {
  if (request.operands)
    return std::vector<Operands>{*request.operands};
  if (request.stored)
    return makeLayerOperands(request.stored->layer, request.program,
                             request.program.steps.back().m.value_or(0),
                             request.stored->input, seed,
                             request.counts.back());
  std::vector<Operands> operands;
  for (auto [index, step] : enumerate(request.program.steps)) {
    // By the weight, so that it is the same however the ops before are fused.
    auto weight = step.bindings.find(Operand::B);
    int offset = weight == step.bindings.end() ? 0 : getIndex(weight->second);
    if (Error error = makeRandomOperands(step, step.m.value_or(0),
                                         seed + offset, request.counts[index])
                          .moveInto(operands.emplace_back()))
      return error;
    for (auto [own, outer] : step.bindings)
      if (getRole(outer) == Operand::In)
        redrawInput(operands.back(), own, outer, seed);
  }
  return operands;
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

Expected<Report> RunTool::execute(Device &device, const Job &job) const {
  const Request &request = job.request;
  Report report;
  report.device = device.getName();
  if (request.stored) {
    report.layer = request.stored->description;
    report.note = request.stored->layer.note;
  }
  std::vector<std::unique_ptr<DeviceKernel>> kernels;
  ProgramRun run(device);
  for (auto [step, compilation, operands] :
       zip_equal(request.program.steps, job.compilations, job.operands)) {
    if (Error error = device.load(compilation).moveInto(kernels.emplace_back()))
      return error;
    KernelReport &entry = report.kernels.emplace_back();
    entry.summary = step;
    entry.m = operands.m;
    entry.schedule = compilation->getSchedule();
    entry.slowdowns = findSlowdowns(kernels.back()->getLog());
    if (Error error = run.runStep(*kernels.back(), operands, step.bindings)
                          .moveInto(entry.check))
      return error;
    entry.live = run.getSteps().back()->getLiveRows();
  }

  if (output.isGiven())
    if (Error error = writeOutputs(
            output, run.findOutputs(request.program.operands),
            request.operands ? request.operands->rowAxes : std::nullopt))
      return error;
  if (report.passed() && device.getGpu())
    if (Error error = timeKernels(run, report))
      return error;
  return report;
}

Error RunTool::print(const Report &report) const {
  if (Error error =
          writeFile("-", {json ? report.formatJson() : report.formatText()}))
    return error;
  if (!report.passed())
    return makeRunFailure("{0} kernel's output is wrong",
                          report.kernels.size() == 1 ? "the" : "a");
  return Error::success();
}

Error RunTool::runAsGiven(Job &job) const {
  Expected<std::unique_ptr<Device>> device = openChosenDevice();
  if (!device)
    return device.takeError();
  Expected<std::vector<size_t>> tuned =
      tuning.apply(job.request, getCard(**device));
  if (!tuned)
    return tuned.takeError();
  if (!tuned->empty())
    if (Error error = compileSteps(job.request).moveInto(job.compilations))
      return error;
  Expected<Report> report = execute(**device, job);
  if (!report)
    return report.takeError();
  for (size_t step : *tuned)
    report->kernels[step].tuningFile = tuning.getPath();
  return print(*report);
}

Error RunTool::tuneAndRun(Job &job) const {
  Expected<TuningRun> tuner =
      TuningRun::create(job.request, job.operands, tuning.getPath());
  if (!tuner)
    return tuner.takeError();
  Expected<std::unique_ptr<Device>> device = openGpuDevice();
  if (!device)
    return makeRunFailure("--tune needs a GPU to time on; {0}",
                          toString(device.takeError()));
  if (Error error = tuner->tune(**device, job.operands, job.request))
    return error;
  if (Error error = compileSteps(job.request).moveInto(job.compilations))
    return error;
  Expected<Report> report = execute(**device, job);
  if (!report)
    return report.takeError();
  if (report->passed())
    if (Error error = tuner->keep())
      return error;
  for (auto [step, kernel] : enumerate(report->kernels)) {
    kernel.tuning = tuner->getResult(step);
    if (kernel.tuning && report->passed())
      kernel.tuningFile = tuning.getPath();
  }
  Error printed = print(*report);
  return joinErrors(std::move(printed), tuner->checkCandidates());
}

Error RunTool::list() const {
  if (const cl::Option *flag = findGiven({&output, &tune}))
    return makeInputError("{0} needs --layer", spell(*flag));
  if (!tuning.getInputPath().empty())
    return makeInputError("--tuning-file needs --layer");
  Expected<std::vector<ListedLayer>> layers = problem.listLayers();
  return layers ? printListing(*layers, json) : layers.takeError();
}

Error RunTool::run() const {
  if (problem.namesWholeCheckpoint())
    return list();
  Job job;
  if (Error error =
          problem
              .resolve(seed, /*runsHere=*/true,
                       /*keepsFused=*/tune || !tuning.getInputPath().empty())
              .moveInto(job.request))
    return error;
  if (Error error = checkFlags())
    return error;
  // Before the card is opened, so that bad input is refused at once.
  if (Error error = compileSteps(job.request).moveInto(job.compilations))
    return error;
  if (Error error = makeOperands(job.request, seed).moveInto(job.operands))
    return error;
  return tune ? tuneAndRun(job) : runAsGiven(job);
}

extern "C" int qgemmRunMain(int argc, char **argv) {
  removeForeignFlags();
  RunTool tool;
  return runTool(argc, argv,
                 "Compiles quantized GEMMs and quantisers, runs them, "
                 "checks them against a reference and, on a GPU, times them.\n",
                 [&] { return tool.run(); });
}
