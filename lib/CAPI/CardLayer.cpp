//===- CardLayer.cpp - A layer on one card or several ---------------------===//

#include "CardLayer.h"

#include "Layer.h"
#include "qgemm/Runtime/LaunchChain.h"

#include <map>

using namespace qgemm;
using namespace qgemm::capi;

namespace {
struct CardLayer : qgemm_layer {
  using qgemm_layer::qgemm_layer;

  int64_t countWorkspaceBytes(int64_t m) const override {
    int64_t most = 0;
    for (const auto &[ordinal, loaded] : cards)
      most = std::max(most, loaded->countWorkspaceBytes(m));
    return most;
  }

  int64_t countZeroedBytes(int64_t m) const override {
    int64_t most = 0;
    for (const auto &[ordinal, loaded] : cards)
      most = std::max(most, loaded->countZeroedBytes(m));
    return most;
  }

  Status launch(const LaunchArguments &arguments, int64_t expectedM,
                const Memory &memory, Ordering ordering,
                void *stream) const override {
    auto found = cards.find(memory.getCard().value_or(-1));
    if (found == cards.end())
      return memory.refuse(
          "the layer is loaded on " +
          (cards.size() == 1 ? "device " + std::to_string(cards.begin()->first)
                             : "the cards"));
    const GpuLayer &loaded = *found->second;
    auto queue = [&](Ordering chosen) {
      return loaded.launch(arguments, expectedM, stream, chosen);
    };
    if (ordering != Ordering::Guarded)
      return queue(ordering);
    static thread_local LaunchChain chain;
    // By reference, to spare an allocation.
    return chain.extend(
        stream, signature, arguments,
        [&] { return loaded.countWorkspaceBytes(arguments.m); },
        std::ref(queue));
  }

  /// By ordinal.
  std::map<int, SharedLayer> cards;
};
} // namespace

Outcome capi::loadImage(Gpu &gpu, const LayerImage &image,
                        SharedLayer &loaded) {
  Result<GpuLayer> layer = GpuLayer::load(gpu, image);
  // Loading refuses only kernels that do not suit the card.
  if (layer.failed() && layer.getFailure().kind == Failure::Kind::BadInput)
    return Outcome::unsupported(layer.getFailure().message);
  if (layer.failed())
    return layer.getFailure();
  loaded = std::make_shared<GpuLayer>(std::move(*layer));
  return {};
}

Outcome
capi::makeCardLayer(const Computation &computation, int32_t device,
                    const std::function<Outcome(Gpu &, SharedLayer &)> &load,
                    qgemm_layer *&layer) {
  if (device < 0 && device != QGEMM_ALL_GPUS)
    return refuse("the device is " + std::to_string(device) +
                  ", which names no card");
  int first = std::max(device, 0);
  int last = device;
  if (device == QGEMM_ALL_GPUS) {
    Result<int> count = Gpu::count();
    if (count.failed())
      return count.getFailure();
    last = std::max(*count - 1, 0);
  }
  auto made = std::make_unique<CardLayer>(computation);
  for (int ordinal = first; ordinal <= last; ++ordinal) {
    Result<Gpu *> gpu = Gpu::share(ordinal);
    if (gpu.failed())
      return gpu.getFailure();
    if (Outcome outcome = load(**gpu, made->cards[ordinal]); outcome.failed())
      return outcome;
  }
  layer = made.release();
  return {};
}
