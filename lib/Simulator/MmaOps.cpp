//===- MmaOps.cpp - Products: descriptors and fragments -------------------===//
//
// Each warp computes its own 16 rows of a wgmma, and its wait says nothing
// about what the other three still read.
//
//===----------------------------------------------------------------------===//

#include "Ops.h"
#include "TensorCore.h"

#include "llvm/Support/Endian.h"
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

/// A lane's registers hold four bytes of a row in each group of 8, then the
/// same from the second half of those rows, whatever the size of an element.
static void gatherRows(const Warp &warp, ArrayRef<Register> fragment,
                       llvm::MutableArrayRef<MmaRow> rows) {
  size_t groups = rows.size() / 8;
  for (auto [index, source] : llvm::enumerate(fragment))
    for (size_t lane = 0; lane < warpSize; ++lane)
      llvm::support::endian::write32le(
          &rows[lane / 4 + index % groups * 8]
               [lane % 4 * 4 + index / groups * 16],
          warp.registers[source][lane]);
}

/// Where a lane's accumulator element lies in the warp's row-major sums.
static size_t locateElement(size_t element, int lane, size_t width) {
  size_t row = lane / 4 + element / 2 % 2 * 8;
  size_t column =
      element / 4 * 8 + static_cast<size_t>(lane % 4) * 2 + element % 2;
  return row * width + column;
}

/// Sets the current instruction's results. `accumulator` may be empty.
static void accumulate(Warp &warp, ArrayRef<MmaRow> lhs, ArrayRef<MmaRow> rhs,
                       ArrayRef<Register> accumulator) {
  const Instruction &instruction = warp.getInstruction();
  size_t width = rhs.size();
  llvm::SmallVector<uint32_t, rowsPerWarp * maxMmaWidth> sums(rowsPerWarp *
                                                              width);
  for (auto [element, source] : llvm::enumerate(accumulator))
    for (int lane = 0; lane < warpSize; ++lane)
      sums[locateElement(element, lane, width)] = warp.registers[source][lane];
  auto types =
      std::bit_cast<MmaTypes>(static_cast<uint16_t>(instruction.value));
  multiply(types, lhs, rhs, sums,
           warp.block.cluster.grid.program.architecture->hasWgmma
               ? Generation::Hopper
               : Generation::Ampere);
  warp.block.cluster.grid.multiplyAdds += sums.size() * getDepth(types.lhs);
  for (auto [element, result] : llvm::enumerate(instruction.results))
    for (int lane = 0; lane < warpSize; ++lane)
      warp.registers[result][lane] = sums[locateElement(element, lane, width)];
}

Error qgemm::sim::executeMma(Warp &warp) {
  ArrayRef<Register> operands = warp.getInstruction().operands;
  std::array<MmaRow, rowsPerWarp> lhs;
  std::array<MmaRow, 8> rhs;
  gatherRows(warp, operands.take_front(4), lhs);
  gatherRows(warp, operands.slice(4, 2), rhs);
  accumulate(warp, lhs, rhs, operands.take_back(4));
  return warp.converge();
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
  ArrayRef<Register> accumulator = instruction.operands;
  // The left operand is four registers, unless it is a descriptor.
  ArrayRef<Register> fragment =
      accumulator.take_front(instruction.operandType.bits == 64 ? 0 : 4);
  accumulator = accumulator.drop_front(fragment.size());
  std::array<uint64_t, 2> descriptors{};
  for (uint64_t &descriptor :
       llvm::drop_begin(descriptors, fragment.empty() ? 0 : 1)) {
    const LaneValues &values = warp.registers[accumulator.consume_front()];
    if (warp.active == allLanes && !llvm::all_equal(values))
      return warp.getSite().fault(FaultKind::Divergence,
                                  "the lanes give different descriptors");
    descriptor = values.front();
  }
  if (Error error = warp.convergeGroup(descriptors))
    return error;
  if (!isFenced(warp, accumulator))
    return warp.getSite().fault(FaultKind::MissingFence,
                                "no wgmma.fence follows the last access to the "
                                "accumulator's registers");

  AccessRef access = warp.startAccess(Access::Proxy::Async, allLanes);
  warp.mmas.add(access);
  size_t width = 2 * instruction.results.size();
  std::array<MmaRow, rowsPerWarp> lhs;
  llvm::SmallVector<MmaRow, maxMmaWidth> rhs(width);
  for (Register source : fragment)
    if (warp.registerStates[source].fencesAtAccess == warp.mmaFences)
      return warp.getSite().fault(FaultKind::MissingFence,
                                  "no wgmma.fence follows the last access to "
                                  "the left operand's registers");
  if (!fragment.empty())
    gatherRows(warp, fragment, lhs);
  else if (Error error =
               readRows(warp, access, Descriptor(descriptors[0]),
                        warp.index % warpsPerGroup * rowsPerWarp, lhs))
    return error;
  if (Error error = readRows(warp, access, Descriptor(descriptors[1]), 0, rhs))
    return error;

  accumulate(warp, lhs, rhs,
             instruction.flag ? accumulator : ArrayRef<Register>());
  for (Register result : instruction.results)
    warp.registerStates[result] = {.writer = &instruction,
                                   .group = warp.mmas.getOpenGroup()};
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
