//===- Simulator.h - A device that needs no GPU -----------------*- C++ -*-===//
//
// Executes the function that becomes PTX on a model of the H100, and stops at
// the first thing that the PTX manual leaves undefined: a launch then fails
// with a `sim::Fault`. docs/simulator.md describes the model.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_SIMULATOR_SIMULATOR_H
#define QGEMM_SIMULATOR_SIMULATOR_H

#include "qgemm/Simulator/Device.h"

namespace qgemm {

struct SimulatorOptions {
  /// Decides how warps interleave and when copies land. Modulo 3, copies land
  /// at random moments (0), as early (1) or as late (2) as is legal.
  uint64_t seed = 0;
  /// How many clusters run at once; zero for as many as on an H100. With few, a
  /// small problem gives each block several tiles.
  int residentClusters = 0;
  /// Where a long launch reports its progress and an estimate, if anywhere.
  llvm::raw_ostream *progress = nullptr;
  /// Addresses are the host's own, so kernels can use any of its memory.
  bool usesHostMemory = false;
};

std::unique_ptr<Device> createSimulator(const SimulatorOptions &options = {});

} // namespace qgemm

#endif // QGEMM_SIMULATOR_SIMULATOR_H
