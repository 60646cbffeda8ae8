//===- Gpu.cpp - A card and a stream on it --------------------------------===//

#include "qgemm/Runtime/Gpu.h"

#include <map>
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
  constexpr int sharedBytesPerSm = 81;
  GpuProperties properties{.name = name.data(),
                           .capability = 10 * get(major) + get(minor),
                           .multiprocessors = get(multiprocessors),
                           .sharedBytesPerSm = get(sharedBytesPerSm),
                           .clockHertz = 1e3 * get(clockKilohertz),
                           // Memory transfers on both edges of its clock.
                           .memoryBytesPerSecond = 2e3 * get(memoryKilohertz) *
                                                   get(memoryBusBits) / 8};
  int version = 0;
  if (!status.failed())
    status = driver.getVersion(&version);
  if (status.failed())
    return status.getFailure();
  properties.driverRelease = version / 1000 * 10 + version % 1000 / 10;
  return properties;
}

Result<int> Gpu::count() {
  const cuda::Driver &driver = cuda::getDriver();
  if (Status status = driver.init(0); status.failed())
    return status.getFailure();
  int cards = 0;
  if (Status status = driver.countDevices(&cards); status.failed())
    return status.getFailure();
  return cards;
}

Result<GpuProperties> Gpu::probe() {
  if (Result<int> cards = count(); cards.failed())
    return cards.getFailure();
  int device = 0;
  if (Status status = cuda::getDriver().getDevice(&device, 0); status.failed())
    return status.getFailure();
  return queryProperties(device);
}

Result<std::unique_ptr<Gpu>> Gpu::attach(int ordinal) {
  const cuda::Driver &driver = cuda::getDriver();
  Result<int> cards = count();
  if (cards.failed())
    return cards.getFailure();
  if (ordinal >= *cards)
    return refuse("there is no device " + std::to_string(ordinal) + ": " +
                  std::to_string(*cards) + " are visible");
  int device = 0;
  if (Status status = driver.getDevice(&device, ordinal); status.failed())
    return status.getFailure();
  Result<GpuProperties> properties = queryProperties(device);
  if (properties.failed())
    return properties.getFailure();

  std::unique_ptr<Gpu> gpu(new Gpu);
  gpu->properties = *properties;
  gpu->device = device;
  // The process keeps the primary context: it is shared, and slow to rebuild.
  if (Status status = driver.retainContext(&gpu->primary, device);
      status.failed())
    return status.getFailure();
  return gpu;
}

Result<std::unique_ptr<Gpu>> Gpu::open() {
  Result<std::unique_ptr<Gpu>> attached = attach(0);
  if (attached.failed())
    return attached;
  std::unique_ptr<Gpu> gpu = std::move(*attached);
  const cuda::Driver &driver = cuda::getDriver();
  if (Status status = driver.setContext(gpu->primary); status.failed())
    return status.getFailure();

  constexpr unsigned nonBlocking = 1;
  cuda::Handle stream = nullptr;
  if (Status status = driver.createStream(&stream, nonBlocking);
      status.failed())
    return status.getFailure();
  gpu->stream = gpu->own(stream, driver.destroyStream);
  return gpu;
}

Result<Gpu *> Gpu::share(int ordinal) {
  // Layers may be destroyed after static objects are.
  static std::mutex mutex;
  static auto &cards = *new std::map<int, std::unique_ptr<Gpu>>;
  std::scoped_lock lock(mutex);
  if (!cards.contains(ordinal)) {
    Result<std::unique_ptr<Gpu>> gpu = attach(ordinal);
    if (gpu.failed())
      return gpu.getFailure();
    cards[ordinal] = std::move(*gpu);
  }
  return cards[ordinal].get();
}

Result<int> Gpu::findCard(cuda::Handle context) {
  int card = 0;
  Status status = within(
      context, [&] { return cuda::getDriver().getContextDevice(&card); });
  if (status.failed())
    return status.getFailure();
  return card;
}

Result<cuda::Handle> Gpu::findContext(cuda::Handle stream) const {
  // Null, and the names of the legacy and the per-thread stream.
  bool isDefault = reinterpret_cast<uintptr_t>(stream) <= 2;
  const cuda::Driver &driver = cuda::getDriver();
  cuda::Handle context = nullptr;
  if (Status status = isDefault ? driver.getContext(&context)
                                : driver.getStreamContext(stream, &context);
      status.failed())
    return status.getFailure();
  if (!context || context == primary)
    return primary;
  Result<int> card = findCard(context);
  if (card.failed())
    return card.getFailure();
  if (*card == device)
    return context;
  if (isDefault)
    return primary;
  return refuse("the stream is on device " + std::to_string(*card) +
                ", but the operands are on device " + std::to_string(device));
}

Result<std::optional<int>> Gpu::findOwner(uint64_t address,
                                          cuda::Handle stream) {
  constexpr int memoryType = 2;
  constexpr int deviceOrdinal = 9;
  constexpr unsigned deviceMemory = 2;
  constexpr int notInitialized = 3;
  constexpr int stubLibrary = 34;
  constexpr int noDevice = 100;
  // The driver leaves these alone for an address that it does not know.
  unsigned type = 0;
  int ordinal = 0;
  std::array attributes{memoryType, deviceOrdinal};
  std::array<void *, attributes.size()> values{&type, &ordinal};
  const auto &query = cuda::getDriver().getPointerAttributes;
  int code = query.getCode(attributes.size(), attributes.data(), values.data(),
                           address);
  if (code != 0 && query.isPresent() && code != notInitialized &&
      code != stubLibrary && code != noDevice)
    return query.check(code).getFailure();
  if (type != 0 || code != 0 || !stream)
    return type == deviceMemory ? std::optional(ordinal) : std::nullopt;

  // What a graph allocates is unknown to the driver until that graph runs.
  const cuda::Driver &driver = cuda::getDriver();
  int capture = 0;
  if (Status status = driver.queryCapture(stream, &capture); status.failed())
    return status.getFailure();
  if (capture == 0)
    return std::optional<int>();
  cuda::Handle context = nullptr;
  if (Status status = driver.getStreamContext(stream, &context);
      status.failed())
    return status.getFailure();
  Result<int> card = findCard(context);
  if (card.failed())
    return card.getFailure();
  return std::optional(*card);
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
  if (Status status = within(primary, call); status.failed())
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
