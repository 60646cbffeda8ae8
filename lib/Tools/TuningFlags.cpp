//===- TuningFlags.cpp - Schedules from a tuning file ---------------------===//

#include "TuningFlags.h"

#include "qgemm/Harness/GpuDevice.h"
#include "qgemm/Jit/TuningFile.h"
#include "qgemm/Jit/Winners.h"
#include "qgemm/Runtime/Gpu.h"
#include "qgemm/Support/Error.h"

#include "llvm/Support/WithColor.h"

using namespace llvm;
using namespace qgemm;

std::optional<TunedCard> qgemm::getCard(Device &device) {
  Gpu *gpu = device.getGpu();
  if (!gpu)
    return std::nullopt;
  return TunedCard{gpu->getProperties().name,
                   gpu->getProperties().multiprocessors};
}

/// The card to look up when the kernel is not about to run on one.
static Expected<std::optional<TunedCard>> chooseCard(ArrayRef<TunedCard> cards,
                                                     StringRef path) {
  if (cards.size() <= 1)
    return cards.empty() ? std::nullopt : std::optional(cards.front());
  Expected<std::unique_ptr<Device>> device = openGpuDevice();
  if (!device)
    return makeInputError("'{0}' has this kernel for {1} cards, and none is "
                          "here to choose between them: {2}",
                          path, cards.size(), toString(device.takeError()));
  return getCard(**device);
}

Expected<std::vector<size_t>>
TuningFlags::apply(Request &request,
                   const std::optional<TunedCard> &card) const {
  std::vector<size_t> steps;
  if (!file.isGiven())
    return steps;
  Expected<TuningFile> tunings = TuningFile::read(file);
  if (!tunings)
    return tunings.takeError();

  if (request.gemms.empty())
    WithColor::warning() << "--tuning-file is ignored: there is no GEMM\n";
  for (const auto &[step, name, subject] : request.gemms) {
    std::optional<TunedCard> target = card;
    if (!target)
      if (Error error =
              chooseCard(tunings->findCards(subject), file).moveInto(target))
        return error;
    TuningFile::Choice choice;
    if (target)
      choice = tunings->choose(*target, subject);
    if (!choice.schedule.empty()) {
      request.options.kernelSchedules[name] = choice.schedule;
      steps.push_back(step);
    } else if (choice.warnings.empty()) {
      choice.warnings.push_back(
          formatv("no entry fits this GEMM at M = {0}, N = {1}, K = {2}{3}{4}",
                  subject.m, subject.getGemm().getWeightRows(),
                  subject.getGemm().getWeightColumns(),
                  target ? " on the " + target->name : "",
                  subject.fixed.empty() ? "" : " with " + subject.fixed));
    }
    for (const std::string &warning : choice.warnings)
      WithColor::warning() << makePrintable(
          formatv("'{0}': {1}{2}\n", getPath(), warning,
                  choice.schedule.empty() ? "; using the cost model" : "")
              .str());
  }
  return steps;
}

Error TuningFlags::addWinners(MutableArrayRef<LayerRequest> layers) const {
  if (!file.isGiven())
    return Error::success();
  Expected<TuningFile> tunings = TuningFile::read(file);
  if (!tunings)
    return tunings.takeError();
  for (LayerRequest &layer : layers)
    if (Error error =
            qgemm::addWinners(layer, *tunings, [&](ArrayRef<TunedCard> cards) {
              return chooseCard(cards, file);
            }))
      return error;
  if (all_of(layers, [](auto &layer) { return layer.winners.empty(); }))
    WithColor::warning() << makePrintable(
        formatv("'{0}': no entry fits any layer; using the cost model\n",
                getPath())
            .str());
  return Error::success();
}
