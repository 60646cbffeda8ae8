//===- TuningRun.h - Tuning each GEMM of a request -----------*- C++ -*-===//

#ifndef QGEMM_TOOLS_TUNINGRUN_H
#define QGEMM_TOOLS_TUNINGRUN_H

#include "TuningFlags.h"

#include "qgemm/Tuner/Tuner.h"

namespace qgemm {

class TuningRun {
public:
  /// Refuses what cannot be tuned, or could not be kept in `path`. `operands`
  /// has those of each step.
  static llvm::Expected<TuningRun> create(const Request &request,
                                          llvm::ArrayRef<Operands> operands,
                                          llvm::StringRef path);

  /// Gives the request each winner.
  llvm::Error tune(Device &device, llvm::ArrayRef<Operands> operands,
                   Request &request);
  /// Empty for a step with no GEMM.
  std::optional<Tuning> getResult(size_t step) const;
  /// Writes the winners to the file, once they have passed as a whole.
  llvm::Error keep() const;
  /// Fails if any candidate was wrong.
  llvm::Error checkCandidates() const;

private:
  struct Job {
    GemmStep gemm;
    Journal journal{};
    Tuning result{};
  };

  std::string path;
  TunedCard card;
  std::vector<Job> jobs;
};

} // namespace qgemm

#endif // QGEMM_TOOLS_TUNINGRUN_H
