//===- FakeDriver.cpp - A strict CUDA driver that runs nothing ------------===//

#include "FakeDriver.h"

#include "qgemm/Runtime/Driver.h"

#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <span>

using namespace qgemm;
using test::getFakeDriver;

test::FakeDriver &test::getFakeDriver() {
  static const char *version = std::getenv("FAKE_DRIVER_VERSION");
  static FakeDriver driver{.isRecording = false,
                           .version = version ? std::stoi(version) : 13000};
  return driver;
}

namespace {
enum Code {
  Success = 0,
  InvalidValue = 1,
  NotInitialized = 3,
  InvalidDevice = 101,
  InvalidImage = 200,
  InvalidContext = 201,
  UnsupportedPtxVersion = 222,
  InvalidHandle = 400,
  NotReady = 600,
  UnsupportedInCapture = 900,
  InvalidClusterSize = 912,
  Injected = 999
};

/// What every handle points to.
struct Object {
  int device = 0;
  /// What was current when it was made.
  Object *context = nullptr;
  /// Of a library, a kernel or a function.
  std::string image{};
  int sharedLimit = 48 << 10;
  /// Of a context.
  bool isGreen = false;
  int multiprocessors = 132;
  int largestCluster = 8;
};

struct Allocation {
  int device;
  size_t bytes;
};

/// What a call needs. Each implies those before it.
enum class Needs : uint8_t { Driver, Context, NoCapture };

struct State {
  std::mutex mutex;
  bool isInitialized = false;
  std::array<Object, 2> contexts{{{0}, {1}}};
  std::deque<Object> objects;
  std::map<uint64_t, Allocation> allocations;
  Object *capturing = nullptr;
  uint64_t captures = 0;
};
} // namespace

static State state;
static thread_local std::vector<Object *> contextStack;

static Object *getContext() {
  return contextStack.empty() ? nullptr : contextStack.back();
}

void *test::makePartition(int device, int multiprocessors, int largestCluster) {
  return &state.objects.emplace_back(Object{.device = device,
                                            .isGreen = true,
                                            .multiprocessors = multiprocessors,
                                            .largestCluster = largestCluster});
}

void *test::makeContext(int device) {
  return &state.objects.emplace_back(Object{device});
}

static const Object *getParent(const Object *context) {
  return context->isGreen ? &state.contexts.at(context->device) : context;
}

static bool isForeign(const Object *object) {
  return object && getParent(object->context) != getParent(getContext());
}

/// Where work on `stream` runs.
static Object *getContextOf(void *stream) {
  return stream ? static_cast<Object *>(stream)->context : getContext();
}

static int checkImage(std::string_view image) {
  int version = getFakeDriver().version;
  if (image.starts_with("\177ELF"))
    return image.at(8) >= 8 && version < 13000 ? InvalidImage : Success;
  // PTX 8.4 came with CUDA 12.4.
  if (size_t place = image.find(".version 8."); place != image.npos)
    return 12000 + 10 * (image.at(place + 11) - '0') > version
               ? UnsupportedPtxVersion
               : Success;
  return image.starts_with("damaged") ? InvalidImage : Success;
}

static unsigned getClusterSize(const cuda::LaunchConfig &config) {
  for (auto [id, value] : std::span(config.attributes, config.attributeCount))
    if (id == cuda::LaunchAttribute::clusterDimension)
      return value[0];
  return 1;
}

static bool fits(const cuda::LaunchConfig &config) {
  return std::cmp_less_equal(getClusterSize(config),
                             getContextOf(config.stream)->largestCluster);
}

static int succeed() { return Success; }

/// Records a call, and runs `body` unless the call is illegal or must fail.
template <typename Body = int()>
static int call(const char *name, Needs needs, Body &&body = succeed) {
  std::scoped_lock lock(state.mutex);
  if (test::FakeDriver &driver = getFakeDriver(); driver.isRecording) {
    driver.calls.emplace_back(name);
    if (driver.calls.size() - 1 == driver.failingCall)
      return Injected;
  }
  if (!state.isInitialized)
    return NotInitialized;
  if (needs >= Needs::Context && !getContext())
    return InvalidContext;
  if (needs >= Needs::NoCapture && state.capturing)
    return UnsupportedInCapture;
  return body();
}

static int create(Object **handle, std::string image = {}) {
  *handle = &state.objects.emplace_back(
      Object{getContext()->device, getContext(), std::move(image)});
  return Success;
}

/// Null unless one allocation holds all of those bytes.
static const Allocation *findAllocation(uint64_t address, size_t bytes) {
  auto after = state.allocations.upper_bound(address);
  if (after == state.allocations.begin())
    return nullptr;
  const auto &[start, allocation] = *std::prev(after);
  return address + bytes <= start + allocation.bytes ? &allocation : nullptr;
}

