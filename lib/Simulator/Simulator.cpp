//===- Simulator.cpp - A device that needs no GPU -------------------------===//

#include "qgemm/Simulator/Simulator.h"

#include "qgemm/Compiler/Compiler.h"
#include "qgemm/Simulator/Kernel.h"
#include "qgemm/Simulator/Progress.h"
#include "qgemm/Support/HostMemory.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/MemoryBuffer.h"

#include <bit>
#include <map>

using namespace qgemm;
using namespace qgemm::sim;
using llvm::Error;
using llvm::Expected;

namespace {

class Simulator : public Device {
public:
  explicit Simulator(const SimulatorOptions &options) : options(options) {}

  std::string getName() const override { return "simulator"; }
  Expected<uint64_t> allocate(size_t bytes) override;
  void release(uint64_t address) override { allocations.erase(address); }
  Error write(uint64_t address, llvm::ArrayRef<uint8_t> from) override {
    return access(address, from.size(),
                  [&](uint8_t *bytes) { llvm::copy(from, bytes); });
  }
  Error read(uint64_t address, llvm::MutableArrayRef<uint8_t> into) override {
    return access(address, into.size(), [&](uint8_t *bytes) {
      std::copy_n(bytes, into.size(), into.begin());
    });
  }
  Error fill(uint64_t address, size_t size, uint8_t value) override {
    return access(address, size,
                  [&](uint8_t *bytes) { std::fill_n(bytes, size, value); });
  }
  Expected<std::unique_ptr<DeviceKernel>>
  load(std::shared_ptr<const Compilation> compilation) override;

  Error launch(const Kernel &kernel, const KernelInfo &info,
               const LaunchArguments &arguments, Ordering ordering);

private:
  /// Gives `use` the host bytes behind a range that lies in one allocation.
  Error access(uint64_t address, size_t size,
               llvm::function_ref<void(uint8_t *)> use);
  Expected<std::vector<HostBuffer>>
  findBuffers(const KernelInfo &info, const LaunchArguments &arguments,
              Ordering ordering);

  SimulatorOptions options;
  std::map<uint64_t, std::unique_ptr<llvm::WritableMemoryBuffer>> allocations;
  /// High enough that an address cut to 32 bits finds nothing.
  uint64_t nextAddress = uint64_t{1} << 46;
};

class SimulatedKernel : public DeviceKernel {
public:
  SimulatedKernel(Simulator &device,
                  std::shared_ptr<const Compilation> compilation,
                  std::optional<Kernel> prologue, Kernel kernel)
      : device(device), compilation(std::move(compilation)),
        prologue(std::move(prologue)), kernel(std::move(kernel)) {}

  /// Checks a full launch as a dependent one, which is the stricter kind.
  Error launch(const LaunchArguments &arguments, Ordering ordering) override {
    const KernelInfo &info = compilation->getKernelInfo();
    if (!prologue)
      return device.launch(kernel, info, arguments, ordering);
    if (Error error =
            device.launch(*prologue, *info.prologue, arguments, ordering))
      return error;
    return device.launch(kernel, info, arguments, Ordering::Dependent);
  }

private:
  Simulator &device;
  std::shared_ptr<const Compilation> compilation;
  std::optional<Kernel> prologue;
  Kernel kernel;
};

} // namespace

Expected<uint64_t> Simulator::allocate(size_t bytes) {
  // Far enough apart that a stray access does not land in a neighbour.
  constexpr uint64_t gap = uint64_t{1} << 36;
  if (Error error = checkHostMemory(bytes, "a buffer of the simulator"))
    return error;
  constexpr size_t alignment = 256;
  auto buffer = llvm::WritableMemoryBuffer::getNewMemBuffer(
      options.usesHostMemory ? bytes + alignment : bytes);
  if (!buffer)
    return makeRunFailure("the simulator cannot allocate {0} bytes", bytes);
  // No more aligned than `Device` promises.
  uint64_t address =
      options.usesHostMemory
          ? llvm::alignAddr(buffer->getBufferStart(), llvm::Align(alignment))
          : nextAddress + alignment;
  nextAddress = llvm::alignTo(address + bytes, gap) + gap;
  allocations.emplace(address, std::move(buffer));
  return address;
}

Error Simulator::access(uint64_t address, size_t size,
                        llvm::function_ref<void(uint8_t *)> use) {
  if (size == 0)
    return Error::success();
  if (options.usesHostMemory) {
    use(std::bit_cast<uint8_t *>(address));
    return Error::success();
  }
  if (auto after = allocations.upper_bound(address);
      after != allocations.begin()) {
    const auto &[start, buffer] = *std::prev(after);
    if (size <= buffer->getBufferSize() &&
        address - start <= buffer->getBufferSize() - size) {
      use(reinterpret_cast<uint8_t *>(buffer->getBufferStart()) +
          (address - start));
      return Error::success();
    }
  }
  return makeRunFailure("no allocation holds the {0} bytes at {1:x}", size,
                        address);
}

static HostBuffer::Role getAccess(const KernelInfo &info, const Buffer &buffer,
                                  Ordering ordering) {
  // The prologue is the one that writes the workspace.
  if (isOutput(buffer.operand) ||
      (buffer.operand == Operand::Workspace && !info.prologue))
    return HostBuffer::Role::Output;
  return buffer.isConstant && ordering != Ordering::Guarded
             ? HostBuffer::Role::Constant
             : HostBuffer::Role::Input;
}

