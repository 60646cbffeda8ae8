//===- CublasLt.h - cuBLASLt in FP8, as a peer ------------------*- C++ -*-===//

#ifndef QGEMM_BENCH_CUBLASLT_H
#define QGEMM_BENCH_CUBLASLT_H

#include "qgemm/Runner/DeviceOperands.h"
#include "qgemm/Runtime/Gpu.h"

namespace qgemm::bench {

class CublasLt {
public:
  /// `device` is a card.
  static llvm::Expected<CublasLt> open(Device &device);

  /// Whether `problem` takes e4m3 to BF16, with an F32 scale for each row of
  /// both operands, or for each as a whole.
  static bool computes(const Problem &problem);

  /// The first algorithm that its heuristic offers, without fast accumulation,
  /// for operands like these. Fails if there is none. It must not outlive this
  /// object.
  llvm::Expected<std::unique_ptr<DeviceKernel>>
  getKernel(const DeviceOperands &operands) const;

  const std::string &getVersion() const { return version; }

private:
  CublasLt() = default;

  DeviceBuffer workspace;
  Gpu::Owned handle;
  std::string version;
};

} // namespace qgemm::bench

#endif // QGEMM_BENCH_CUBLASLT_H
