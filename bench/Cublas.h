//===- Cublas.h - cuBLAS in BF16, as a yardstick ----------------*- C++ -*-===//
//
// Timing a well-known library in the same run shows whether this card and this
// method match those behind other figures. It is opened at run time.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_BENCH_CUBLAS_H
#define QGEMM_BENCH_CUBLAS_H

#include "qgemm/Frontend/Problem.h"
#include "qgemm/Harness/DeviceOperands.h"
#include "qgemm/Runtime/Gpu.h"

namespace qgemm::bench {

class Cublas {
public:
  /// `device` is a card.
  static llvm::Expected<Cublas> open(Device &device);

  /// The GEMM of the same shape and direction, all in BF16. With experts it
  /// is a batch, so all its masked rows must be live.
  static Problem getProblem(const Problem &quantized);
  /// Computes a problem from `getProblem`. It must not outlive this object.
  std::unique_ptr<DeviceKernel> getKernel(const Problem &problem) const;

  const std::string &getVersion() const { return version; }

private:
  Cublas() = default;

  DeviceBuffer workspace;
  Gpu::Owned handle;
  std::string version;
};

} // namespace qgemm::bench

#endif // QGEMM_BENCH_CUBLAS_H
