//===- Workload.h - Operands on which to check and time kernels -*- C++ -*-===//

#ifndef QGEMM_HARNESS_WORKLOAD_H
#define QGEMM_HARNESS_WORKLOAD_H

#include "qgemm/Harness/Stopwatch.h"

namespace qgemm {

struct Measurement {
  double microseconds;
  /// Relative to the reference, over all the compared elements.
  double error;
  Stopwatch::Spread seconds = {};
};

class Workload {
public:
  struct Care {
    Stopwatch::Effort effort;
    /// Multiply-adds for the reference.
    int64_t budget;
    Check::Scope scope;
    /// Also check what the timed launches wrote.
    bool recheck;
  };
  /// For figures that are published.
  static constexpr Care thorough{Stopwatch::thorough, Reference::defaultBudget,
                                 Check::Scope::AllRows, true};
  /// For another library, whose check only shows that we called it rightly.
  static constexpr Care trusting{Stopwatch::thorough,
                                 Reference::defaultBudget / 64,
                                 Check::Scope::SampledRows, false};
  /// For comparing schedules.
  static constexpr Care quick{Stopwatch::quick, Reference::defaultBudget / 8,
                              Check::Scope::SampledRows, false};

  Workload(Device &device, Care care) : device(device), care(care) {}

  /// Draws operands and their reference, keeping what the last call made where
  /// it still serves.
  llvm::Error prepare(const Computation &kernel, int64_t m,
                      llvm::ArrayRef<int64_t> counts = {});
  /// Takes the caller's operands instead.
  llvm::Error prepare(Operands given);

  /// The reference keeps the size that it was drawn with.
  void setCare(Care other) { care = other; }

  const DeviceOperands &getOperands() const { return *placed; }
  const Operands &getHostOperands() const { return *operands; }

  /// Fails, without timing it, if `kernel` is wrong.
  llvm::Expected<Measurement>
  measure(DeviceKernel &kernel, Ordering ordering = Ordering::Dependent) const;

private:
  /// Takes another batch for the dense GEMM that is prepared.
  llvm::Error replaceBatch(Operands batch);
  void setOperands(Operands given);
  /// Returns the output's error, or fails if it is past the bound.
  llvm::Expected<double> verifyOutput() const;

  Device &device;
  Care care;
  std::optional<Operands> operands;
  std::vector<int64_t> drawnCounts;
  Reference reference;
  /// The first batch of a layer, whose weights the later ones borrow.
  std::optional<DeviceOperands> lender;
  std::optional<DeviceOperands> placed;
  std::optional<Stopwatch> stopwatch;
};

} // namespace qgemm

#endif // QGEMM_HARNESS_WORKLOAD_H
