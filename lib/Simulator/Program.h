//===- Program.h - A kernel in the form that warps execute ------*- C++ -*-===//
//
// Straight-line code with jumps, over scalar registers. A vector is a list of
// registers, as on the GPU, so building one or taking it apart costs nothing.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_SIMULATOR_PROGRAM_H
#define QGEMM_LIB_SIMULATOR_PROGRAM_H

#include "qgemm/Base/Architecture.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/Error.h"

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace mlir {
class Operation;
} // namespace mlir

namespace qgemm::sim {

inline constexpr int warpSize = 32;
inline constexpr int warpsPerGroup = 4;

/// A set of a warp's lanes, one bit each.
using Lanes = uint32_t;
inline constexpr Lanes allLanes = ~Lanes{0};

using Register = uint32_t;
/// A register's bits in each lane, zero-extended.
using LaneValues = std::array<uint64_t, warpSize>;

struct ScalarType {
  enum class Kind : uint8_t { Integer, F16, BF16, F32 };

  Kind kind = Kind::Integer;
  uint8_t bits = 0;
};

/// How two floats can stand to each other, as bits of a set.
enum Relation : uint8_t { Less = 1, Same = 2, Greater = 4, Unordered = 8 };

/// Operands and results are those of the op, in order, unless noted.
enum class Opcode : uint8_t {
  // Arithmetic. Each has one result, which it computes in every lane.
  Constant, // value: the bits
  Copy,
  AddI,
  SubI,
  MulI,
  DivUI,
  RemUI,
  DivSI,
  RemSI,
  CeilDivUI,
  CeilDivSI,
  FloorDivSI,
  MinSI,
  MaxSI,
  MinUI,
  MaxUI,
  AndI,
  OrI,
  XorI,
  Logic, // value: the truth table
  Permute,
  DotLow,
  DotHigh,
  ShLI,
  ShRUI,
  ShRSI,
  Equal, // flag, in all five comparisons: negates the result
  LessSI,
  LessEqualSI,
  LessUI,
  LessEqualUI,
  Select,
  Bitcast, // value: where the result starts in the operands, laid end to end
  ExtSI,
  ConvertF,
  IntegerToFloat, // flag: signed
  FloatToSigned,
  CompareF, // value: the `Relation`s in which it holds
  ToFp8,    // flag: e5m2
  Exp2,
  Reciprocal,
  Log2,
  Sqrt,
  Rsqrt,
  AbsF,
  CopySign,
  NegF,
  AddF,
  SubF,
  MulF,
  DivF,
  MinNumF, // flag, in both: a NaN wins
  MaxNumF,
  Fma,
  LastArithmetic = Fma,

  // Control flow. value: where to jump when no lane is left active.
  Move, // copies in the active lanes only
  If,
  Else,
  Loop,     // saves the active lanes
  LoopTest, // retires the lanes whose counter has reached the bound
  LoopNext, // adds the step to the counter, and always jumps
  Rejoin,   // ends an If or a Loop
  LastControlFlow = Rejoin,

  Exit,
  Parameter, // value: its index
  ThreadId,
  ClusterRank,
  ClusterId,
  ClusterCount,
  SharedBase,
  Uniform,
  Shuffle,
  Reduce, // flag: the maximum
  Elect,
  SyncWarp,
  SyncWarpgroup,
  SyncBlock,
  SyncFirst, // value: the warps
  SyncCluster,
  FenceAsyncProxy,
  FenceBarrierInit,
  SetRegisters, // value: the count; flag: increase
  GridWait,
  Load,
  Store,       // flag: global memory
  Count,       // value: the period
  LoadMatrix,  // flag: transposed
  StoreMatrix, // flag: transposed
  StoreRemote,
  CopyAsync, // value: the size
  CopyAsyncArrive,
  CopyAsyncCommit,
  CopyAsyncWaitGroup, // value: the groups that may stay pending
  CopyAsyncWait,
  BarrierInit,   // value: the count
  BarrierArrive, // value: the bytes to expect
  BarrierArriveRemote,
  BarrierWait, // flag: cluster scope
  BarrierTest,
  // A map's register holds its index. flag: there is a plane
  TmaLoad, // value: the multicast mask
  TmaStore,
  TmaCommit,
  TmaWait, // value: the groups that may stay pending
  Mma,     // value: the MmaTypes
  WgmmaFence,
  Wgmma, // value: the MmaTypes; flag: adds to the accumulator
  WgmmaCommit,
  WgmmaWait, // value: the groups that may stay pending
};

struct Instruction {
  Opcode opcode;
  bool flag = false;
  /// The element types of the op's first operand and first result.
  ScalarType operandType;
  ScalarType resultType;
  uint64_t value = 0;
  llvm::SmallVector<Register, 3> operands;
  llvm::SmallVector<Register, 1> results;
  mlir::Operation *op = nullptr;
};

struct Program {
  enum class ParameterType : uint8_t { I32, I64, TensorMap };

  std::vector<Instruction> instructions;
  Register registerCount = 0;
  std::vector<ParameterType> parameters;

  int threads = 0;
  int sharedBytes = 0;
  int clusterSize = 0;
  int occupancy = 0;
  bool overlaps = true;
  const Architecture *architecture = nullptr;
};

llvm::Expected<Program> translateFunction(mlir::Operation *function);

/// Renumbers registers so that values that are never live together share one.
void reuseRegisters(Program &program);

/// The op's location and text, on one line.
std::string describe(mlir::Operation *op);

} // namespace qgemm::sim

#endif // QGEMM_LIB_SIMULATOR_PROGRAM_H
