//===- ApiLayer.h - A layer of the C API, as a kernel -----------*- C++ -*-===//

#ifndef QGEMM_TEST_DEVICE_APILAYER_H
#define QGEMM_TEST_DEVICE_APILAYER_H

#include "Handles.h"
#include "Harness.h"

namespace qgemm::test {

/// The GPU, or else a simulator whose memory is the host's.
Device &getApiDevice();

class ApiLayer : public DeviceKernel {
public:
  /// Prepares it, with a cache that lasts as long as the process, and a
  /// workspace for `mostRows`.
  ApiLayer(const Source &source, int64_t mostRows);
  /// Another's kernels, on the device's stream unless one is given.
  ApiLayer(Owned<qgemm_problem> problem, Owned<qgemm_layer> layer,
           int64_t mostRows, void *stream = nullptr);

  llvm::Error launch(const LaunchArguments &arguments,
                     Ordering ordering) override;
  /// Packs the weight of `operands` over the one that `placed` has.
  qgemm_status repack(const Operands &operands,
                      const DeviceOperands &placed) const;

  const Owned<qgemm_problem> problem;
  const Owned<qgemm_layer> layer;

private:
  ApiLayer(const Owned<qgemm_problem> &problem, int64_t mostRows);

  void *stream;
  DeviceBuffer workspace;
};

} // namespace qgemm::test

#endif // QGEMM_TEST_DEVICE_APILAYER_H
