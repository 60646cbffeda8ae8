//===- Fault.h - What the simulator finds wrong -----------------*- C++ -*-===//

#ifndef QGEMM_SIMULATOR_FAULT_H
#define QGEMM_SIMULATOR_FAULT_H

#include "qgemm/Support/Error.h"

namespace qgemm::sim {

enum class FaultKind : uint8_t {
  Unmodelled,
  Deadlock,
  OutOfBounds,
  Misaligned,
  UnwrittenRead,
  Race,
  MissingFence,
  AccumulatorInFlight,
  ByteCount,
  EarlyExit,
  BeforeGridWait,
  /// Threads that must execute an op together do not.
  Divergence,
  /// Any other use of an op that the PTX manual leaves undefined.
  Undefined,
};

llvm::StringRef getName(FaultKind kind);

class Fault : public llvm::ErrorInfo<Fault, RunFailure> {
public:
  static char ID; // NOLINT(readability-identifier-naming)

  Fault(FaultKind kind, const llvm::Twine &details)
      : ErrorInfo(getName(kind) + ": " + details), kind(kind) {}

  FaultKind getKind() const { return kind; }

private:
  FaultKind kind;
};

} // namespace qgemm::sim

#endif // QGEMM_SIMULATOR_FAULT_H
