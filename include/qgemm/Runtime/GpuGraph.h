//===- GpuGraph.h - Launches, recorded to be replayed -----------*- C++ -*-===//

#ifndef QGEMM_RUNTIME_GPUGRAPH_H
#define QGEMM_RUNTIME_GPUGRAPH_H

#include "qgemm/Runtime/Gpu.h"

namespace qgemm {

class GpuGraph {
public:
  /// Records, without running it, what `enqueue` puts on the card's stream.
  static Result<GpuGraph> capture(Gpu &gpu,
                                  const std::function<Status()> &enqueue);

  /// Runs the graph to its end. Returns the seconds that it took on the card.
  Result<double> replay() const;

private:
  explicit GpuGraph(Gpu &gpu) : gpu(&gpu) {}

  Gpu *gpu;
  Gpu::Owned instance;
  Gpu::Owned start;
  Gpu::Owned end;
};

} // namespace qgemm

#endif // QGEMM_RUNTIME_GPUGRAPH_H
