//===- Driver.h - The CUDA driver, opened at run time -----------*- C++ -*-===//
//
// Declares the part of the driver's ABI that we use, so that building needs no
// CUDA header and starting needs no driver. Every call returns a Status, which
// cannot be ignored.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_RUNTIME_DRIVER_H
#define QGEMM_RUNTIME_DRIVER_H

#include "qgemm/Base/Result.h"

#include <array>
#include <cstddef>
#include <cstdint>

namespace qgemm::cuda {

/// A context, stream, library, kernel, function, event or graph.
using Handle = void *;

struct LaunchAttribute {
  static constexpr unsigned clusterDimension = 4;
  static constexpr unsigned programmaticStreamSerialization = 6;

  unsigned id;
  alignas(8) std::array<unsigned, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned sharedBytes;
  Handle stream;
  const LaunchAttribute *attributes;
  unsigned attributeCount;
};

struct alignas(128) EncodedTensorMap {
  std::array<uint64_t, 16> words;
};

/// A context's share of a card's SMs.
struct SmResource {
  std::array<uint64_t, 12> header;
  unsigned count;
  std::array<unsigned, 11> rest;
};

/// A function of the driver. If there is no driver, or it is too old to have
/// the function, a call fails and says so.
class EntryPointBase {
public:
  explicit EntryPointBase(const char *name);

  /// Explains a `CUresult`.
  Status check(int code) const { return code == 0 ? Status{} : explain(code); }
  bool isPresent() const { return address != nullptr; }

protected:
  static constexpr int notFound = 500;

  Failure explain(int code) const;

  const char *name;
  mutable void *address;
};

template <typename... Parameters>
class EntryPoint : public EntryPointBase {
public:
  using EntryPointBase::EntryPointBase;
  using Function = int(Parameters...);

  Status operator()(Parameters... arguments) const {
    return check(getCode(arguments...));
  }
  /// For a function that answers with its `CUresult`.
  [[nodiscard]] int getCode(Parameters... arguments) const {
    auto *function = reinterpret_cast<Function *>(address);
    return function ? function(arguments...) : notFound;
  }
  /// Sends calls to `wrapper`, so that a benchmark can time them. Returns where
  /// they went before.
  Function *intercept(Function *wrapper) const {
    return reinterpret_cast<Function *>(
        std::exchange(address, reinterpret_cast<void *>(wrapper)));
  }
};

struct Driver {
  EntryPoint<unsigned> init{"cuInit"};
  EntryPoint<int, const char **> getErrorString{"cuGetErrorString"};
  EntryPoint<int *> getVersion{"cuDriverGetVersion"};
  EntryPoint<int *> countDevices{"cuDeviceGetCount"};
  EntryPoint<int *, int> getDevice{"cuDeviceGet"};
  EntryPoint<char *, int, int> getDeviceName{"cuDeviceGetName"};
  EntryPoint<int *, int, int> getDeviceAttribute{"cuDeviceGetAttribute"};
  EntryPoint<Handle *, int> retainContext{"cuDevicePrimaryCtxRetain"};
  EntryPoint<Handle> setContext{"cuCtxSetCurrent"};
  EntryPoint<Handle *> getContext{"cuCtxGetCurrent"};
  EntryPoint<Handle> pushContext{"cuCtxPushCurrent_v2"};
  EntryPoint<Handle *> popContext{"cuCtxPopCurrent_v2"};
  EntryPoint<int *> getContextDevice{"cuCtxGetDevice"};
  EntryPoint<Handle, uint64_t *> getContextId{"cuCtxGetId"};
  EntryPoint<Handle, SmResource *, int> getContextResource{
      "cuCtxGetDevResource"};

  EntryPoint<Handle, Handle *> getStreamContext{"cuStreamGetCtx"};
  EntryPoint<Handle *, unsigned> createStream{"cuStreamCreate"};
  EntryPoint<Handle> queryStream{"cuStreamQuery"};
  EntryPoint<Handle> waitForStream{"cuStreamSynchronize"};
  EntryPoint<Handle> destroyStream{"cuStreamDestroy_v2"};

  EntryPoint<uint64_t *, size_t> allocate{"cuMemAlloc_v2"};
  EntryPoint<uint64_t> free{"cuMemFree_v2"};
  EntryPoint<unsigned, int *, void **, uint64_t> getPointerAttributes{
      "cuPointerGetAttributes"};
  EntryPoint<uint64_t, const void *, size_t, Handle> copyToDevice{
      "cuMemcpyHtoDAsync_v2"};
  EntryPoint<void *, uint64_t, size_t, Handle> copyToHost{
      "cuMemcpyDtoHAsync_v2"};
  EntryPoint<uint64_t, uint64_t, size_t, Handle> copyOnDevice{
      "cuMemcpyDtoDAsync_v2"};
  EntryPoint<uint64_t, uint8_t, size_t, Handle> fill{"cuMemsetD8Async"};

  EntryPoint<Handle *, const void *, int *, void **, unsigned, int *, void **,
             unsigned>
      loadLibrary{"cuLibraryLoadData"};
  EntryPoint<Handle> unloadLibrary{"cuLibraryUnload"};
  EntryPoint<Handle *, Handle, const char *> getKernel{"cuLibraryGetKernel"};
  EntryPoint<Handle *, Handle> getFunction{"cuKernelGetFunction"};
  EntryPoint<Handle, int, int> setFunctionAttribute{"cuFuncSetAttribute"};
  EntryPoint<int *, Handle, const LaunchConfig *> countResidentClusters{
      "cuOccupancyMaxActiveClusters"};
  EntryPoint<EncodedTensorMap *, int, uint32_t, uint64_t, const uint64_t *,
             const uint64_t *, const uint32_t *, const uint32_t *, int, int,
             int, int>
      encodeTensorMap{"cuTensorMapEncodeTiled"};
  EntryPoint<const LaunchConfig *, Handle, void **, void **> launch{
      "cuLaunchKernelEx"};

  EntryPoint<Handle *, unsigned> createEvent{"cuEventCreate"};
  EntryPoint<Handle, Handle> recordEvent{"cuEventRecord"};
  EntryPoint<float *, Handle, Handle> getElapsedTime{"cuEventElapsedTime"};
  EntryPoint<Handle> destroyEvent{"cuEventDestroy_v2"};

  EntryPoint<Handle, int> beginCapture{"cuStreamBeginCapture_v2"};
  EntryPoint<Handle, int *> queryCapture{"cuStreamIsCapturing"};
  EntryPoint<Handle, int *, uint64_t *, Handle *, const Handle **, size_t *>
      describeCapture{"cuStreamGetCaptureInfo_v2"};
  EntryPoint<Handle, Handle *> endCapture{"cuStreamEndCapture"};
  EntryPoint<Handle> destroyGraph{"cuGraphDestroy"};
  EntryPoint<Handle *, Handle, uint64_t> instantiateGraph{
      "cuGraphInstantiateWithFlags"};
  EntryPoint<Handle, Handle> launchGraph{"cuGraphLaunch"};
  EntryPoint<Handle> destroyGraphInstance{"cuGraphExecDestroy"};
};

const Driver &getDriver();

} // namespace qgemm::cuda

#endif // QGEMM_RUNTIME_DRIVER_H
