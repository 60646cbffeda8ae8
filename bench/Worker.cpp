//===- Worker.cpp - The C++ half of qgemm-suite ---------------------------===//

#include "Worker.h"

#include "Cublas.h"
#include "LayerKernels.h"
#include "OperandFiles.h"
#include "Sequence.h"
#include "qgemm/Harness/GpuDevice.h"

#include "qgemm/Compiler/Assembler.h"
#include "qgemm/Harness/Workload.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"

#include "llvm/Support/xxhash.h"

#include <dlfcn.h>
#include <iostream>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

static constexpr StringLiteral yardstickPeer = "cublas-bf16";
static constexpr StringLiteral ourPeer = "qgemm";
static constexpr StringLiteral orderedPeer = "qgemm-no-pdl";
static constexpr StringLiteral invariantPeer = "qgemm-invariant";
static constexpr StringLiteral unfusedPeer = "qgemm-unfused";

namespace {
class Worker {
public:
  Expected<json::Object> answer(const json::Object &request);
  bool isLost() const { return device && device->getGpu()->isLost(); }

private:
  Expected<json::Object> open();
  Expected<json::Object> compile(const json::Object &request);
  Expected<json::Object> time(const Trial &trial, StringRef peer);
  Expected<json::Object> timeYardstick(const Trial &trial);
  Expected<json::Object> timeUnfused(const Trial &trial);
  Expected<json::Object> save(const Trial &trial, const json::Object &request);
  Error prepare(const Trial &trial);

  LayerKernels kernels;
  std::unique_ptr<Device> device;
  std::optional<Cublas> cublas;
  std::optional<Workload> ours;
  std::optional<Workload> theirs;
  /// Schemes that share a shape and a direction share a time in cuBLAS.
  std::map<std::pair<Shape, bool>, Measurement> yardsticks;
};
} // namespace

static StringRef getText(const json::Object &request, StringRef key) {
  return request.getString(key).value_or("");
}

/// That of a peer such as "qgemm-sm_80"; empty for any other.
static StringRef getArch(StringRef peer) {
  return peer.consume_front("qgemm-") && !findArchitecture(peer).failed() ? peer
                                                                          : "";
}

static Expected<Trial> readTrial(const json::Object &request) {
  Expected<Trial> trial = Trial::read(request);
  if (!trial)
    return trial;
  trial->target = aimAtCard(getArch(getText(request, "peer")));
  if (Error error = trial->check())
    return error;
  return trial;
}

static Expected<json::Object> listShapes(StringRef scheme) {
  Expected<Subject> subject = Subject::parse(scheme);
  if (!subject)
    return subject.takeError();
  json::Array shapes;
  for (const Trial &trial : getStandardSuite(*subject))
    shapes.push_back(json::Array{trial.shape.m, trial.shape.n, trial.shape.k,
                                 trial.shape.experts});
  return json::Object{{"shapes", std::move(shapes)}};
}

/// The release, and a digest of the library: any change to the compiler is
/// another version.
static Expected<std::string> getVersion() {
  Dl_info library{};
  if (dladdr(ourPeer.data(), &library) == 0)
    return makeRunFailure("cannot find qgemm's own library");
  Expected<std::unique_ptr<MemoryBuffer>> file = readFile(library.dli_fname);
  if (!file)
    return file.takeError();
  return formatv("{0}+{1:x-8}", QGEMM_VERSION,
                 static_cast<uint32_t>(xxh3_64bits((*file)->getBuffer())))
      .str();
}

Expected<json::Object> Worker::open() {
  if (device)
    return makeInputError("the card is open already");
  if (Error error = openGpuDevice().moveInto(device))
    return error;
  ours.emplace(*device, Workload::thorough);
  theirs.emplace(*device, Workload::trusting);
  Expected<std::string> version = getVersion();
  if (!version)
    return version.takeError();
  json::Object answer{{"card", device->getGpu()->getProperties().name},
                      {"version", *version}};
  if (Error error = Cublas::open(*device).moveInto(cublas))
    answer["no_cublas"] = toString(std::move(error));
  else
    answer["cublas"] = cublas->getVersion();
  return answer;
}

/// A gate and a quantiser, as two trials.
static Expected<std::array<Trial, 2>> unfuse(const Trial &trial) {
  if (trial.subject.getName() != "silu-mul-nvfp4")
    return makeInputError("only silu-mul-nvfp4 has an unfused form");
  std::array halves{trial, trial};
  halves[0].subject.scheme = findScheme("silu-mul");
  halves[1].subject.scheme = findScheme("quant-nvfp4");
  halves[1].shape.k = trial.shape.n;
  return halves;
}

Expected<json::Object> Worker::compile(const json::Object &request) {
  const json::Array *trials = request.getArray("trials");
  if (!trials)
    return makeInputError("'trials' is not a list");
  std::vector<LayerKernels::Use> uses;
  for (const json::Value &each : *trials) {
    const json::Object *fields = each.getAsObject();
    if (!fields)
      return makeInputError("a trial is not an object");
    Expected<Trial> trial = readTrial(*fields);
    if (!trial)
      return trial.takeError();
    StringRef peer = getText(*fields, "peer");
    uses.push_back({*trial, peer == invariantPeer});
    if (peer != unfusedPeer)
      continue;
    Expected<std::array<Trial, 2>> halves = unfuse(*trial);
    if (!halves)
      return halves.takeError();
    for (const Trial &half : *halves)
      uses.push_back({half});
  }
  kernels.compile(uses);
  return json::Object();
}

