//===- TuningFlags.h - Schedules from a tuning file -------------*- C++ -*-===//

#ifndef QGEMM_TOOLS_TUNINGFLAGS_H
#define QGEMM_TOOLS_TUNINGFLAGS_H

#include "ProblemFlags.h"

#include "qgemm/Jit/LayerCompiler.h"
#include "qgemm/Simulator/Device.h"

namespace qgemm {

/// Empty unless `device` is a card.
std::optional<TunedCard> getCard(Device &device);

class TuningFlags {
public:
  /// The file that `apply` reads, if any.
  llvm::StringRef getInputPath() const {
    return file.isGiven() ? getPath() : "";
  }
  /// The file that `--tune` writes.
  llvm::StringRef getPath() const { return file.getValue(); }

  /// Gives the request the file's schedules for `card`. Without one it takes a
  /// kernel's only card, or else the GPU of this machine. Returns the steps
  /// that gained a schedule.
  llvm::Expected<std::vector<size_t>>
  apply(Request &request, const std::optional<TunedCard> &card) const;
  /// Likewise for every M that the file has.
  llvm::Error addWinners(llvm::MutableArrayRef<LayerRequest> layers) const;

private:
  Flag<std::string> file{
      "tuning-file", llvm::cl::value_desc("FILE.json"),
      llvm::cl::init("qgemm-tuning.json"),
      llvm::cl::desc("Use the schedules that qgemm-run --tune kept there")};
};

} // namespace qgemm

#endif // QGEMM_TOOLS_TUNINGFLAGS_H
