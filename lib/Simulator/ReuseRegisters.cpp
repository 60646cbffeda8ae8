//===- ReuseRegisters.cpp - Linear-scan register allocation ---------------===//
//
// An unrolled kernel has tens of thousands of scalars, and every warp holds 256
// bytes for each. Few are live at once.
//
//===----------------------------------------------------------------------===//

#include "Program.h"

#include "llvm/ADT/STLExtras.h"

using namespace qgemm::sim;

namespace {
/// The first and last instructions at which a register holds a value.
struct Interval {
  size_t first = SIZE_MAX;
  size_t last = 0;
};
} // namespace

static auto getRegisters(Instruction &instruction) {
  return llvm::concat<Register>(instruction.operands, instruction.results);
}

static std::vector<Interval> findIntervals(Program &program) {
  std::vector<Interval> intervals(program.registerCount);
  for (auto [index, instruction] : llvm::enumerate(program.instructions)) {
    for (Register reg : getRegisters(instruction))
      intervals[reg] = {std::min(intervals[reg].first, index), index};
    if (instruction.opcode != Opcode::LoopNext)
      continue;
    // What a loop takes from outside is needed again on the next trip.
    size_t head = instruction.value;
    for (Interval &interval : intervals)
      if (interval.first < head && interval.last >= head)
        interval.last = index;
  }
  return intervals;
}

void qgemm::sim::reuseRegisters(Program &program) {
  std::vector<Interval> intervals = findIntervals(program);
  std::vector<llvm::SmallVector<Register, 2>> dying(
      program.instructions.size());
  std::vector<Register> renamed(program.registerCount);
  std::vector<Register> unused;
  program.registerCount = 0;

  for (auto [index, instruction] : llvm::enumerate(program.instructions)) {
    for (Register result : instruction.results) {
      if (intervals[result].first != index)
        continue;
      if (unused.empty())
        unused.push_back(program.registerCount++);
      renamed[result] = unused.back();
      unused.pop_back();
      dying[intervals[result].last].push_back(renamed[result]);
    }
    for (Register &reg : getRegisters(instruction))
      reg = renamed[reg];
    llvm::append_range(unused, dying[index]);
  }
}
