//===- Cublas.h - cuBLAS in BF16, as a yardstick ----------------*- C++ -*-===//
//
// Timing a well-known library in the same run shows whether this card and this
// method match those behind other figures. It is opened at run time.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_BENCH_CUBLAS_H
#define QGEMM_BENCH_CUBLAS_H

#include "qgemm/Runner/DeviceOperands.h"
#include "qgemm/Runtime/Gpu.h"

namespace qgemm::bench {

class Cublas {
public:
  /// `device` is a card.
  static llvm::Expected<Cublas> open(Device &device);

  /// Unscaled BF16 operands, and a BF16 output.
  static Problem getProblem(int64_t n, int64_t k);
  /// Computes `getProblem(n, k)`. It must not outlive this object.
  std::unique_ptr<DeviceKernel> getKernel(int64_t n, int64_t k) const;

private:
  Cublas() = default;

  DeviceBuffer workspace;
  Gpu::Owned handle;
};

} // namespace qgemm::bench

#endif // QGEMM_BENCH_CUBLAS_H
