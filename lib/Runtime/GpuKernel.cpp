//===- GpuKernel.cpp - A compiled kernel, loaded on a card ----------------===//

#include "qgemm/Runtime/GpuKernel.h"

#include "qgemm/Base/Architecture.h"

#include <algorithm>
#include <bit>

using namespace qgemm;
using cuda::getDriver;

namespace {
/// The driver's description of a launch, with the attributes that it points to.
class LaunchShape {
public:
  LaunchShape(const KernelInfo &info, unsigned blocks, int clusterSize,
              cuda::Handle stream, Ordering ordering)
      : config{.grid = {blocks, 1, 1},
               .block = {static_cast<unsigned>(info.threads), 1, 1},
               .sharedBytes = static_cast<unsigned>(info.sharedBytes),
               .stream = stream,
               .attributes = attributes.data(),
               .attributeCount = 0},
        dependent(startsEarly(info, ordering)) {
    if (clusterSize > 1)
      attributes[config.attributeCount++] = {
          cuda::LaunchAttribute::clusterDimension,
          {static_cast<unsigned>(clusterSize), 1, 1}};
    if (dependent)
      attributes[config.attributeCount++] = {
          cuda::LaunchAttribute::programmaticStreamSerialization, {1}};
  }
  LaunchShape(const LaunchShape &) = delete;
  LaunchShape &operator=(const LaunchShape &) = delete;

  const cuda::LaunchConfig *get() const { return &config; }
  bool isDependent() const { return dependent; }
  void setSharedBytes(int bytes) { config.sharedBytes = bytes; }

private:
  std::array<cuda::LaunchAttribute, 2> attributes{};
  cuda::LaunchConfig config;
  bool dependent;
};
} // namespace

Result<std::unique_ptr<GpuKernel>> GpuKernel::load(Gpu &gpu,
                                                   const KernelImage &image) {
  std::unique_ptr<GpuKernel> kernel(
      new GpuKernel(gpu.getProperties(), image.info));
  Status status = gpu.whileCurrent(nullptr, [&]() -> Status {
    Result<std::unique_ptr<GpuLibrary>> library = GpuLibrary::load(gpu, image);
    if (library.failed())
      return library.getFailure();
    kernel->library = std::move(*library);
    Result<const Instance *> instance = kernel->getInstance();
    return instance.failed() ? instance.getFailure() : Status{};
  });
  if (status.failed())
    return status.getFailure();
  return kernel;
}

Result<const GpuKernel::Instance *> GpuKernel::getInstance() const {
  uint64_t context = 0;
  if (Status status = getDriver().getContextId(nullptr, &context);
      status.failed())
    return status.getFailure();
  if (const auto *known = last.load(); known && known->first == context)
    return &known->second;
  std::scoped_lock lock(mutex);
  auto found = instances.find(context);
  if (found == instances.end()) {
    Result<Instance> instance = instantiate();
    if (instance.failed())
      return instance.getFailure();
    found = instances.emplace(context, std::move(*instance)).first;
  }
  last = &*found;
  return &found->second;
}

/// Those of the current context.
static Result<int> countMultiprocessors(const GpuProperties &card) {
  cuda::Handle context = nullptr;
  if (Status status = getDriver().getContext(&context); status.failed())
    return status.getFailure();
  // A driver that cannot say has no green contexts.
  constexpr int smResource = 1;
  cuda::SmResource share{};
  return getDriver().getContextResource.getCode(context, &share, smResource)
             ? card.multiprocessors
             : static_cast<int>(share.count);
}

Result<GpuKernel::Instance> GpuKernel::instantiate() const {
  Result<int> multiprocessors = countMultiprocessors(card);
  if (multiprocessors.failed())
    return multiprocessors.getFailure();
  Instance instance;
  for (const KernelInfo *each : {info.prologue.get(), &info}) {
    if (!each)
      continue;
    Result<cuda::Handle> function = library->getFunction(each->name);
    if (function.failed())
      return function.getFailure();
    instance.entries.push_back({&card, each, *function});
    if (Status status = instance.entries.back().configure(*multiprocessors);
        status.failed())
      return status.getFailure();
  }
  return instance;
}

/// Names the remedy if the card has less shared memory than an older one had.
static Status explainShared(const Status &refusal, int bytes,
                            const GpuProperties &card) {
  const Architecture *own = chooseArchitecture(card.capability);
  if (!own || bytes <= own->getSharedLimit(1))
    return refusal;
  return refuse("a kernel takes " + std::to_string(bytes) +
                " bytes of shared memory, more than the " + card.name +
                " has; compile it for " + std::string(own->name));
}

int GpuKernel::Instance::Entry::getUnsharedBytes() const {
  constexpr int reservedBytes = 1024;
  constexpr int allocationBytes = 128;
  return std::max(info->sharedBytes,
                  card->sharedBytesPerSm / 2 - reservedBytes + allocationBytes);
}

// After another GEMM or a route, SMs come free one by one, and the first would
// take two of these blocks each, and be twice as slow. A row kernel that is no
// bridge lets the next launch in when all are free, and this kernel's own last
// launch has a block on each.
bool GpuKernel::Instance::Entry::shouldSpread(int blocks, bool isBridge) const {
  static thread_local const Entry *lastOnAllSms = nullptr;
  bool isGemm = info->signature.find(Operand::B);
  const Entry *last = std::exchange(
      lastOnAllSms,
      isGemm || isBridge || info->signature.routes() ? this : nullptr);
  return isGemm && last && last != this &&
         blocks <= residentClusters * info->clusterSize;
}