Expected<std::vector<HostBuffer>>
Simulator::findBuffers(const KernelInfo &info, const LaunchArguments &arguments,
                       Ordering ordering) {
  std::vector<HostBuffer> buffers;
  for (const Buffer &given : info.signature.buffers) {
    Operand operand = given.operand;
    Storage storage = given.getStorage(arguments.m);
    HostBuffer buffer{.name = std::string(qgemm::getName(operand)),
                      .role = getAccess(info, given, ordering),
                      .address = arguments[operand].address,
                      .rows = storage.rows,
                      .rowBytes = storage.columns * getByteWidth(storage.type),
                      .rowStride = arguments[operand].rowStride,
                      .planes = storage.planes,
                      .planeStride = arguments[operand].planeStride};
    if (Error error = access(buffer.address, buffer.getSpan(),
                             [&](uint8_t *bytes) { buffer.data = bytes; }))
      return makeRunFailure("operand '{0}': {1}", buffer.name,
                            llvm::toString(std::move(error)));
    buffers.push_back(std::move(buffer));
  }
  return buffers;
}

/// As an H100 SXM reports them. A cluster must fit in one group of SMs.
static int countResidentClusters(int clusterSize) {
  constexpr std::array counts{132, 66, 39, 30, 22, 17, 15, 15};
  return counts[std::clamp<size_t>(clusterSize, 1, counts.size()) - 1];
}

/// The multiply-adds of a product, or else the bytes of its input.
static double estimateWork(const KernelInfo &info, int64_t m,
                           llvm::ArrayRef<HostBuffer> buffers) {
  const Signature &signature = info.signature;
  bool hasGemm = signature.find(Operand::B);
  // The tensor cores multiply whole tiles, padding included.
  int tileRows = hasGemm ? info.workRows : 1;
  uint64_t rows = llvm::alignTo(m, tileRows);
  if (hasCounts(signature.moeLayout)) {
    const uint8_t *counts =
        llvm::find_if(buffers, [](const HostBuffer &buffer) {
          return buffer.name == getName(Operand::Groups);
        })->data;
    rows = 0;
    for (int64_t expert = 0; expert < signature.experts; ++expert)
      rows += llvm::alignTo(
          llvm::support::endian::read32le(counts + 4 * expert), tileRows);
  }
  uint64_t perRow = 0;
  if (hasGemm)
    perRow = llvm::alignTo(info.columns, info.workColumns) *
             (signature.columns > info.columns ? 2 : 1) *
             llvm::alignTo(signature[Operand::A].columns.count, 128);
  else
    for (Operand operand : signature.getInputs())
      perRow += signature[operand].columns.count *
                getByteWidth(signature[operand].type);
  return static_cast<double>(std::max<uint64_t>(rows, 1)) *
         static_cast<double>(perRow);
}

Error Simulator::launch(const Kernel &kernel, const KernelInfo &info,
                        const LaunchArguments &arguments, Ordering ordering) {
  int residentClusters = options.residentClusters > 0
                             ? options.residentClusters
                             : countResidentClusters(info.clusterSize);
  // Scratch space is the simulator's own, so that it can check the counters.
  constexpr uint64_t scratchAddress = uint64_t{1} << 60;
  LaunchArguments complete = arguments;
  complete.scratch = scratchAddress;
  Expected<Launch> launch = toExpected(describeLaunch(
      info, complete, residentClusters, /*memoryBytesPerSecond=*/0, ordering));
  if (!launch || launch->blocks == 0)
    return launch.takeError();
  Expected<std::vector<HostBuffer>> buffers =
      findBuffers(info, arguments, ordering);
  if (!buffers)
    return buffers.takeError();

  int64_t scratchBytes = countScratchBytes(info, arguments.m);
  if (Error error =
          checkHostMemory(scratchBytes, "the simulator's scratch space"))
    return error;
  std::vector<uint8_t> scratch(scratchBytes);
  if (!scratch.empty())
    buffers->push_back({"scratch", HostBuffer::Role::Scratch, scratchAddress,
                        scratch.data(), 1, scratchBytes, scratchBytes});

  double work = estimateWork(info, arguments.m, *buffers);
  ProgressReport report(options.progress ? *options.progress : llvm::nulls());
  auto start = std::chrono::steady_clock::now();
  Error fault = kernel.run(*launch, *buffers, options.seed, [&](Work done) {
    report.update(static_cast<double>(info.signature.find(Operand::B)
                                          ? done.multiplyAdds
                                          : done.loadedBytes) /
                      work,
                  std::chrono::steady_clock::now() - start);
  });
  if (!fault &&
      llvm::any_of(llvm::ArrayRef(scratch).take_front(scratchCounterBytes),
                   [](uint8_t byte) { return byte != 0; }))
    return llvm::make_error<Fault>(
        FaultKind::EarlyExit, "a counter of scratch space is not left at zero");
  return fault;
}

Expected<std::unique_ptr<DeviceKernel>>
Simulator::load(std::shared_ptr<const Compilation> compilation) {
  Expected<Kernel> kernel = Kernel::translate(compilation->getThreadKernel(),
                                              compilation->getArchitecture());
  if (!kernel)
    return kernel.takeError();
  std::optional<Kernel> prologue;
  if (mlir::Operation *function = compilation->getThreadPrologue())
    if (Error error = Kernel::translate(function).moveInto(prologue))
      return error;
  return std::make_unique<SimulatedKernel>(
      *this, std::move(compilation), std::move(prologue), std::move(*kernel));
}

std::unique_ptr<Device>
qgemm::createSimulator(const SimulatorOptions &options) {
  return std::make_unique<Simulator>(options);
}
