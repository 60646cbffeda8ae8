//===- CheckpointOptions.h - How to take a stored layer ---------*- C++ -*-===//

#ifndef QGEMM_CHECKPOINT_CHECKPOINTOPTIONS_H
#define QGEMM_CHECKPOINT_CHECKPOINTOPTIONS_H

#include "qgemm/Checkpoint/Checkpoint.h"
#include "qgemm/Options/ProblemOptions.h"

namespace qgemm {

class CheckpointOptions {
public:
  /// Adds itself to `list`. Of `changes`, a layer takes those that leave its
  /// weight alone.
  CheckpointOptions(OptionList &list, const ProblemOptions &changes);

  const Option *findGiven() const { return findGivenOption(getOptions()); }
  bool choosesExperts() const {
    return expert.isGiven() || moeLayout.isGiven();
  }

  /// `defaults`, changed by the options that were given. `guest` is one
  /// that the caller added to the list, and has applied itself.
  llvm::Expected<LayerOptions> resolve(LayerOptions defaults,
                                       const Option *guest = nullptr) const;
  llvm::Expected<CheckpointLayer> getLayer(const Checkpoint &checkpoint,
                                           llvm::StringRef name,
                                           const LayerOptions &options) const;
  /// Refuses an option that chooses among experts. For use where `subject`,
  /// a layer or a whole checkpoint, has turned out to hold no stack of them.
  llvm::Error checkWithoutStack(llvm::StringRef subject) const;

private:
  std::array<const Option *, 4> getOptions() const {
    return {&weightOnly, &shard, &expert, &moeLayout};
  }

  const ProblemOptions &changes;
  Switch weightOnly;
  TextOption shard;
  NumberOption expert;
  ChoiceOption<MoeLayout> moeLayout;
};

} // namespace qgemm

#endif // QGEMM_CHECKPOINT_CHECKPOINTOPTIONS_H
