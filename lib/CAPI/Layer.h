//===- Layer.h - The handle of a layer --------------------------*- C++ -*-===//

#ifndef QGEMM_LIB_CAPI_LAYER_H
#define QGEMM_LIB_CAPI_LAYER_H

#include "Memory.h"
#include "Operands.h"

struct qgemm_layer {
  explicit qgemm_layer(const qgemm::Computation &computation);
  virtual ~qgemm_layer() = default;

  /// The most that a launch of up to `m` rows needs of the caller's.
  virtual int64_t countWorkspaceBytes(int64_t m) const = 0;
  /// Those of its first bytes that such a launch needs to find zero.
  virtual int64_t countZeroedBytes(int64_t m) const = 0;
  /// M is not zero, and `memory` holds the operands.
  virtual qgemm::Status launch(const qgemm::LaunchArguments &arguments,
                               int64_t expectedM,
                               const qgemm::capi::Memory &memory,
                               qgemm::Ordering ordering,
                               void *stream) const = 0;

  const qgemm::Signature signature;
  /// Its operands, and the workspace.
  std::vector<qgemm::Operand> operands;
};

#endif // QGEMM_LIB_CAPI_LAYER_H
