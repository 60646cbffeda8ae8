//===- Prepare.cpp - From a problem to a layer ----------------------------===//

#include "CardLayer.h"
#include "Errors.h"
#include "Problem.h"
#include "SimulatedLayer.h"

#include "qgemm/Base/Architecture.h"
#include "qgemm/Jit/KernelCache.h"
#include "qgemm/Jit/Winners.h"

using namespace qgemm;
using namespace qgemm::capi;
using llvm::Error;
using llvm::Expected;

namespace {
struct PrepareOptions : OptionList {
  /// `card` is null for the simulator.
  Expected<LayerRequest> getRequest(const qgemm_problem &problem,
                                    const GpuProperties *card) const;

  TextOption arch{*this, "arch", "name"};
  TextOption schedule{*this, "schedule", "knobs"};
  TextOption tuningFile{*this, "tuning-file", "path"};
};
} // namespace

static std::string_view chooseArch(const qgemm_problem &problem,
                                   const GpuProperties *card) {
  if (!problem.computation.arch.empty())
    return problem.computation.arch;
  if (!card)
    return getDefaultArchitecture().name;
  // A card that runs none is told why it cannot run the oldest.
  const Architecture *best = chooseArchitecture(card->capability);
  return (best ? *best : getArchitectures().front()).name;
}

Expected<LayerRequest>
PrepareOptions::getRequest(const qgemm_problem &problem,
                           const GpuProperties *card) const {
  LayerRequest request{problem.computation,
                       {.arch = arch.getIfGiven().value_or(
                            std::string(chooseArch(problem, card))),
                        .schedule = schedule}};
  if (card)
    request.options.card = {card->capability, card->multiprocessors};
  if (!tuningFile.isGiven())
    return request;
  Expected<TuningFile> tunings = TuningFile::read(tuningFile.getValue());
  if (!tunings)
    return tunings.takeError();
  auto chooseCard =
      [&](llvm::ArrayRef<TunedCard> cards) -> std::optional<TunedCard> {
    if (card)
      return TunedCard{card->name, card->multiprocessors};
    return cards.empty() ? std::nullopt : std::optional(cards.front());
  };
  if (Error error = addWinners(request, *tunings, chooseCard))
    return error;
  return request;
}

/// Blames the problem for `error`, if it has no kernels at all.
static Outcome explain(const LayerRequest &request, Error error) {
  Status status = toStatus(std::move(error));
  Outcome support =
      toUnsupported(checkSupported(request.source, request.options.arch));
  return support.failed() ? support : status;
}

static Outcome prepareSimulated(const qgemm_problem &problem,
                                const PrepareOptions &options,
                                qgemm_layer *&layer) {
  Expected<LayerRequest> request = options.getRequest(problem, nullptr);
  if (!request)
    return toStatus(request.takeError());
  if (Error error = makeSimulatedLayer(*request).moveInto(layer))
    return explain(*request, std::move(error));
  return {};
}

static Outcome prepareOn(Gpu &gpu, const qgemm_problem &problem,
                         const PrepareOptions &options, SharedLayer &loaded) {
  const GpuProperties &card = gpu.getProperties();
  Expected<LayerRequest> request = options.getRequest(problem, &card);
  if (!request)
    return toStatus(request.takeError());
  if (Error error = toError(checkRunsOn(request->options.arch, card)))
    return toUnsupported(std::move(error));
  Expected<KernelCache> cache = KernelCache::fromEnvironment();
  if (!cache)
    return toStatus(cache.takeError());
  Expected<LayerImage> image = cache->get(*request);
  if (!image)
    return explain(*request, image.takeError());
  return loadImage(gpu, *image, loaded);
}

qgemm_status qgemm_layer_prepare(const qgemm_problem *problem, int32_t device,
                                 const char *const *options,
                                 qgemm_layer **layer) {
  return guard({{"problem", problem}, {"layer", layer}}, [&]() -> Outcome {
    PrepareOptions given;
    if (Status status = setOptions(given, options); status.failed())
      return status;
    if (device == QGEMM_SIMULATOR)
      return prepareSimulated(*problem, given, *layer);
    auto load = [&](Gpu &gpu, SharedLayer &loaded) {
      return prepareOn(gpu, *problem, given, loaded);
    };
    return makeCardLayer(problem->computation, device, load, *layer);
  });
}
