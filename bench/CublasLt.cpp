//===- CublasLt.cpp - cuBLASLt in FP8, as a peer --------------------------===//

#include "CublasLt.h"

#include "CudaLibrary.h"

#include "qgemm/Formats/Schemes.h"
#include "qgemm/Support/Error.h"

#include <bit>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;
using cuda::Handle;

static const CudaLibrary &getLibrary() {
  static const CudaLibrary library("libcublasLt");
  return library;
}

template <typename... Arguments>
static Error call(const char *name, Arguments... arguments) {
  return toError(getLibrary().call(name, arguments...));
}

/// Makes a `kind` of object, whose functions are named after it.
template <typename... Arguments>
static Error create(Gpu &gpu, Gpu::Owned &object, StringRef kind,
                    Arguments... arguments) {
  std::string prefix = ("cublasLt" + kind).str();
  Handle handle = nullptr;
  if (Error error = call((prefix + "Create").c_str(), &handle, arguments...))
    return error;
  object = {handle, [&gpu, destroy = prefix + "Destroy"](Handle owned) {
              gpu.release(
                  [&] { return getLibrary().call(destroy.c_str(), owned); });
            }};
  return Error::success();
}

namespace {

/// `cublasLtMatmulDescAttributes_t`. cuBLASLt is column-major, so it computes
/// the transposed output, and its first operand is the weight.
enum class Attribute : uint8_t {
  WeightTransform = 3,
  WeightScale = 17,
  ActivationScale = 18,
  FastAccumulation = 25,
  WeightScaleMode = 31,
  ActivationScaleMode = 32,
};

/// `cublasLtMatmulHeuristicResult_t`
struct Choice {
  std::array<uint64_t, 8> algorithm;
  size_t workspaceBytes;
  int state;
  float waves;
  std::array<int, 4> reserved;
};

class CublasLtKernel : public DeviceKernel {
public:
  CublasLtKernel(Gpu &gpu, Handle handle, uint64_t workspace)
      : gpu(gpu), handle(handle), workspace(std::bit_cast<void *>(workspace)) {}

  Error describe(const Problem &problem, const LaunchArguments &arguments);
  Error chooseAlgorithm();
  Error launch(const LaunchArguments &arguments, Ordering) override;

private:
  template <typename Value>
  Error set(Attribute attribute, Value value) {
    return call("cublasLtMatmulDescSetAttribute", product.get(),
                static_cast<int>(attribute), &value, sizeof value);
  }
  Error setScales(const LaunchArguments &arguments);

  Gpu &gpu;
  Handle handle;
  void *workspace;
  Gpu::Owned product;
  Gpu::Owned weights;
  Gpu::Owned activations;
  Gpu::Owned output;
  Choice choice{};
};

} // namespace

Error CublasLtKernel::setScales(const LaunchArguments &arguments) {
  if (Error error =
          set(Attribute::WeightScale, arguments[Operand::BScale].address))
    return error;
  return set(Attribute::ActivationScale, arguments[Operand::AScale].address);
}

Error CublasLtKernel::describe(const Problem &problem,
                               const LaunchArguments &arguments) {
  using namespace toolkit;
  if (Error error = create(gpu, product, "MatmulDesc", computeInF32, f32))
    return error;
  if (Error error = set(Attribute::WeightTransform, transposed))
    return error;
  if (Error error = set(Attribute::FastAccumulation, int8_t{0}))
    return error;
  constexpr int32_t outerVector = 3;
  if (problem.a.scale->blocking == perRow)
    for (Attribute mode :
         {Attribute::WeightScaleMode, Attribute::ActivationScaleMode})
      if (Error error = set(mode, outerVector))
        return error;

  auto layOut = [&](Gpu::Owned &layout, Operand operand, int type) {
    PackedLayout packed(problem, operand, arguments.m);
    return create(gpu, layout, "MatrixLayout", type,
                  static_cast<uint64_t>(packed.columns),
                  static_cast<uint64_t>(packed.rows),
                  problem.getPackedStride(operand, arguments.m));
  };
  if (Error error = layOut(weights, Operand::B, e4m3))
    return error;
  if (Error error = layOut(activations, Operand::A, e4m3))
    return error;
  if (Error error = layOut(output, Operand::Out, bf16))
    return error;
  // The heuristic looks at which scales there are.
  return setScales(arguments);
}

Error CublasLtKernel::chooseAlgorithm() {
  Gpu::Owned preference;
  if (Error error = create(gpu, preference, "MatmulPreference"))
    return error;
  constexpr int maxWorkspaceBytes = 1;
  if (Error error = call("cublasLtMatmulPreferenceSetAttribute",
                         preference.get(), maxWorkspaceBytes,
                         &cublasWorkspaceBytes, sizeof cublasWorkspaceBytes))
    return error;
  int found = 0;
  if (Error error =
          call("cublasLtMatmulAlgoGetHeuristic", handle, product.get(),
               weights.get(), activations.get(), output.get(), output.get(),
               preference.get(), 1, &choice, &found))
    return error;
  if (found == 0 || choice.state != 0)
    return makeRunFailure("it has no algorithm for this shape");
  return Error::success();
}

Error CublasLtKernel::launch(const LaunchArguments &arguments, Ordering) {
  // Each copy of the weights has scales of its own.
  if (Error error = setScales(arguments))
    return error;
  const float one = 1;
  const float zero = 0;
  auto locate = [&](Operand operand) {
    return std::bit_cast<void *>(arguments[operand].address);
  };
  return call("cublasLtMatmul", handle, product.get(), &one, locate(Operand::B),
              weights.get(), locate(Operand::A), activations.get(), &zero,
              locate(Operand::Out), output.get(), locate(Operand::Out),
              output.get(), &choice.algorithm, workspace, cublasWorkspaceBytes,
              gpu.getStream());
}

Expected<CublasLt> CublasLt::open(Device &device) {
  CublasLt library;
  std::array<int, 3> version{};
  for (auto [property, value] : enumerate(version))
    if (Error error =
            call("cublasLtGetProperty", static_cast<int>(property), &value))
      return error;
  library.version =
      formatv("{0:$[.]}", make_range(version.begin(), version.end()));
  if (Error error = create(*device.getGpu(), library.handle, ""))
    return error;
  if (Error error = DeviceBuffer::create(device, cublasWorkspaceBytes)
                        .moveInto(library.workspace))
    return error;
  return library;
}

bool CublasLt::computes(const Problem &problem) {
  return any_of(std::array{perRow, perTensor}, [&](const Blocking &blocking) {
    Format format{ElementType::E4M3, Scale{ElementType::F32, blocking}, {}};
    return problem.a == format && problem.b == format && !problem.bias &&
           problem.output == ElementType::BF16;
  });
}

Expected<std::unique_ptr<DeviceKernel>>
CublasLt::getKernel(const DeviceOperands &operands) const {
  assert(computes(operands.getProblem()) && "not a product of scaled e4m3");
  auto kernel = std::make_unique<CublasLtKernel>(
      *operands.getDevice().getGpu(), handle.get(), workspace.getAddress());
  if (Error error =
          kernel->describe(operands.getProblem(), operands.getArguments()))
    return error;
  if (Error error = kernel->chooseAlgorithm())
    return error;
  return kernel;
}
