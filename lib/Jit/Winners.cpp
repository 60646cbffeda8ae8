//===- Winners.cpp - A layer's schedules from a tuning file ---------------===//

#include "qgemm/Jit/Winners.h"

using namespace llvm;
using namespace qgemm;

Error qgemm::addWinners(LayerRequest &request, const TuningFile &tunings,
                        CardChooser chooseCard) {
  Expected<Program> program = readLayer(request.source);
  if (!program)
    return program.takeError();
  const CompileOptions &options = request.options;
  for (auto [index, step] : enumerate(program->steps)) {
    if (!step.getGemm())
      continue;
    TuningSubject subject{step, TuningFile::everyM,
                          options.schedule.empty() ? step.schedule
                                                   : options.schedule,
                          options.arch, options.card};
    Expected<std::optional<TunedCard>> card =
        chooseCard(tunings.findCards(subject));
    if (!card)
      return card.takeError();
    if (Winners winners =
            *card ? tunings.chooseAll(**card, subject) : Winners();
        !winners.empty())
      request.winners[index] = winners;
  }
  return Error::success();
}
