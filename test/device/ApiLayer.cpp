//===- ApiLayer.cpp - A layer of the C API, as a kernel -------------------===//

#include "ApiLayer.h"

#include "qgemm/Runtime/Gpu.h"
#include "qgemm/Simulator/Simulator.h"
#include "qgemm/Support/Error.h"

#include "llvm/Support/FileSystem.h"

#include <bit>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

Device &test::getApiDevice() {
  static std::unique_ptr<Device> host =
      createSimulator({.usesHostMemory = true});
  return isOnGpu() ? getDevice() : *host;
}

namespace {
struct TemporaryCache {
  TemporaryCache() {
    EXPECT_FALSE(sys::fs::createUniqueDirectory("qgemm-cache", folder));
    setenv("QGEMM_CACHE_DIR", folder.c_str(), 1);
  }
  ~TemporaryCache() { std::ignore = sys::fs::remove_directories(folder); }

  SmallString<128> folder;
};
} // namespace

static Owned<qgemm_layer> prepareHere(const Owned<qgemm_problem> &problem) {
  static TemporaryCache cache;
  std::string arch = "arch=" + std::string(getArchitecture().name);
  return prepare(problem, isOnGpu() ? 0 : QGEMM_SIMULATOR, {arch.c_str()});
}

ApiLayer::ApiLayer(const Source &source, int64_t mostRows)
    : ApiLayer(parse(source.text.c_str()), mostRows) {}

ApiLayer::ApiLayer(const Owned<qgemm_problem> &problem, int64_t mostRows)
    : ApiLayer(problem, prepareHere(problem), mostRows) {}

ApiLayer::ApiLayer(Owned<qgemm_problem> problem, Owned<qgemm_layer> layer,
                   int64_t mostRows, void *stream)
    : problem(std::move(problem)), layer(std::move(layer)),
      stream(stream || !isOnGpu() ? stream
                                  : getDevice().getGpu()->getStream()) {
  size_t bytes = 0;
  require(qgemm_layer_workspace_size(this->layer.get(), mostRows, &bytes));
  workspace = take(DeviceBuffer::create(getApiDevice(), bytes));
  if (bytes != 0)
    EXPECT_EQ(getMessage(getApiDevice().fill(workspace.getAddress(), bytes, 0)),
              "");
}

/// By name, which checks the API's numbers.
static Operand findOperand(const qgemm_operand_info &info) {
  return qgemm::findOperand(info.name).value_or(Operand::Workspace);
}

static uint32_t getFlags(Ordering ordering) {
  if (ordering == Ordering::Guarded)
    return QGEMM_LAUNCH_AUTO;
  if (ordering == Ordering::Bridging)
    return QGEMM_LAUNCH_BRIDGING;
  return ordering == Ordering::Dependent ? QGEMM_LAUNCH_DEPENDENT : 0;
}

Error ApiLayer::launch(const LaunchArguments &arguments, Ordering ordering) {
  std::vector<qgemm_view> views{
      {QGEMM_WORKSPACE, std::bit_cast<void *>(workspace.getAddress()), 0, 0}};
  for (const qgemm_operand_info &info : listOperands(problem, arguments.m)) {
    auto [address, rowStride, planeStride] = arguments[findOperand(info)];
    // Leaves the smallest strides to the library.
    views.push_back({info.operand, std::bit_cast<void *>(address),
                     planeStride == info.plane_stride ? 0 : planeStride,
                     rowStride == info.row_stride ? 0 : rowStride});
  }
  qgemm_status status =
      qgemm_layer_launch(layer.get(), arguments.m, 0, views.data(),
                         views.size(), getFlags(ordering), stream);
  return status == QGEMM_OK ? Error::success()
                            : makeRunFailure("{0}", describe(status));
}

qgemm_status ApiLayer::repack(const Operands &operands,
                              const DeviceOperands &placed) const {
  std::vector<qgemm_buffer> targets;
  for (const qgemm_operand_info &info : listPackedWeight(problem)) {
    Operand operand = findOperand(info);
    targets.push_back(
        {info.operand, info.layout,
         std::bit_cast<void *>(placed.getArguments()[operand].address),
         static_cast<size_t>(
             DenseStrides(placed.getSignature()[operand], 1).getBytes())});
  }
  std::vector<qgemm_buffer> sources;
  for (const qgemm_operand_info &info : listPlainWeight(problem)) {
    MutableArrayRef<uint8_t> bytes = operands[findOperand(info)].getBytes();
    sources.push_back({info.operand, info.layout, bytes.data(), bytes.size()});
  }
  return pack(problem, 0, sources, targets, stream);
}
