//===- MemoryOps.cpp - Loads, stores and copies by threads ----------------===//

#include "Ops.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/FormatVariadic.h"

using namespace qgemm::sim;
using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;

using Bytes = llvm::SmallVector<uint8_t, SharedMemory::chunkBytes>;

/// A lane's elements as they lie in memory.
static Bytes pack(const Warp &warp, ArrayRef<Register> elements, int lane) {
  Bytes bytes;
  for (Register element : elements)
    for (int shift = 0; shift < warp.getInstruction().operandType.bits;
         shift += 8)
      bytes.push_back(warp.registers[element][lane] >> shift);
  return bytes;
}

static void unpack(Warp &warp, ArrayRef<uint8_t> bytes, int lane) {
  const Instruction &instruction = warp.getInstruction();
  for (Register element : instruction.results) {
    uint64_t &value = warp.registers[element][lane] = 0;
    for (int shift = 0; shift < instruction.resultType.bits; shift += 8)
      value |= uint64_t{bytes.consume_front()} << shift;
  }
}

static Error checkAlignment(const Accessor &accessor, uint64_t globalAddress,
                            size_t size) {
  if (globalAddress % size == 0)
    return Error::success();
  return accessor.getSite().fault(
      FaultKind::Misaligned,
      llvm::formatv("global address {0:x} is not a multiple of {1}",
                    globalAddress, size));
}

static Error readGlobal(Warp &warp, const Accessor &accessor, uint64_t address,
                        size_t alignment, llvm::MutableArrayRef<uint8_t> into) {
  if (Error error = checkAlignment(accessor, address, alignment))
    return error;
  Grid &grid = warp.block.cluster.grid;
  if (into.empty())
    return Error::success();
  if (grid.memory.isScratch(address))
    if (Error error = grid.scratch.read(warp.scratch, accessor, address))
      return error;
  return grid.memory.read(accessor, address, into);
}

static Error writeGlobal(Warp &warp, const Accessor &accessor, uint64_t address,
                         ArrayRef<uint8_t> from) {
  if (Error error = checkAlignment(accessor, address, from.size()))
    return error;
  Grid &grid = warp.block.cluster.grid;
  if (grid.memory.isScratch(address))
    if (Error error = grid.scratch.write(warp.scratch, accessor, address))
      return error;
  return grid.memory.write(accessor, address, from);
}

Error qgemm::sim::executeLoad(Warp &warp) {
  const Instruction &instruction = warp.getInstruction();
  bool global = instruction.flag;
  AccessRef access = warp.makeAccess(warp.active);
  Bytes bytes(instruction.results.size() * instruction.resultType.bits / 8);
  for (int lane : listLanes(warp.active)) {
    Accessor accessor{access, warp.knowledge, onlyLane(lane)};
    uint64_t address = warp.getOperand(0, lane);
    if (Error error =
            global ? readGlobal(warp, accessor, address, bytes.size(), bytes)
                   : warp.block.memory.read(
                         accessor, warp.block.toOffset(address), bytes))
      return error;
    unpack(warp, bytes, lane);
  }
  if (global)
    warp.block.cluster.grid.loadedBytes +=
        bytes.size() * llvm::popcount(warp.active);
  return Error::success();
}

Error qgemm::sim::executeStore(Warp &warp) {
  ArrayRef<Register> operands = warp.getInstruction().operands;
  bool global = warp.getInstruction().flag;
  AccessRef access = warp.makeAccess(warp.active);
  for (int lane : listLanes(warp.active)) {
    Accessor accessor{access, warp.knowledge, onlyLane(lane)};
    uint64_t address = warp.registers[operands.back()][lane];
    Bytes bytes = pack(warp, operands.drop_back(), lane);
    if (Error error = global
                          ? writeGlobal(warp, accessor, address, bytes)
                          : warp.block.memory.write(
                                accessor, warp.block.toOffset(address), bytes))
      return error;
  }
  return Error::success();
}

/// The lane, and the half of its register, that hold an element of an 8 x 8
/// matrix. Each four lanes hold one row of the fragment, two elements apiece.
static std::pair<int, int> locateElement(int row, int column, bool transposed) {
  if (transposed)
    std::swap(row, column);
  return {4 * row + column / 2, column % 2};
}

Error qgemm::sim::executeLoadMatrix(Warp &warp) {
  if (Error error = warp.converge())
    return error;
  const Instruction &instruction = warp.getInstruction();
  AccessRef access = warp.makeAccess(allLanes);
  for (auto [matrix, result] : llvm::enumerate(instruction.results)) {
    LaneValues &values = warp.registers[result] = {};
    for (int row = 0; row < 8; ++row) {
      Bytes bytes(SharedMemory::chunkBytes);
      uint32_t offset =
          warp.block.toOffset(warp.getOperand(0, 8 * matrix + row));
      if (Error error = warp.block.memory.read(
              {access, warp.knowledge, allLanes}, offset, bytes))
        return error;
      for (int column = 0; column < 8; ++column) {
        auto [lane, half] = locateElement(row, column, instruction.flag);
        values[lane] |=
            uint64_t{llvm::support::endian::read16le(&bytes[2 * column])}
            << 16 * half;
      }
    }
  }
  return Error::success();
}

