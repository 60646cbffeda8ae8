//===- Candidates.h - The schedules that are worth timing -------*- C++ -*-===//

#ifndef QGEMM_LIB_TUNER_CANDIDATES_H
#define QGEMM_LIB_TUNER_CANDIDATES_H

#include "qgemm/Jit/Knobs.h"
#include "qgemm/Jit/Subject.h"

namespace qgemm {

/// Each list is of legal schedules, with the most promising first.
class Candidates {
public:
  /// `ranking` is the cost model's. Both arguments outlive this.
  Candidates(const TuningSubject &subject, llvm::ArrayRef<std::string> ranking);

  /// The model's favourites, and its best of many different kinds.
  std::vector<std::string> spread() const;
  /// Those that differ from `leader` in one choice of the model's.
  std::vector<std::string> findNeighbours(const Knobs &leader) const;
  /// `leader` with another value for a knob that the model only derives.
  std::vector<std::string> varyDerived(const Knobs &leader) const;

private:
  const TuningSubject &subject;
  std::vector<Knobs> ranking;
};

/// The first of each list, then the second of each, and so on.
std::vector<std::string>
takeInTurns(llvm::ArrayRef<std::vector<std::string>> lists);

} // namespace qgemm

#endif // QGEMM_LIB_TUNER_CANDIDATES_H