Status GpuKernel::Instance::Entry::configure(int multiprocessors) {
  const cuda::Driver &driver = getDriver();
  constexpr int maxDynamicSharedBytes = 8;
  if (Status status = driver.setFunctionAttribute(
          function, maxDynamicSharedBytes, getUnsharedBytes());
      status.failed())
    return explainShared(status, info->sharedBytes, *card);

  auto count = [&](int size, int sharedBytes, int &clusters) -> Status {
    clusters = multiprocessors / size;
    if (size == 1 || clusters == 0)
      return {};
    // A cluster must lie within one GPC, which can leave SMs unused.
    constexpr int invalidClusterSize = 912;
    int fitting = 0;
    LaunchShape shape(*info, size, size, nullptr, Ordering::Full);
    shape.setSharedBytes(sharedBytes);
    int code =
        driver.countResidentClusters.getCode(&fitting, function, shape.get());
    clusters = code == 0 ? std::min(clusters, fitting) : 0;
    return code == invalidClusterSize
               ? Status{}
               : driver.countResidentClusters.check(code);
  };
  if (info->clusterSize == 1 && info->band > 1)
    for (int size = 2; size < std::ssize(residentBands); ++size)
      if (Status status = count(size, getUnsharedBytes(), residentBands[size]);
          status.failed())
        return status;
  return count(info->clusterSize, info->sharedBytes, residentClusters);
}

Status GpuKernel::Instance::checkFits() const {
  for (const Entry &entry : entries)
    if (entry.residentClusters == 0)
      return refuse("a cluster of " + std::to_string(entry.info->clusterSize) +
                    " of this kernel's blocks does not fit the SMs at hand");
  return {};
}

static Status encode(const TensorMap &map, cuda::EncodedTensorMap &encoded) {
  // A copy only moves bits, so the unsigned types serve. They are numbered by
  // width, except that the signed 32-bit type comes before the 64-bit one.
  int dataType = std::countr_zero(static_cast<unsigned>(map.elementBytes)) +
                 (map.elementBytes == 8 ? 1 : 0);
  // 0 is no swizzle, and 1, 2 and 3 are 32, 64 and 128 bytes.
  auto swizzle =
      static_cast<int>(std::bit_width(static_cast<unsigned>(map.swizzle / 32)));
  constexpr int noInterleave = 0;
  constexpr int promoteTo256Bytes = 3;
  constexpr int fillWithZeros = 0;
  std::array extents{static_cast<uint64_t>(map.columns),
                     static_cast<uint64_t>(map.rows),
                     static_cast<uint64_t>(map.planes)};
  std::array strides{static_cast<uint64_t>(map.rowStride),
                     static_cast<uint64_t>(map.planeStride)};
  std::array box{static_cast<uint32_t>(map.boxColumns),
                 static_cast<uint32_t>(map.boxRows), uint32_t{1}};
  std::array<uint32_t, 3> steps{1, 1, 1};
  unsigned rank = map.planes > 0 ? 3 : 2;
  return getDriver().encodeTensorMap(&encoded, dataType, rank, map.address,
                                     extents.data(), strides.data(), box.data(),
                                     steps.data(), noInterleave, swizzle,
                                     promoteTo256Bytes, fillWithZeros);
}

Status GpuKernel::Instance::Entry::launch(const LaunchArguments &arguments,
                                          cuda::Handle stream,
                                          Ordering ordering) const {
  Result<Launch> launch = describeLaunch(*info, arguments, residentClusters,
                                         card->memoryBytesPerSecond, ordering);
  if (launch.failed())
    return launch.getFailure();
  if (launch->blocks == 0)
    return {};

  std::array<cuda::EncodedTensorMap, maxKernelOperands * 2> maps;
  size_t mapCount = 0;
  // Kept from one launch to the next, to spare an allocation.
  static thread_local std::vector<void *> pointers;
  pointers.clear();
  for (ParameterValue &value : launch->parameters) {
    if (auto *map = std::get_if<TensorMap>(&value)) {
      cuda::EncodedTensorMap &encoded = maps.at(mapCount++);
      if (Status status = encode(*map, encoded); status.failed())
        return status;
      pointers.push_back(&encoded);
    } else {
      pointers.push_back(
          std::visit([](auto &scalar) -> void * { return &scalar; }, value));
    }
  }
  int clusterSize = info->clusterSize > 1
                        ? info->clusterSize
                        : chooseClusterSize(*info, arguments.m, launch->blocks,
                                            residentBands);
  LaunchShape shape(*info, launch->blocks, clusterSize, stream, ordering);
  if (shouldSpread(launch->blocks, bridges(*info, arguments.m, ordering)) &&
      shape.isDependent())
    shape.setSharedBytes(getUnsharedBytes());
  return getDriver().launch(shape.get(), function, pointers.data(), nullptr);
}

Status GpuKernel::Instance::launch(const LaunchArguments &arguments,
                                   cuda::Handle stream,
                                   Ordering ordering) const {
  for (const Entry &entry : entries) {
    if (Status status = entry.launch(arguments, stream, ordering);
        status.failed())
      return status;
    // A prologue writes no weights, so what follows may start beside it.
    ordering = Ordering::Dependent;
  }
  return {};
}
