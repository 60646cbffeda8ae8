//===- GpuDevice.cpp - The device that is a real card ---------------------===//

#include "qgemm/Runner/GpuDevice.h"

#include "qgemm/Runner/Assembler.h"
#include "qgemm/Runtime/GpuKernel.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/HostMemory.h"
#include "qgemm/Target/Compiler.h"

using namespace llvm;
using namespace qgemm;
using cuda::getDriver;

namespace {
class LoadedKernel : public DeviceKernel {
public:
  LoadedKernel(Gpu &gpu, GpuKernel kernel, std::string log)
      : gpu(gpu), kernel(std::move(kernel)), log(std::move(log)) {}

  Error launch(const LaunchArguments &arguments, Ordering ordering) override {
    return toError(kernel.launch(arguments, gpu.getStream(), ordering));
  }
  std::string getLog() const override { return log + kernel.getLog(); }

private:
  Gpu &gpu;
  GpuKernel kernel;
  std::string log;
};

class GpuDevice : public Device {
public:
  explicit GpuDevice(std::unique_ptr<Gpu> gpu) : gpu(std::move(gpu)) {}

  std::string getName() const override { return gpu->getProperties().name; }
  Gpu *getGpu() override { return gpu.get(); }

  Expected<uint64_t> allocate(size_t bytes) override {
    uint64_t address = 0;
    Status status = getDriver().allocate(&address, bytes);
    if (!status.failed())
      return address;
    Failure failure = status.getFailure();
    failure.message = formatv("cannot take {0} of the card's memory: {1}",
                              formatBytes(bytes), failure.message);
    return toError(Status(failure));
  }
  void release(uint64_t address) override {
    // Freeing waits for the card with no time limit. A failure of this wait is
    // kept, and the next one reports it.
    if (!gpu->synchronize().failed())
      gpu->release([&] { return getDriver().free(address); });
  }

  Error write(uint64_t address, ArrayRef<uint8_t> from) override {
    return finish(getDriver().copyToDevice, address, from.data(), from.size());
  }
  Error read(uint64_t address, MutableArrayRef<uint8_t> into) override {
    return finish(getDriver().copyToHost, into.data(), address, into.size());
  }
  Error fill(uint64_t address, size_t bytes, uint8_t value) override {
    return finish(getDriver().fill, address, value, bytes);
  }

  Expected<std::unique_ptr<DeviceKernel>>
  load(std::shared_ptr<const Compilation> compilation) override {
    Expected<GpuImage> image = GpuImage::build(*compilation);
    if (!image)
      return image.takeError();
    return image->load(*gpu);
  }

private:
  /// Waits first, since a copy would block for ever behind a kernel that hangs.
  template <typename Call, typename... Arguments>
  Error finish(const Call &call, Arguments... arguments) {
    if (Error error = toError(gpu->synchronize()))
      return error;
    if (Error error = toError(call(arguments..., gpu->getStream())))
      return error;
    return toError(gpu->synchronize());
  }

  std::unique_ptr<Gpu> gpu;
};
} // namespace

Expected<std::unique_ptr<Device>> qgemm::openGpuDevice() {
  Expected<std::unique_ptr<Gpu>> gpu = toExpected(Gpu::open());
  if (!gpu)
    return makeRunFailure("no GPU: {0}", toString(gpu.takeError()));
  constexpr int hopper = 90;
  const GpuProperties &card = (*gpu)->getProperties();
  if (card.capability != hopper)
    return makeRunFailure("the {0} has compute capability {1}.{2}, but sm_90a "
                          "kernels need 9.0",
                          card.name, card.capability / 10,
                          card.capability % 10);
  return std::make_unique<GpuDevice>(std::move(*gpu));
}

Expected<GpuImage> GpuImage::build(const Compilation &compilation) {
  Expected<std::string> ptx = compilation.emitPtx();
  if (!ptx)
    return ptx.takeError();
  if (!findPtxas())
    return GpuImage{compilation.getKernelInfo(), *ptx, {}, *ptx};
  Expected<Assembly> assembly = assemble(*ptx);
  if (!assembly)
    return assembly.takeError();
  return GpuImage{compilation.getKernelInfo(), std::move(assembly->cubin),
                  std::move(assembly->log), std::move(*ptx)};
}

Expected<std::unique_ptr<DeviceKernel>> GpuImage::load(Gpu &gpu) const {
  Expected<GpuKernel> kernel = toExpected(GpuKernel::load(gpu, info, code));
  if (!kernel)
    return kernel.takeError();
  return std::make_unique<LoadedKernel>(gpu, std::move(*kernel), log);
}
