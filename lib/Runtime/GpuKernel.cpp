//===- GpuKernel.cpp - A compiled kernel, loaded on a card ----------------===//

#include "qgemm/Runtime/GpuKernel.h"

#include "qgemm/Runtime/Architecture.h"

#include <algorithm>
#include <bit>

using namespace qgemm;
using cuda::getDriver;

namespace {
/// The driver's description of a launch, with the attributes that it points to.
class LaunchShape {
public:
  LaunchShape(const KernelInfo &info, unsigned blocks, cuda::Handle stream,
              Ordering ordering)
      : config{.grid = {blocks, 1, 1},
               .block = {static_cast<unsigned>(info.threads), 1, 1},
               .sharedBytes = static_cast<unsigned>(info.sharedBytes),
               .stream = stream,
               .attributes = attributes.data(),
               .attributeCount = 0} {
    if (info.clusterSize > 1)
      attributes[config.attributeCount++] = {
          cuda::LaunchAttribute::clusterDimension,
          {static_cast<unsigned>(info.clusterSize), 1, 1}};
    if (ordering == Ordering::Dependent && info.overlaps)
      attributes[config.attributeCount++] = {
          cuda::LaunchAttribute::programmaticStreamSerialization, {1}};
  }
  LaunchShape(const LaunchShape &) = delete;
  LaunchShape &operator=(const LaunchShape &) = delete;

  const cuda::LaunchConfig *get() const { return &config; }

private:
  std::array<cuda::LaunchAttribute, 2> attributes{};
  cuda::LaunchConfig config;
};
} // namespace

Status GpuKernel::loadModule(Gpu &gpu, const std::string &image) {
  constexpr int infoLog = 3;
  constexpr int infoLogSize = 4;
  constexpr int errorLog = 5;
  constexpr int errorLogSize = 6;
  constexpr int verbose = 12;
  constexpr size_t longestLog = 8191;
  std::array<char, longestLog + 1> notes{};
  std::array<char, longestLog + 1> errors{};
  std::array options{infoLog, infoLogSize, errorLog, errorLogSize, verbose};
  std::array<void *, options.size()> values{
      notes.data(), std::bit_cast<void *>(longestLog), errors.data(),
      std::bit_cast<void *>(longestLog), std::bit_cast<void *>(size_t{1})};
  cuda::Handle handle = nullptr;
  Status status = getDriver().loadModule(&handle, image.c_str(), options.size(),
                                         options.data(), values.data());
  if (status.failed()) {
    Failure failure = status.getFailure();
    if (errors.front() != 0)
      failure.message += std::string("\n") + errors.data();
    return failure;
  }
  module = gpu.own(handle, getDriver().unloadModule);
  log = notes.data();
  return {};
}

Result<GpuKernel> GpuKernel::load(Gpu &gpu, KernelInfo info,
                                  const std::string &image) {
  if (Status status = gpu.makeCurrent(); status.failed())
    return status.getFailure();
  GpuKernel kernel;
  if (info.prologue)
    kernel.entries.push_back({*info.prologue});
  kernel.entries.push_back({std::move(info)});
  if (Status status = kernel.loadModule(gpu, image); status.failed())
    return status.getFailure();
  for (Entry &entry : kernel.entries)
    if (Status status =
            entry.configure(kernel.module.get(), gpu.getProperties());
        status.failed())
      return status.getFailure();
  return kernel;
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

Status GpuKernel::Entry::configure(cuda::Handle module,
                                   const GpuProperties &card) {
  const cuda::Driver &driver = getDriver();
  if (Status status = driver.getFunction(&function, module, info.name.c_str());
      status.failed())
    return status;
  constexpr int maxDynamicSharedBytes = 8;
  if (Status status = driver.setFunctionAttribute(
          function, maxDynamicSharedBytes, info.sharedBytes);
      status.failed())
    return explainShared(status, info.sharedBytes, card);

  residentClusters = card.multiprocessors / info.clusterSize;
  if (info.clusterSize > 1) {
    // A cluster must lie within one GPC, which can leave SMs unused.
    int fitting = 0;
    LaunchShape shape(info, info.clusterSize, nullptr, Ordering::Full);
    if (Status status =
            driver.countResidentClusters(&fitting, function, shape.get());
        status.failed())
      return status;
    residentClusters = std::min(residentClusters, fitting);
  }
  if (residentClusters == 0)
    return refuse("a cluster of " + std::to_string(info.clusterSize) +
                  " of this kernel's blocks does not fit the " + card.name);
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

Status GpuKernel::Entry::launch(const LaunchArguments &arguments,
                                cuda::Handle stream, Ordering ordering) const {
  Result<Launch> launch = describeLaunch(info, arguments, residentClusters);
  if (launch.failed())
    return launch.getFailure();
  if (launch->blocks == 0)
    return {};

  std::array<cuda::EncodedTensorMap, operandKinds * 2> maps;
  size_t mapCount = 0;
  std::vector<void *> pointers;
  pointers.reserve(launch->parameters.size());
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
  LaunchShape shape(info, launch->blocks, stream, ordering);
  return getDriver().launch(shape.get(), function, pointers.data(), nullptr);
}

Status GpuKernel::launch(const LaunchArguments &arguments, cuda::Handle stream,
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