Error qgemm::sim::executeStoreMatrix(Warp &warp) {
  if (Error error = warp.converge())
    return error;
  size_t addressOperand = warp.getInstruction().operands.size() - 1;
  bool transposed = warp.getInstruction().flag;
  AccessRef access = warp.makeAccess(allLanes);
  for (int lane = 0; lane < static_cast<int>(4 * addressOperand); ++lane) {
    int matrix = lane / 8;
    int row = lane % 8;
    Bytes bytes;
    for (int column = 0; column < 8; ++column) {
      auto [holder, half] = locateElement(row, column, transposed);
      uint64_t element = warp.getOperand(2 * matrix + half, holder);
      bytes.append(
          {static_cast<uint8_t>(element), static_cast<uint8_t>(element >> 8)});
    }
    uint32_t offset =
        warp.block.toOffset(warp.getOperand(addressOperand, lane));
    if (Error error = warp.block.memory.write(
            {access, warp.knowledge, allLanes}, offset, bytes))
      return error;
  }
  return Error::success();
}

Error qgemm::sim::executeStoreRemote(Warp &warp) {
  constexpr size_t elements = 4;
  ArrayRef<Register> values =
      ArrayRef(warp.getInstruction().operands).take_front(elements);
  for (int lane : listLanes(warp.active)) {
    AccessRef access = warp.startAccess(Access::Proxy::Generic, onlyLane(lane));
    Accessor accessor{access, warp.knowledge, onlyLane(lane)};
    if (warp.block.cluster.blocks.size() == 1)
      return access->site.fault(
          FaultKind::Undefined,
          "st.async is an illegal instruction outside a cluster");
    Expected<Block &> target =
        findBlock(warp, access->site, warp.getOperand(elements + 2, lane));
    if (!target)
      return target.takeError();
    Bytes bytes = pack(warp, values, lane);
    if (Error error = target->memory.write(
            accessor, warp.block.toOffset(warp.getOperand(elements, lane)),
            bytes))
      return error;
    Expected<MBarrier &> barrier =
        sendSignal(warp, accessor, *target, warp.getOperand(elements + 1, lane),
                   {.deliveredBytes = std::ssize(bytes)});
    if (!barrier)
      return barrier.takeError();
    if (&*target != &warp.block)
      barrier->requireClusterScope();
  }
  return Error::success();
}

Error qgemm::sim::executeCopyAsync(Warp &warp) {
  for (int lane : listLanes(warp.active)) {
    const AccessRef &access = warp.copies[lane].emplace_back(
        warp.startAccess(Access::Proxy::Generic, onlyLane(lane)));
    Accessor accessor{access, warp.knowledge, onlyLane(lane)};
    Bytes bytes(warp.getInstruction().value);
    uint64_t valid = warp.getOperand(2, lane);
    if (valid > bytes.size())
      return access->site.fault(FaultKind::Undefined,
                                llvm::formatv("{0} of {1} bytes are valid",
                                              static_cast<int32_t>(valid),
                                              bytes.size()));
    if (Error error =
            readGlobal(warp, accessor, warp.getOperand(0, lane), bytes.size(),
                       llvm::MutableArrayRef(bytes).take_front(valid)))
      return error;
    if (Error error = warp.block.memory.write(
            accessor, warp.block.toOffset(warp.getOperand(1, lane)), bytes))
      return error;
  }
  return Error::success();
}

Error qgemm::sim::executeCopyAsyncArrive(Warp &warp) {
  for (int lane : listLanes(warp.active)) {
    AccessRef access = warp.startAccess(Access::Proxy::Generic, onlyLane(lane));
    Expected<MBarrier &> barrier =
        sendSignal(warp, {access, warp.knowledge, onlyLane(lane)}, warp.block,
                   warp.getOperand(0, lane), {.arrivals = 1});
    if (!barrier)
      return barrier.takeError();
    // Shared memory has dropped the copies that were overwritten.
    std::erase_if(warp.copies[lane],
                  [](const AccessRef &copy) { return copy.useCount() == 1; });
    for (const AccessRef &copy : warp.copies[lane])
      if (copy->barrierTime == never)
        barrier->holdUp(*copy);
  }
  return Error::success();
}

void qgemm::sim::executeCopyAsyncCommit(Warp &warp) {
  for (int lane : listLanes(warp.active)) {
    AsyncGroups &groups = warp.committedCopies[lane];
    for (AccessRef &copy : std::exchange(warp.copies[lane], {}))
      groups.add(std::move(copy));
    groups.commit();
  }
}

static void waitForCopies(Warp &warp, uint64_t pending) {
  for (int lane : listLanes(warp.active))
    warp.committedCopies[lane].wait(pending, &Access::threadTime,
                                    warp.knowledge.getTime());
}

void qgemm::sim::executeCopyAsyncWaitGroup(Warp &warp) {
  waitForCopies(warp, warp.getInstruction().value);
}

void qgemm::sim::executeCopyAsyncWait(Warp &warp) {
  executeCopyAsyncCommit(warp);
  waitForCopies(warp, 0);
}

Error qgemm::sim::executeCount(Warp &warp) {
  Grid &grid = warp.block.cluster.grid;
  const Instruction &instruction = warp.getInstruction();
  for (int lane : listLanes(warp.active)) {
    AccessRef access = warp.makeAccess(onlyLane(lane));
    Accessor accessor{access, warp.knowledge, onlyLane(lane)};
    uint64_t address = warp.getOperand(0, lane);
    std::array<uint8_t, sizeof(uint32_t)> bytes{};
    if (Error error = checkAlignment(accessor, address, bytes.size()))
      return error;
    std::scoped_lock lock(grid.scratch.mutex);
    if (Error error = grid.memory.read(accessor, address, bytes))
      return error;
    uint32_t count = llvm::support::endian::read32le(bytes.data());
    llvm::support::endian::write32le(
        bytes.data(), count + 1 < instruction.value ? count + 1 : 0);
    if (Error error = grid.memory.write(accessor, address, bytes))
      return error;
    warp.registers[instruction.results.front()][lane] = count;
    grid.scratch.count(warp.scratch, accessor, address);
  }
  return Error::success();
}
