//===- Subject.h - What is tuned --------------------------------*- C++ -*-===//

#ifndef QGEMM_JIT_SUBJECT_H
#define QGEMM_JIT_SUBJECT_H

#include "qgemm/Compiler/Compiler.h"

namespace qgemm {

struct TunedCard {
  std::string name;
  int64_t multiprocessors = 0;

  bool operator==(const TunedCard &) const = default;
};

/// One kernel with a GEMM, at one M.
struct TuningSubject {
  const GemmSpec &getGemm() const { return kernel.gemms.front(); }
  CompileOptions getOptions(std::string schedule) const {
    return {.arch = arch,
            .expectedM = m,
            .schedule = std::move(schedule),
            .card = card};
  }
  /// The whole of `schedule`, as the compiler prints it. Fails if it is
  /// illegal.
  llvm::Expected<std::string> complete(std::string schedule) const {
    llvm::Expected<std::vector<std::string>> ranking =
        rankSchedules(kernel, getOptions(std::move(schedule)));
    if (!ranking)
      return ranking.takeError();
    return std::move(ranking->front());
  }

  Computation kernel;
  /// As `CompileOptions::expectedM`.
  int64_t m = 0;
  /// The knobs that the user gave, as the compiler prints them.
  std::string fixed{};
  /// As in `CompileOptions`.
  std::string arch = CompileOptions().arch;
  std::optional<GpuModel> card = std::nullopt;
};

} // namespace qgemm

#endif // QGEMM_JIT_SUBJECT_H
