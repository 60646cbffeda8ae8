//===- WgmmaOps.cpp - Warpgroup MMA: descriptors and fragments ------------===//
//
// Each warp computes its own 16 rows of the product, and its wait says nothing
// about what the other three still read.
//
//===----------------------------------------------------------------------===//

#include "Ops.h"
#include "TensorCore.h"

#include "llvm/Support/FormatVariadic.h"

#include <bit>

using namespace qgemm::sim;
using llvm::ArrayRef;
using llvm::Error;

static constexpr size_t rowsPerWarp = 16;

namespace {

/// A K-major tile in shared memory: "Matrix Descriptor Format" in the manual.
class Descriptor {
public:
  explicit Descriptor(uint64_t bits) : bits(bits) {}

  Error check(const Site &site) const {
    constexpr uint64_t baseOffset = uint64_t{7} << 49;
    constexpr uint64_t reserved = ~(0xC0003FFF3FFF3FFF | baseOffset);
    if (bits & reserved)
      return site.fault(
          FaultKind::Undefined,
          llvm::formatv("descriptor {0:x} sets reserved bits", bits));
    if (bits & baseOffset)
      return site.fault(
          FaultKind::Unmodelled,
          llvm::formatv("descriptor {0:x} has a base offset", bits));
    return Error::success();
  }

  /// Where the first or second 16 bytes of a row lie.
  uint32_t locate(uint32_t row, uint32_t half) const {
    uint32_t group = getField(0) + row / 8 * getField(32);
    int width = std::array{0, 128, 64, 32}[bits >> 62];
    if (width == 0)
      return group + row % 8 * 16 + half * getField(16);
    return swizzle(group + row % 8 * width + half * 16, width);
  }

private:
  uint32_t getField(int shift) const { return (bits >> shift & 0x3FFF) * 16; }

  uint64_t bits;
};

} // namespace

static Error readRows(Warp &warp, const AccessRef &access,
                      Descriptor descriptor, size_t firstRow,
                      llvm::MutableArrayRef<MmaRow> rows) {
  if (Error error = descriptor.check(access->site))
    return error;
  Accessor accessor{access, warp.knowledge, allLanes};
  for (size_t row = 0; row < rows.size(); ++row)
    for (size_t half : {0, 1})
      if (Error error = warp.block.memory.read(
              accessor, descriptor.locate(firstRow + row, half),
              {&rows[row][16 * half], 16}))
        return error;
  return Error::success();
}

/// Where a lane's accumulator element lies in the warp's row-major sums.
static size_t locateElement(size_t element, int lane, size_t width) {
  size_t row = lane / 4 + element / 2 % 2 * 8;
  size_t column =
      element / 4 * 8 + static_cast<size_t>(lane % 4) * 2 + element % 2;
  return row * width + column;
}

static bool isFenced(const Warp &warp, ArrayRef<Register> accumulator) {
  // New registers may be those in which the last wait returned a result.
  if (accumulator.empty())
    return warp.mmaFences > warp.mmaFencesAtWait;
  return llvm::all_of(accumulator, [&](Register element) {
    const RegisterState &state = warp.registerStates[element];
    return state.writer || warp.mmaFences > state.fencesAtAccess;
  });
}

Error qgemm::sim::executeWgmmaFence(Warp &warp) {
  ++warp.mmaFences;
  return warp.convergeGroup();
}

Error qgemm::sim::executeWgmma(Warp &warp) {
  const Instruction &instruction = warp.getInstruction();
  std::array descriptors{warp.getOperand(0, 0), warp.getOperand(1, 0)};
  if (Error error = warp.convergeGroup(descriptors))
    return error;
  for (size_t operand : {0, 1})
    if (!llvm::all_equal(warp.registers[instruction.operands[operand]]))
      return warp.getSite().fault(FaultKind::Divergence,
                                  "the lanes give different descriptors");
  ArrayRef<Register> accumulator = ArrayRef(instruction.operands).drop_front(2);
  if (!isFenced(warp, accumulator))
    return warp.getSite().fault(FaultKind::MissingFence,
                                "no wgmma.fence follows the last access to the "
                                "accumulator's registers");

  AccessRef access = warp.startAccess(Access::Proxy::Async, allLanes);
  warp.mmas.add(access);
  size_t width = 2 * instruction.results.size();
  std::array<MmaRow, rowsPerWarp> lhs;
  llvm::SmallVector<MmaRow, maxMmaWidth> rhs(width);
  if (Error error = readRows(warp, access, Descriptor(descriptors[0]),
                             warp.index % warpsPerGroup * rowsPerWarp, lhs))
    return error;
  if (Error error = readRows(warp, access, Descriptor(descriptors[1]), 0, rhs))
    return error;

  llvm::SmallVector<float, rowsPerWarp * maxMmaWidth> sums(rowsPerWarp * width);
  if (instruction.flag)
    for (auto [element, source] : llvm::enumerate(accumulator))
      for (int lane = 0; lane < warpSize; ++lane)
        sums[locateElement(element, lane, width)] = std::bit_cast<float>(
            static_cast<uint32_t>(warp.registers[source][lane]));
  multiplyE4M3(lhs, rhs, sums);
  warp.block.cluster.grid.multiplyAdds += sums.size() * sizeof(MmaRow);
  for (auto [element, result] : llvm::enumerate(instruction.results)) {
    warp.registerStates[result] = {.writer = &instruction,
                                   .group = warp.mmas.getOpenGroup()};
    for (int lane = 0; lane < warpSize; ++lane)
      warp.registers[result][lane] =
          std::bit_cast<uint32_t>(sums[locateElement(element, lane, width)]);
  }
  return Error::success();
}

Error qgemm::sim::executeWgmmaCommit(Warp &warp) {
  warp.mmas.commit();
  return warp.convergeGroup();
}

Error qgemm::sim::executeWgmmaWait(Warp &warp) {
  const Instruction &instruction = warp.getInstruction();
  warp.mmas.wait(instruction.value, &Access::warpTime,
                 warp.knowledge.getTime());
  warp.mmaFencesAtWait = warp.mmaFences;
  for (auto [operand, result] :
       llvm::zip_equal(instruction.operands, instruction.results)) {
    RegisterState state = warp.registerStates[operand];
    if (state.writer && warp.mmas.hasEnded(state.group))
      state = {.fencesAtAccess = warp.mmaFences};
    warp.registerStates[result] = state;
    warp.registers[result] = warp.registers[operand];
  }
  return warp.convergeGroup();
}
