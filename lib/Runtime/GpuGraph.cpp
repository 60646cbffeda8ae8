//===- GpuGraph.cpp - Launches, recorded to be replayed -------------------===//

#include "qgemm/Runtime/GpuGraph.h"

using namespace qgemm;

Result<GpuGraph> GpuGraph::capture(Gpu &gpu,
                                   const std::function<Status()> &enqueue) {
  const cuda::Driver &driver = cuda::getDriver();
  constexpr int thisThreadOnly = 1;
  if (Status status = driver.beginCapture(gpu.getStream(), thisThreadOnly);
      status.failed())
    return status.getFailure();
  Status enqueued = enqueue();
  // The stream is useless until the capture ends, even one that has failed.
  cuda::Handle handle = nullptr;
  Status ended = driver.endCapture(gpu.getStream(), &handle);
  Gpu::Owned recording = gpu.own(handle, driver.destroyGraph);
  for (const Status &status : {enqueued, ended})
    if (status.failed())
      return status.getFailure();

  GpuGraph graph(gpu);
  if (Status status = driver.instantiateGraph(&handle, recording.get(), 0);
      status.failed())
    return status.getFailure();
  graph.instance = gpu.own(handle, driver.destroyGraphInstance);
  for (Gpu::Owned *event : {&graph.start, &graph.end}) {
    if (Status status = driver.createEvent(&handle, 0); status.failed())
      return status.getFailure();
    *event = gpu.own(handle, driver.destroyEvent);
  }
  return graph;
}

Result<double> GpuGraph::replay() const {
  const cuda::Driver &driver = cuda::getDriver();
  cuda::Handle stream = gpu->getStream();
  for (const Status &status :
       {driver.recordEvent(start.get(), stream),
        driver.launchGraph(instance.get(), stream),
        driver.recordEvent(end.get(), stream), gpu->synchronize()})
    if (status.failed())
      return status.getFailure();
  float milliseconds = 0;
  if (Status status =
          driver.getElapsedTime(&milliseconds, start.get(), end.get());
      status.failed())
    return status.getFailure();
  return 1e-3 * milliseconds;
}
