//===- Cublas.cpp - cuBLAS in BF16, as a yardstick ------------------------===//

#include "Cublas.h"

#include "CudaLibrary.h"

#include "qgemm/Support/Error.h"

#include <bit>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;
using cuda::Handle;

template <typename... Arguments>
static Status call(const char *name, Arguments... arguments) {
  static const CudaLibrary library("libcublas");
  return library.call(name, arguments...);
}

namespace {
class CublasKernel : public DeviceKernel {
public:
  CublasKernel(Handle handle, const Problem &problem)
      : handle(handle), n(static_cast<int>(problem.n)),
        k(static_cast<int>(problem.k)),
        experts(static_cast<int>(problem.experts)),
        isBackward(problem.transposed) {}

  Error launch(const LaunchArguments &arguments, Ordering) override {
    using namespace toolkit;
    constexpr int defaultAlgorithm = -1;
    const float one = 1;
    const float zero = 0;
    auto locate = [&](Operand operand) {
      return std::bit_cast<void *>(arguments[operand].address);
    };
    auto stride = [&](Operand operand) -> long long {
      return arguments[operand].planeStride / getByteWidth(ElementType::BF16);
    };
    // cuBLAS is column-major, so it computes the transposed output.
    int direction = isBackward ? plain : transposed;
    int weightPitch = isBackward ? n : k;
    auto m = static_cast<int>(arguments.m);
    if (experts > 1)
      return toError(call("cublasGemmStridedBatchedEx", handle, direction,
                          plain, n, m, k, &one, locate(Operand::B), bf16,
                          weightPitch, stride(Operand::B), locate(Operand::A),
                          bf16, k, stride(Operand::A), &zero,
                          locate(Operand::Out), bf16, n, stride(Operand::Out),
                          experts, computeInF32, defaultAlgorithm));
    return toError(call(
        "cublasGemmEx", handle, direction, plain, n, m, k, &one,
        locate(Operand::B), bf16, weightPitch, locate(Operand::A), bf16, k,
        &zero, locate(Operand::Out), bf16, n, computeInF32, defaultAlgorithm));
  }

private:
  Handle handle;
  int n;
  int k;
  int experts;
  bool isBackward;
};
} // namespace

Expected<Cublas> Cublas::open(Device &device) {
  Gpu *gpu = device.getGpu();
  Handle handle = nullptr;
  if (Error error = toError(call("cublasCreate_v2", &handle)))
    return error;
  Cublas cublas;
  cublas.handle = {handle, [gpu](Handle owned) {
                     gpu->release(
                         [&] { return call("cublasDestroy_v2", owned); });
                   }};
  if (Error error =
          toError(call("cublasSetStream_v2", handle, gpu->getStream())))
    return error;
  int version = 0;
  if (Error error = toError(call("cublasGetVersion_v2", handle, &version)))
    return error;
  cublas.version = formatv("{0}.{1}.{2}", version / 10000, version / 100 % 100,
                           version % 100);

  // Without one it allocates inside a graph.
  if (Error error = DeviceBuffer::create(device, cublasWorkspaceBytes)
                        .moveInto(cublas.workspace))
    return error;
  if (Error error =
          toError(call("cublasSetWorkspace_v2", handle,
                       std::bit_cast<void *>(cublas.workspace.getAddress()),
                       cublasWorkspaceBytes)))
    return error;
  return cublas;
}

Problem Cublas::getProblem(const Problem &quantized) {
  Problem problem;
  problem.n = quantized.n;
  problem.k = quantized.k;
  problem.transposed = quantized.transposed;
  problem.experts = quantized.experts;
  problem.moeLayout = quantized.moeLayout == MoeLayout::None
                          ? MoeLayout::None
                          : MoeLayout::Masked;
  problem.a.codes = problem.b.codes = problem.output = ElementType::BF16;
  return problem;
}

std::unique_ptr<DeviceKernel> Cublas::getKernel(const Problem &problem) const {
  return std::make_unique<CublasKernel>(handle.get(), problem);
}
