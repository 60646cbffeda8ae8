//===- RunTool.cpp - qgemm-run --------------------------------------------===//

#include "ProblemFlags.h"
#include "Report.h"

#include "qgemm/Reference/RandomOperands.h"
#include "qgemm/Runner/Assembler.h"
#include "qgemm/Runner/CaseFile.h"
#include "qgemm/Runner/GpuDevice.h"
#include "qgemm/Runtime/Gpu.h"
#include "qgemm/Simulator/Simulator.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"

#include "llvm/Support/WithColor.h"

using namespace llvm;
using namespace qgemm;

namespace {
enum class DeviceChoice : uint8_t { Auto, Gpu, Simulator };

class RunTool {
public:
  Error run() const;

private:
  Error checkFlags() const;
  Expected<std::unique_ptr<Device>> openChosenDevice() const;
  Error execute(Device &device, std::shared_ptr<const Compilation> compilation,
                const Operands &operands) const;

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

static Expected<Report::Timing> timeKernel(DeviceKernel &kernel,
                                           const DeviceOperands &operands) {
  Expected<Stopwatch> watch = Stopwatch::create(operands);
  if (!watch)
    return watch.takeError();
  Expected<double> seconds = watch->time(kernel, Stopwatch::thorough);
  if (!seconds)
    return seconds.takeError();
  return Report::Timing{
      *seconds, {operands, *seconds}, watch->hasColdWeights()};
}

Error RunTool::execute(Device &device,
                       std::shared_ptr<const Compilation> compilation,
                       const Operands &operands) const {
  Report report;
  report.problem = operands.problem;
  report.m = operands.m;
  report.device = device.getName();
  report.schedule = compilation->getSchedule();

  auto kernel = device.load(std::move(compilation));
  if (!kernel)
    return kernel.takeError();
  report.slowdowns = findSlowdowns((*kernel)->getLog());
  Expected<DeviceOperands> placed = DeviceOperands::upload(device, operands);
  if (!placed)
    return placed.takeError();
  if (Error error = placed->run(**kernel))
    return error;
  if (Error error = placed->checkOutput(Reference::compute(operands))
                        .moveInto(report.check))
    return error;

  if (output.isGiven())
    if (Error error = writeOutput(output, placed->getOutput()))
      return error;
  if (report.check.passed() && device.getGpu() && operands.m > 0)
    if (Error error = timeKernel(**kernel, *placed).moveInto(report.timing))
      return error;
  if (Error error =
          writeFile("-", {json ? report.formatJson() : report.formatText()}))
    return error;
  if (!report.check.passed())
    return makeRunFailure("the kernel's output is wrong");
  return Error::success();
}

Error RunTool::run() const {
  Expected<Request> request = problem.resolve();
  if (!request)
    return request.takeError();
  if (Error error = checkFlags())
    return error;
  Expected<Compilation> compilation =
      Compilation::create(request->source, request->options);
  if (!compilation)
    return compilation.takeError();
  Expected<Operands> operands =
      request->operands
          ? std::move(*request->operands)
          : makeRandomOperands(request->problem, request->m, seed);
  if (!operands)
    return operands.takeError();
  Expected<std::unique_ptr<Device>> device = openChosenDevice();
  if (!device)
    return device.takeError();
  return execute(**device,
                 std::make_shared<Compilation>(std::move(*compilation)),
                 *operands);
}

extern "C" int qgemmRunMain(int argc, char **argv) {
  removeForeignFlags();
  RunTool tool;
  return runTool(argc, argv,
                 "Compiles a quantized product, runs it, checks it against a "
                 "reference and, on a GPU, times it.\n",
                 [&] { return tool.run(); });
}
