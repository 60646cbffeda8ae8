//===- Layer.h - The handle of a layer --------------------------*- C++ -*-===//

#ifndef QGEMM_LIB_CAPI_LAYER_H
#define QGEMM_LIB_CAPI_LAYER_H

#include "Memory.h"
#include "Operands.h"

struct qgemm_layer {
  explicit qgemm_layer(const qgemm::Problem &problem);
  virtual ~qgemm_layer() = default;

  /// The most that a launch of up to `m` rows needs of the caller's.
  virtual int64_t countScratchBytes(int64_t m) const = 0;
  /// M is not zero, and `memory` holds the operands.
  virtual qgemm::Status launch(const qgemm::LaunchArguments &arguments,
                               int64_t expectedM,
                               const qgemm::capi::Memory &memory,
                               qgemm::Ordering ordering,
                               void *stream) const = 0;

  /// Packed.
  const qgemm::Problem problem;
  /// Its operands, and the workspace.
  const qgemm::capi::Checklist operands;
  /// By operand, its smallest row stride; or zero if that follows M.
  std::array<int64_t, qgemm::operandKinds> rowStrides{};
};

#endif // QGEMM_LIB_CAPI_LAYER_H
