//===- GpuDevice.cpp - The device that is a real card ---------------------===//

#include "qgemm/Harness/GpuDevice.h"

#include "qgemm/Compiler/Compiler.h"
#include "qgemm/Runtime/GpuLayer.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/HostMemory.h"

using namespace llvm;
using namespace qgemm;
using cuda::getDriver;

static Expected<uint64_t> allocateOnCard(size_t bytes) {
  uint64_t address = 0;
  Status status = getDriver().allocate(&address, bytes);
  if (!status.failed())
    return address;
  Failure failure = status.getFailure();
  failure.message = formatv("cannot take {0} of the card's memory: {1}",
                            formatBytes(bytes), failure.message);
  return toError(Status(failure));
}

static void freeWhenIdle(Gpu &gpu, uint64_t address) {
  // Freeing waits for the card with no time limit. A failure of this wait is
  // kept, and the next one reports it.
  if (!gpu.synchronize().failed())
    gpu.release([&] { return getDriver().free(address); });
}

namespace {
/// Brings its own scratch space, unless the caller does.
class LoadedKernel : public DeviceKernel {
public:
  LoadedKernel(Gpu &gpu, std::unique_ptr<GpuKernel> kernel,
               const GpuKernel::Instance &instance, std::string log)
      : gpu(gpu), kernel(std::move(kernel)), instance(instance),
        log(std::move(log)) {}
  ~LoadedKernel() override {
    for (uint64_t address : scratches)
      freeWhenIdle(gpu, address);
  }

  Error launch(const LaunchArguments &arguments, Ordering ordering) override {
    LaunchArguments complete = arguments;
    if (Error error = provideScratch(complete))
      return error;
    return toError(instance.launch(complete, gpu.getStream(), ordering));
  }
  std::string getLog() const override { return log; }

private:
  Error provideScratch(LaunchArguments &arguments) {
    const KernelInfo &info = kernel->getInfo();
    if (arguments.scratch != 0 || info.scratchBytes == 0 ||
        checkSizes(info.signature, arguments.m).failed())
      return Error::success();
    if (int64_t bytes = countScratchBytes(info, arguments.m);
        bytes > scratchBytes) {
      uint64_t address = 0;
      if (Error error = allocateOnCard(bytes).moveInto(address))
        return error;
      scratches.push_back(address);
      if (Error error = toError(getDriver().fill(
              address, 0, scratchCounterBytes, gpu.getStream())))
        return error;
      scratchBytes = bytes;
    }
    arguments.scratch = scratches.empty() ? 0 : scratches.back();
    return Error::success();
  }

  Gpu &gpu;
  std::unique_ptr<GpuKernel> kernel;
  const GpuKernel::Instance &instance;
  std::string log;
  /// Graphs may still use those before the last.
  std::vector<uint64_t> scratches;
  int64_t scratchBytes = 0;
};

class GpuDevice : public Device {
public:
  explicit GpuDevice(std::unique_ptr<Gpu> gpu) : gpu(std::move(gpu)) {}

  std::string getName() const override { return gpu->getProperties().name; }
  Gpu *getGpu() override { return gpu.get(); }

  Expected<uint64_t> allocate(size_t bytes) override {
    return allocateOnCard(bytes);
  }
  void release(uint64_t address) override { freeWhenIdle(*gpu, address); }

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
    return loadKernel(*gpu, *image);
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
  const GpuProperties &card = (*gpu)->getProperties();
  if (Error error = toError(checkRunsOn(getArchitectures().front().name, card)))
    return makeRunFailure("{0}", toString(std::move(error)));
  return std::make_unique<GpuDevice>(std::move(*gpu));
}

CompileOptions qgemm::aimAtCard(StringRef arch) {
  CompileOptions options;
  if (!arch.empty())
    options.arch = arch;
  Result<GpuProperties> card = Gpu::probe();
  if (card.failed() || !chooseArchitecture(card->capability))
    return options;
  if (arch.empty())
    options.arch = chooseArchitecture(card->capability)->name;
  if (auto found = findArchitecture(options.arch);
      !found.failed() && (*found)->runsOn(card->capability))
    options.card = {card->capability, card->multiprocessors};
  return options;
}

Expected<std::unique_ptr<DeviceKernel>>
qgemm::loadKernel(Gpu &gpu, const GpuImage &image) {
  if (Error error =
          toError(checkRunsOn(image.architecture->name, gpu.getProperties())))
    return error;
  std::unique_ptr<GpuKernel> kernel;
  if (Error error = toExpected(GpuKernel::load(gpu, image)).moveInto(kernel))
    return error;
  const GpuKernel::Instance *instance = nullptr;
  if (Error error = toError(gpu.whileCurrent(gpu.getStream(), [&]() -> Status {
        Result<const GpuKernel::Instance *> found = kernel->getInstance();
        if (found.failed())
          return found.getFailure();
        instance = *found;
        return instance->checkFits();
      })))
    return error;
  std::string compiled = kernel->getLog();
  return std::make_unique<LoadedKernel>(gpu, std::move(kernel), *instance,
                                        compiled.empty() ? image.log
                                                         : compiled);
}

Expected<std::unique_ptr<DeviceKernel>>
qgemm::loadKernel(Gpu &gpu, const KernelQueue::Entry &entry) {
  if (!entry.image)
    return makeInputError("{0}", StringRef(entry.failure).rtrim());
  return loadKernel(gpu, *entry.image);
}
