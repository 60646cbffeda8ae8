//===- Gpu.cpp - A card and a stream on it --------------------------------===//

#include "qgemm/Runtime/Gpu.h"

#include <thread>

using namespace qgemm;

static Result<GpuProperties> queryProperties(int device) {
  const cuda::Driver &driver = cuda::getDriver();
  std::array<char, 256> name{};
  Status status = driver.getDeviceName(name.data(), name.size() - 1, device);
  auto get = [&](int attribute) {
    int value = 0;
    if (!status.failed())
      status = driver.getDeviceAttribute(&value, attribute, device);
    return value;
  };
  constexpr int clockKilohertz = 13;
  constexpr int multiprocessors = 16;
  constexpr int memoryKilohertz = 36;
  constexpr int memoryBusBits = 37;
  constexpr int major = 75;
  constexpr int minor = 76;
  GpuProperties properties{.name = name.data(),
                           .capability = 10 * get(major) + get(minor),
                           .multiprocessors = get(multiprocessors),
                           .clockHertz = 1e3 * get(clockKilohertz),
                           // Memory transfers on both edges of its clock.
                           .memoryBytesPerSecond = 2e3 * get(memoryKilohertz) *
                                                   get(memoryBusBits) / 8};
  if (status.failed())
    return status.getFailure();
  return properties;
}

Result<std::unique_ptr<Gpu>> Gpu::open() {
  const cuda::Driver &driver = cuda::getDriver();
  if (Status status = driver.init(0); status.failed())
    return status.getFailure();
  int device = 0;
  if (Status status = driver.getDevice(&device, 0); status.failed())
    return status.getFailure();
  Result<GpuProperties> properties = queryProperties(device);
  if (properties.failed())
    return properties.getFailure();

  std::unique_ptr<Gpu> gpu(new Gpu);
  gpu->properties = *properties;
  // The process keeps the primary context: it is shared, and slow to rebuild.
  if (Status status = driver.retainContext(&gpu->context, device);
      status.failed())
    return status.getFailure();
  if (Status status = gpu->makeCurrent(); status.failed())
    return status.getFailure();

  constexpr unsigned nonBlocking = 1;
  cuda::Handle stream = nullptr;
  if (Status status = driver.createStream(&stream, nonBlocking);
      status.failed())
    return status.getFailure();
  gpu->stream = gpu->own(stream, driver.destroyStream);
  return gpu;
}

Status Gpu::makeCurrent() const {
  return cuda::getDriver().setContext(context);
}

Status Gpu::synchronize() {
  if (Status status = getHealth(); status.failed())
    return status;
  // The driver's own wait has no time limit.
  constexpr int notReady = 600;
  const auto &query = cuda::getDriver().queryStream;
  auto deadline = std::chrono::steady_clock::now() + patience;
  int code = query.getCode(getStream());
  for (; code == notReady; code = query.getCode(getStream())) {
    if (std::chrono::steady_clock::now() > deadline)
      return lose(fail("the GPU did not finish within " +
                       std::to_string(patience.count()) + " s"));
    std::this_thread::yield();
  }
  return code == 0 ? Status{} : lose(query.check(code));
}

Gpu::Owned Gpu::own(cuda::Handle handle,
                    const cuda::EntryPoint<cuda::Handle> &destroy) {
  return {handle, [this, &destroy](cuda::Handle owned) {
            release([&] { return destroy(owned); });
          }};
}

void Gpu::release(const std::function<Status()> &call) {
  if (getHealth().failed())
    return;
  if (Status status = call(); status.failed())
    (void)lose(status);
}

Status Gpu::getHealth() {
  std::scoped_lock lock(healthMutex);
  return health;
}

Status Gpu::lose(const Status &reason) {
  std::scoped_lock lock(healthMutex);
  return health = reason;
}