Error Worker::prepare(const Trial &trial) {
  if (Error error = ours->prepare(trial.getProblem(), trial.countRows(),
                                  trial.getCounts()))
    return error;
  // Global scales are 1 in SGLang's benchmark.
  Operands operands = ours->getHostOperands();
  if (!is_contained(operands.signature.getOperands(), Operand::GivenScale) ||
      operands[Operand::GivenScale].get(0, 0) == 1)
    return Error::success();
  operands[Operand::GivenScale].fill(1);
  return ours->prepare(std::move(operands));
}

static json::Object report(const Stopwatch::Spread &seconds, double error,
                           std::string note = {}) {
  return json::Object{{"us", 1e6 * seconds.median},
                      {"us_p20", 1e6 * seconds.p20},
                      {"us_p80", 1e6 * seconds.p80},
                      {"rel_err", error},
                      {"note", std::move(note)}};
}

Expected<json::Object> Worker::timeYardstick(const Trial &trial) {
  if (!cublas || !trial.subject.scheme->hasGemm())
    return makeInputError("cuBLAS is missing, or there is no GEMM");
  std::pair key(trial.shape, trial.subject.transposed);
  if (!yardsticks.contains(key)) {
    Problem problem = Cublas::getProblem(trial.getProblem());
    if (Error error =
            theirs->prepare(problem, trial.shape.m, trial.getCounts()))
      return error;
    Expected<Measurement> measurement =
        theirs->measure(*cublas->getKernel(problem));
    if (!measurement)
      return measurement.takeError();
    yardsticks[key] = *measurement;
  }
  return report(yardsticks[key].seconds, yardsticks[key].error);
}

Expected<json::Object> Worker::timeUnfused(const Trial &trial) {
  Expected<std::array<Trial, 2>> halves = unfuse(trial);
  if (!halves)
    return halves.takeError();
  Expected<std::unique_ptr<DeviceKernel>> fused =
      loadKernel(*device->getGpu(), kernels.get({trial}));
  if (!fused)
    return fused.takeError();
  if (Error error = prepare(trial))
    return error;
  if (Error error = ours->getOperands().run(**fused))
    return error;

  const Operands &input = ours->getHostOperands();
  std::vector<Stage> stages;
  for (const Trial &half : *halves) {
    Expected<Operands> operands =
        makeBareOperands(half.getProblem(), input.m, half.getCounts());
    if (!operands)
      return operands.takeError();
    stages.push_back({kernels.get({half}), std::move(*operands)});
  }
  stages.front().operands[Operand::A] = input[Operand::A];
  Expected<SequenceTime> time =
      timeSequence(*device, stages, &ours->getOperands());
  if (!time)
    return time.takeError();
  return report(time->seconds, time->error);
}

Expected<json::Object> Worker::time(const Trial &trial, StringRef peer) {
  if (peer == yardstickPeer)
    return timeYardstick(trial);
  if (peer == unfusedPeer)
    return timeUnfused(trial);
  if (!is_contained({ourPeer, orderedPeer, invariantPeer}, peer) &&
      getArch(peer).empty())
    return makeInputError("there is no peer '{0}'", peer);
  Expected<std::unique_ptr<DeviceKernel>> kernel = loadKernel(
      *device->getGpu(), kernels.get({trial, peer == invariantPeer}));
  if (!kernel)
    return kernel.takeError();
  if (Error error = prepare(trial))
    return error;
  Expected<Measurement> measurement = ours->measure(
      **kernel, peer == orderedPeer ? Ordering::Full : Ordering::Dependent);
  if (!measurement)
    return measurement.takeError();
  return report(measurement->seconds, measurement->error,
                findSlowdowns((*kernel)->getLog()));
}

Expected<json::Object> Worker::save(const Trial &trial,
                                    const json::Object &request) {
  if (Error error = prepare(trial))
    return error;
  for (bool weights : {true, false})
    if (StringRef path = getText(request, weights ? "weights" : "batch");
        !path.empty())
      if (Error error = saveOperands(path, ours->getHostOperands(), weights))
        return error;
  return json::Object();
}

Expected<json::Object> Worker::answer(const json::Object &request) {
  StringRef verb = getText(request, "do");
  if (verb == "list")
    return listShapes(getText(request, "scheme"));
  if (verb == "open")
    return open();
  if (verb == "compile")
    return compile(request);
  if (!is_contained({"describe", "time", "save"}, verb))
    return makeInputError("there is no request '{0}'", verb);
  Expected<Trial> trial = readTrial(request);
  if (!trial)
    return trial.takeError();
  if (verb == "describe")
    return describeOperands(trial->getProblem(), trial->countRows());
  if (!device)
    return makeInputError("the card is not open");
  return verb == "time" ? time(*trial, getText(request, "peer"))
                        : save(*trial, request);
}

static Expected<json::Object> answerLine(Worker &worker, StringRef line) {
  Expected<json::Value> request = json::parse(line);
  if (!request)
    return request.takeError();
  if (const json::Object *fields = request->getAsObject())
    return worker.answer(*fields);
  return makeInputError("a request must be an object");
}

Error bench::answerRequests() {
  Worker worker;
  for (std::string line; std::getline(std::cin, line);) {
    json::Object answer;
    if (Error error = answerLine(worker, line).moveInto(answer))
      answer =
          json::Object{{"error", json::fixUTF8(toString(std::move(error)))},
                       {"lost", worker.isLost()}};
    std::string text = formatv("{0}\n", json::Value(std::move(answer)));
    if (Error error = writeFile("-", {text}))
      return error;
  }
  return Error::success();
}
