//===- BundleOutput.cpp - qgemm-compile --emit bundle ---------------------===//

#include "BundleOutput.h"

#include "qgemm/Bundle/Bundle.h"
#include "qgemm/Compiler/Assembler.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/Support/WithColor.h"

using namespace llvm;
using namespace qgemm;

namespace {
/// A bundle that is yet to be compiled.
struct Contents {
  void add(std::string name, const Source &source,
           const CompileOptions &options) {
    size_t image = find_if(requests,
                           [&](const LayerRequest &other) {
                             return other.source.text == source.text &&
                                    other.options.schedule == options.schedule;
                           }) -
                   requests.begin();
    if (image == requests.size())
      requests.push_back({source, options});
    layers.push_back({std::move(name), image});
  }

  void add(const std::string &name, const CheckpointLayer &layer,
           const CompileOptions &options) {
    if (layer.quantizer)
      add(name + ":quantizer", *layer.quantizer,
          {.arch = options.arch, .schedule = {}});
    add(name, layer.gemm, options);
  }

  std::vector<LayerRequest> requests;
  std::vector<Bundle::Layer> layers;
};
} // namespace

static raw_ostream &warn() {
  return WithColor::warning(errs(), "qgemm-compile");
}

static Error addProgram(const ProblemFlags &flags, Contents &contents) {
  Expected<Request> request =
      flags.resolve(0, /*runsHere=*/false, /*keepsFused=*/true);
  if (!request)
    return request.takeError();
  const CompileOptions &given = request->options;
  if (request->stored) {
    contents.add(flags.getLayerName(), request->stored->layer,
                 {.arch = given.arch, .schedule = given.schedule});
    return Error::success();
  }
  const Program &program = request->program;
  // Kernels that have an M each are layers only one by one.
  bool isWhole = program.steps.front().function != program.function &&
                 !request->fusion.separate &&
                 !errorToBool(readLayer(program).takeError());
  bool routes = any_of(program.steps, [](const Program::Step &step) {
    return step.signature.routes();
  });
  // The steps of an MoE layer are of no use apart, and would double its size.
  if (!isWhole || !routes) {
    for (const Program::Step &step : program.steps) {
      Expected<KernelSummary> summary =
          summarize(step, step.getGemm() ? given.schedule : "");
      if (!summary)
        return summary.takeError();
      contents.add(step.function, step,
                   {.arch = given.arch, .schedule = summary->schedule});
    }
  }
  if (isWhole)
    contents.add(program.function, program,
                 {.arch = given.arch, .schedule = given.schedule});
  return Error::success();
}

static Error addCheckpoint(const ProblemFlags &flags, Contents &contents) {
  Expected<std::vector<ListedLayer>> listed = flags.listLayers();
  if (!listed)
    return listed.takeError();
  CompileOptions options{.arch = flags.getTarget().arch, .schedule = {}};
  for (const auto &[name, layer, refusal] : *listed) {
    if (layer)
      contents.add(name, *layer, options);
    else
      warn() << makePrintable(
          formatv("{0} is left out: {1}\n", quote(name), refusal).str());
  }
  return contents.layers.empty()
             ? makeInputError("the checkpoint has no layer that can run")
             : Error::success();
}

Error qgemm::writeBundle(const ProblemFlags &flags, const TuningFlags &tuning,
                         StringRef output) {
  Contents contents;
  if (Error error = flags.namesWholeCheckpoint()
                        ? addCheckpoint(flags, contents)
                        : addProgram(flags, contents))
    return error;
  if (Error error = flags.checkOutput(output))
    return error;
  if (Error error = checkOutputPath(output, tuning.getInputPath()))
    return error;
  if (Error error = tuning.addWinners(contents.requests))
    return error;

  Bundle bundle{{}, contents.layers};
  for (const LayerRequest &request : contents.requests)
    if (Error error =
            compileLayer(request).moveInto(bundle.images.emplace_back()))
      return error;
  if (any_of(bundle.images, [](const LayerImage &image) {
        return any_of(image.steps, [](const LayerStep &step) {
          return any_of(step.kernels, [](const KernelImage &kernel) {
            return kernel.cubin.empty();
          });
        });
      }))
    warn() << (findPtxas() ? "ptxas cannot assemble these kernels"
                           : "there is no ptxas")
           << ", so the bundle holds PTX, which the driver must compile when a "
              "layer is loaded\n";
  Expected<std::string> file = toExpected(bundle.serialize());
  if (!file)
    return file.takeError();
  return writeFile(output, StringRef(*file));
}