/// Gives `write` the card's memory, as work on `stream`.
template <typename Write>
static int enqueue(const char *name, void *target, size_t bytes, Object *stream,
                   Write write) {
  return call(name, Needs::NoCapture, [&] {
    if (isForeign(stream))
      return InvalidHandle;
    if (!findAllocation(reinterpret_cast<uint64_t>(target), bytes))
      return InvalidValue;
    write();
    getFakeDriver().context = getContextOf(stream);
    return Success;
  });
}

#define SUCCEEDS(name, needs)                                                  \
  int name() { return call(#name, Needs::needs); }
#define CREATES(name)                                                          \
  int name(Object **handle) {                                                  \
    return call(#name, Needs::Context, [&] { return create(handle); });        \
  }
#define USES(name, needs)                                                      \
  int name(Object *object) {                                                   \
    return call(#name, Needs::needs,                                           \
                [&] { return isForeign(object) ? InvalidHandle : Success; });  \
  }

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
static int getSharedLimit() {
  int capability = getFakeDriver().capability;
  int kibibytes = capability == 80                        ? 163
                  : capability == 90 || capability == 100 ? 227
                                                          : 99;
  return kibibytes << 10;
}

extern "C" {
SUCCEEDS(cuDeviceGetName, Driver)
CREATES(cuStreamCreate)
USES(cuStreamSynchronize, NoCapture)
USES(cuStreamDestroy_v2, Context)
SUCCEEDS(cuLibraryUnload, NoCapture)
CREATES(cuEventCreate)
USES(cuEventRecord, Context)
SUCCEEDS(cuEventElapsedTime, Context)
USES(cuEventDestroy_v2, Context)
SUCCEEDS(cuGraphDestroy, Driver)
CREATES(cuGraphInstantiateWithFlags)
USES(cuGraphLaunch, NoCapture)
USES(cuGraphExecDestroy, Context)

int cuGetErrorString(int code, const char **text) {
  *text = code == Injected ? "injected" : "illegal";
  return Success;
}

int cuInit() {
  {
    std::scoped_lock lock(state.mutex);
    state.isInitialized = true;
  }
  return call(__func__, Needs::Driver);
}

int cuDriverGetVersion(int *version) {
  *version = getFakeDriver().version;
  return call(__func__, Needs::Driver);
}

int cuDeviceGetCount(int *count) {
  *count = std::ssize(state.contexts);
  return call(__func__, Needs::Driver);
}

int cuDeviceGet(int *device, int ordinal) {
  return call(__func__, Needs::Driver, [&] {
    *device = ordinal;
    return ordinal >= 0 && ordinal < std::ssize(state.contexts) ? Success
                                                                : InvalidDevice;
  });
}

int cuDeviceGetAttribute(int *value, int attribute) {
  constexpr int major = 75;
  constexpr int minor = 76;
  constexpr int sharedBytesPerSm = 81;
  int capability = getFakeDriver().capability;
  *value = attribute == major              ? capability / 10
           : attribute == minor            ? capability % 10
           : attribute == sharedBytesPerSm ? getSharedLimit() + 1024
                                           : 132;
  return call(__func__, Needs::Driver);
}

int cuDevicePrimaryCtxRetain(Object **context, int device) {
  *context = &state.contexts.at(device);
  return call(__func__, Needs::Driver);
}

int cuCtxGetCurrent(Object **context) {
  *context = getContext();
  return call(__func__, Needs::Driver);
}

int cuCtxGetDevice(int *device) {
  return call(__func__, Needs::Context, [&] {
    *device = getContext()->device;
    return Success;
  });
}

int cuCtxGetId(Object *context, Object **id) {
  *id = context ? context : getContext();
  return call(__func__, Needs::Context);
}

/// It is not recorded, since old drivers lack it and so it may fail.
int cuCtxGetDevResource(Object *context, cuda::SmResource *resource) {
  resource->count = context->multiprocessors;
  return getFakeDriver().version >= 12040 ? Success : InvalidValue;
}

int cuStreamGetCtx(Object *stream, Object **context) {
  *context = getContextOf(stream);
  return call(__func__, stream ? Needs::Driver : Needs::Context);
}

int cuCtxSetCurrent(Object *context) {
  return call(__func__, Needs::Driver, [&] {
    if (!contextStack.empty())
      contextStack.pop_back();
    if (context)
      contextStack.push_back(context);
    return Success;
  });
}

int cuCtxPushCurrent_v2(Object *context) {
  return call(__func__, Needs::Driver, [&] {
    contextStack.push_back(context);
    return Success;
  });
}

int cuCtxPopCurrent_v2(Object **context) {
  return call(__func__, Needs::Context, [&] {
    *context = getContext();
    contextStack.pop_back();
    return Success;
  });
}

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
  return call(__func__, Needs::NoCapture, [&] {
    constexpr size_t alignment = 256;
    *address = reinterpret_cast<uint64_t>(
        std::aligned_alloc(alignment, (bytes / alignment + 1) * alignment));
    state.allocations[*address] = {getContext()->device, bytes};
    return Success;
  });
}

int cuMemFree_v2(void *address) {
  return call(__func__, Needs::NoCapture, [&] {
    if (state.allocations.erase(reinterpret_cast<uint64_t>(address)) == 0)
      return InvalidValue;
    std::free(address);
    return Success;
  });
}

int cuMemcpyHtoDAsync_v2(void *target, const void *source, size_t bytes,
                         Object *stream) {
  return enqueue(__func__, target, bytes, stream,
                 [&] { std::memcpy(target, source, bytes); });
}

int cuMemsetD8Async(void *target, uint8_t value, size_t bytes, Object *stream) {
  return enqueue(__func__, target, bytes, stream,
                 [&] { std::memset(target, value, bytes); });
}

int cuPointerGetAttributes(unsigned count, const int *attributes, int **values,
                           uint64_t address) {
  return call(__func__, Needs::Driver, [&] {
    constexpr int memoryType = 2;
    constexpr int deviceMemory = 2;
    constexpr int deviceOrdinal = 9;
    const Allocation *found = findAllocation(address, 1);
    for (unsigned index = 0; index < count; ++index)
      if (attributes[index] == memoryType)
        *values[index] = found ? deviceMemory : 0;
      else if (attributes[index] == deviceOrdinal)
        *values[index] = found ? found->device : -2;
      else
        return InvalidValue;
    return Success;
  });
}

int cuLibraryLoadData(Object **library, const char *image) {
  return call(__func__, Needs::NoCapture,
              [&] { return create(library, image); });
}

/// Loading is lazy, so this is what finds bad code.
int cuLibraryGetKernel(Object **kernel, Object *library) {
  *kernel = library;
  return call(__func__, Needs::Driver,
              [&] { return checkImage(library->image); });
}

int cuKernelGetFunction(Object **function, Object *kernel) {
  return call(__func__, Needs::Context,
              [&] { return create(function, kernel->image); });
}

int cuFuncSetAttribute(Object *function, int, int sharedBytes) {
  return call(__func__, Needs::Context, [&] {
    if (sharedBytes > getSharedLimit())
      return InvalidValue;
    function->sharedLimit = sharedBytes;
    return Success;
  });
}

int cuOccupancyMaxActiveClusters(int *count, Object *,
                                 const cuda::LaunchConfig *config) {
  *count = fits(*config) ? getFakeDriver().residentClusters : 0;
  return call(__func__, Needs::Context);
}

int cuTensorMapEncodeTiled(uint64_t map, int, uint32_t, uint64_t address) {
  return call(__func__, Needs::Context, [&] {
    return map % 64 == 0 && address % 16 == 0 ? Success : InvalidValue;
  });
}

int cuStreamBeginCapture_v2(Object *stream) {
  return call(__func__, Needs::NoCapture, [&] {
    state.capturing = stream;
    ++state.captures;
    return stream ? Success : UnsupportedInCapture;
  });
}

int cuStreamIsCapturing(Object *stream, int *status) {
  return call(__func__, stream ? Needs::Driver : Needs::Context, [&] {
    *status = stream && stream == state.capturing;
    return Success;
  });
}

int cuStreamGetCaptureInfo_v2(Object *stream, int *status, uint64_t *id,
                              Object **, const size_t **nodes, size_t *count) {
  *id = state.captures;
  *nodes = &getFakeDriver().nodes;
  *count = getFakeDriver().dependencies;
  return cuStreamIsCapturing(stream, status);
}

int cuStreamEndCapture(Object *, Object **graph) {
  // Even a failure ends it.
  state.capturing = nullptr;
  return call(__func__, Needs::Context, [&] { return create(graph); });
}

int cuStreamQuery() {
  return getFakeDriver().hangs ? NotReady : call(__func__, Needs::NoCapture);
}

int cuLaunchKernelEx(const cuda::LaunchConfig *config, Object *function) {
  return call(__func__, Needs::Context, [&] {
    if (isForeign(function) || isForeign(static_cast<Object *>(config->stream)))
      return InvalidHandle;
    if (config->grid[0] == 0 ||
        static_cast<int>(config->sharedBytes) > function->sharedLimit)
      return InvalidValue;
    if (!fits(*config))
      return InvalidClusterSize;
    test::FakeDriver &driver = getFakeDriver();
    if (!driver.isRecording)
      return Success;
    ++driver.nodes;
    driver.blocks = config->grid[0];
    driver.sharedBytes = config->sharedBytes;
    driver.attributes.clear();
    for (unsigned index = 0; index < config->attributeCount; ++index)
      driver.attributes.push_back(config->attributes[index].id);
    driver.device = function->device;
    driver.image = function->image;
    driver.clusterSize = getClusterSize(*config);
    driver.context = getContextOf(config->stream);
    return Success;
  });
}
}
// NOLINTEND(readability-identifier-naming)
