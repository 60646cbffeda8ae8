//===- Fault.cpp - What the simulator finds wrong -------------------------===//

#include "qgemm/Simulator/Fault.h"

using namespace qgemm::sim;

char Fault::ID;

llvm::StringRef qgemm::sim::getName(FaultKind kind) {
  switch (kind) {
  case FaultKind::Unmodelled:
    return "not modelled";
  case FaultKind::Deadlock:
    return "deadlock";
  case FaultKind::OutOfBounds:
    return "out of bounds";
  case FaultKind::Misaligned:
    return "misaligned access";
  case FaultKind::UnwrittenRead:
    return "read of unwritten memory";
  case FaultKind::Race:
    return "race";
  case FaultKind::MissingFence:
    return "missing fence";
  case FaultKind::AccumulatorInFlight:
    return "accumulator in flight";
  case FaultKind::ByteCount:
    return "wrong byte count";
  case FaultKind::EarlyExit:
    return "early exit";
  case FaultKind::BeforeGridWait:
    return "access before grid.wait";
  case FaultKind::Divergence:
    return "divergence";
  case FaultKind::Undefined:
    return "undefined behaviour";
  }
  llvm_unreachable("unknown fault kind");
}
