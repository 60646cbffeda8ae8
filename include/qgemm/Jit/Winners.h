//===- Winners.h - A layer's schedules from a tuning file -------*- C++ -*-===//

#ifndef QGEMM_JIT_WINNERS_H
#define QGEMM_JIT_WINNERS_H

#include "qgemm/Jit/LayerCompiler.h"
#include "qgemm/Jit/TuningFile.h"

namespace qgemm {

/// Picks among the cards that a kernel was tuned on; or none.
using CardChooser = llvm::function_ref<llvm::Expected<std::optional<TunedCard>>(
    llvm::ArrayRef<TunedCard>)>;

/// Gives `request` what `tunings` has for each of its GEMMs.
llvm::Error addWinners(LayerRequest &request, const TuningFile &tunings,
                       CardChooser chooseCard);

} // namespace qgemm

#endif // QGEMM_JIT_WINNERS_H
