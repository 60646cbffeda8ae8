//===- Launch.cpp - A launch, whatever device runs it ---------------------===//

#include "qgemm/Runtime/Launch.h"

#include "qgemm/Formats/Operand.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

using namespace qgemm;
using std::to_string;

static constexpr int tmaAlignment = 16;
static constexpr int64_t tmaStrideLimit = int64_t{1} << 40;

static int64_t divideUp(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

Result<OperandView> qgemm::checkView(const Buffer &buffer, int64_t m,
                                     OperandView view) {
  Operand operand = buffer.operand;
  // A power of two. Dividing by it would be a good part of a launch's time.
  int alignment = buffer.alignment;
  auto refuseAlignment = [&](const std::string &found) {
    return refuseOperand(operand, found + ", but the kernel was compiled for " +
                                      to_string(alignment) + "-byte alignment");
  };

  if (view.address == 0)
    return refuseOperand(operand, "has a null address");
  if (uint64_t excess = view.address & (alignment - 1))
    return refuseAlignment("has an address that is " + to_string(excess) +
                           " past a multiple of " + to_string(alignment));

  // Steps `span` from the bytes of one row or plane to those of all `count`.
  auto checkStride = [&](const char *part, int64_t count, int64_t &stride,
                         int64_t &span) -> Status {
    if (count == 1) {
      stride = std::min(divideUp(span, tmaAlignment) * tmaAlignment,
                        tmaStrideLimit - tmaAlignment);
      return {};
    }
    auto describe = [&] {
      return std::string("has a ") + part + " stride of " + to_string(stride) +
             " bytes";
    };
    if (stride < span)
      return refuseOperand(operand, describe() + ", but a " + part + " takes " +
                                        to_string(span));
    if (int64_t bytes = 0; stride >= tmaStrideLimit ||
                           __builtin_mul_overflow(stride, count, &bytes))
      return refuseOperand(
          operand,
          describe() + ", but strides end at 2^40 and operands at 2^63");
    if ((stride & (alignment - 1)) != 0)
      return refuseAlignment(describe());
    span += (count - 1) * stride;
    return {};
  };
  Storage storage = buffer.getStorage(m);
  int64_t span = storage.columns * getByteWidth(storage.type);
  if (Status status = checkStride("row", storage.rows, view.rowStride, span);
      status.failed())
    return status.getFailure();
  if (Status status =
          checkStride("plane", storage.planes, view.planeStride, span);
      status.failed())
    return status.getFailure();
  return view;
}

/// The most that there can be.
static int64_t countItems(const KernelInfo &kernel, int64_t m) {
  const Signature &signature = kernel.signature;
  int64_t down = divideUp(m, kernel.workRows);
  if (signature.moeLayout == MoeLayout::Masked)
    down *= signature.experts;
  // Each expert begins a tile of a GEMM.
  if (signature.moeLayout == MoeLayout::Ragged && signature.find(Operand::B))
    down = std::min(m, down + signature.experts - 1);
  return down * divideUp(kernel.columns, kernel.workColumns);
}

int64_t qgemm::countScratchBytes(const KernelInfo &kernel, int64_t m) {
  if (kernel.scratchBytes == 0 || m == 0)
    return 0;
  return scratchCounterBytes + countItems(kernel, m) * kernel.scratchBytes;
}

static Status checkScratch(const KernelInfo &kernel, int64_t items,
                           uint64_t address) {
  if (kernel.scratchBytes == 0)
    return {};
  constexpr int threadsPerCounterByte = 32 / sizeof(int32_t);
  if (int most = scratchCounterBytes * threadsPerCounterByte / kernel.threads;
      items > most)
    return refuse("the schedule cuts the output into " + to_string(items) +
                  " work items, but without clusters split_k allows " +
                  to_string(most));
  if (address == 0 || address % 16 != 0)
    return refuse("the kernel needs a workspace, aligned to 16 bytes");
  return {};
}

static int64_t countClusters(const KernelInfo &kernel, int64_t items,
                             int residentClusters) {
  if (!kernel.persistent)
    return items * kernel.splits;
  // Only the device knows how many of a grouped problem's items are live, and
  // where blocks share an SM, fewer of them would leave none idle.
  if (kernel.signature.moeLayout != MoeLayout::None || kernel.blocksPerSm > 1)
    return std::min(items, int64_t{residentClusters} * kernel.blocksPerSm);
  if (int64_t rest = items % residentClusters;
      kernel.halves && items > residentClusters && 2 * rest <= residentClusters)
    return residentClusters;
  // The fewest clusters that need no extra wave: idle SMs leave power and L2
  // bandwidth to the rest.
  return divideUp(items, divideUp(items, residentClusters));
}

int qgemm::chooseClusterSize(const KernelInfo &kernel, int64_t m, int blocks,
                             const ResidentClusters &resident) {
  int64_t sharers =
      std::min<int64_t>(kernel.band, divideUp(m, kernel.workRows));
  auto fits = [&](int size) {
    return blocks % size == 0 && blocks <= size * resident.at(size);
  };
  for (int size : {4, 3})
    if (sharers % size == 0 && fits(size))
      return size;
  // Of an odd count too, most pairs share a weight.
  return sharers > 1 && fits(2) ? 2 : 1;
}

static int32_t getDramPace(const KernelInfo &kernel, int64_t m,
                           double peakBytesPerSecond) {
  // A card that says it is slower than this is not believed.
  if (constexpr double slowest = 1e11; peakBytesPerSecond < slowest)
    return 0;
  // A little more than reads reach, so that DRAM never waits.
  double rate = 0.96 * peakBytesPerSecond;
  // Tiles that lie above one another read the same weights.
  if (kernel.signature.moeLayout == MoeLayout::None)
    rate *= static_cast<double>(divideUp(m, kernel.workRows));
  return static_cast<int32_t>(1e9 * (1 << 20) / rate);
}

static bool takes(const KernelInfo &kernel, KernelParameter::Kind kind) {
  return std::ranges::count(kernel.parameters, kind, &KernelParameter::kind) !=
         0;
}

bool qgemm::startsEarly(const KernelInfo &kernel, Ordering ordering) {
  if (ordering == Ordering::Full || !kernel.overlaps)
    return false;
  // A stored kernel may have no guard before its constants.
  return ordering != Ordering::Guarded ||
         takes(kernel, KernelParameter::Kind::Guarded) ||
         std::ranges::none_of(kernel.signature.buffers, &Buffer::isConstant);
}

bool qgemm::bridges(const KernelInfo &kernel, int64_t m, Ordering ordering) {
  // With more, the next GEMM's loads delay this kernel by more than they gain.
  constexpr int64_t mostRows = 16;
  return ordering == Ordering::Bridging && m <= mostRows &&
         takes(kernel, KernelParameter::Kind::Bridges);
}

static ParameterValue getArgument(const KernelParameter &parameter,
                                  const KernelInfo &kernel,
                                  const LaunchArguments &arguments,
                                  double memoryBytesPerSecond,
                                  Ordering ordering) {
  OperandView view = arguments[parameter.operand];
  switch (parameter.kind) {
  case KernelParameter::Kind::Rows:
    return static_cast<int32_t>(arguments.m);
  case KernelParameter::Kind::Address:
    return static_cast<int64_t>(view.address);
  case KernelParameter::Kind::RowStride:
    return view.rowStride;
  case KernelParameter::Kind::PlaneStride:
    return view.planeStride;
  case KernelParameter::Kind::Scratch:
    return static_cast<int64_t>(arguments.scratch);
  case KernelParameter::Kind::DramPace:
    return getDramPace(kernel, arguments.m, memoryBytesPerSecond);
  case KernelParameter::Kind::Bridges:
    return int32_t{bridges(kernel, arguments.m, ordering)};
  case KernelParameter::Kind::Guarded:
    return int32_t{ordering == Ordering::Guarded};
  case KernelParameter::Kind::TensorMap:
  case KernelParameter::Kind::ClippedMap:
  case KernelParameter::Kind::TailMap:
    break;
  }
  const Buffer &buffer = kernel.signature[parameter.operand];
  Storage storage = buffer.getStorage(arguments.m);
  bool hasPlanes = buffer.isStack();
  TensorMap map{.address = view.address,
                .elementBytes = getByteWidth(storage.type),
                .rows = storage.rows,
                .columns = storage.columns,
                .rowStride = view.rowStride,
                .boxRows = parameter.boxRows,
                .boxColumns = parameter.boxColumns,
                .swizzle = parameter.swizzle,
                .planes = hasPlanes ? storage.planes : 0,
                .planeStride = hasPlanes ? view.planeStride : 0};
  if (parameter.kind == KernelParameter::Kind::ClippedMap) {
    map.address -= clippedMapRows * view.rowStride;
    map.planes = std::exchange(map.rows, clippedMapRows) + 1;
    map.planeStride = view.rowStride;
  }
  if (parameter.kind == KernelParameter::Kind::TailMap) {
    map.boxRows = static_cast<int>((map.rows - 1) % parameter.boxRows) + 1;
    map.skippedRows = parameter.boxRows - map.boxRows;
  }
  return map;
}

Result<Launch> qgemm::describeLaunch(const KernelInfo &kernel,
                                     const LaunchArguments &arguments,
                                     int residentClusters,
                                     double memoryBytesPerSecond,
                                     Ordering ordering) {
  assert(residentClusters > 0 && "the kernel does not fit the device");
  const Signature &signature = kernel.signature;
  int64_t m = arguments.m;
  if (Status status = checkSizes(signature, m); status.failed())
    return status.getFailure();
  if (m == 0)
    return Launch{};

  LaunchArguments checked{.m = m, .scratch = arguments.scratch};
  checked.operands.reserve(signature.buffers.size());
  for (const Buffer &buffer : signature.buffers) {
    Result<OperandView> view = checkView(buffer, m, arguments[buffer.operand]);
    if (view.failed())
      return view.getFailure();
    checked.operands.emplace_back(buffer.operand, *view);
  }

  int64_t items = countItems(kernel, m);
  if (Status status = checkScratch(kernel, items, arguments.scratch);
      status.failed())
    return status.getFailure();
  if (items >
      std::numeric_limits<int32_t>::max() / kernel.clusterSize / kernel.splits)
    return refuse("the schedule cuts the output into " + to_string(items) +
                  " work items, more than a grid can index");

  Launch launch;
  launch.blocks = static_cast<int32_t>(
      countClusters(kernel, items, residentClusters) * kernel.clusterSize);
  launch.parameters.reserve(kernel.parameters.size());
  for (const KernelParameter &parameter : kernel.parameters)
    launch.parameters.push_back(getArgument(parameter, kernel, checked,
                                            memoryBytesPerSecond, ordering));
  return launch;
}
