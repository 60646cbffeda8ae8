//===- Arithmetic.h - Scalar arithmetic in all 32 lanes ---------*- C++ -*-===//

#ifndef QGEMM_LIB_SIMULATOR_ARITHMETIC_H
#define QGEMM_LIB_SIMULATOR_ARITHMETIC_H

#include "Program.h"

#include "llvm/ADT/ArrayRef.h"

namespace qgemm::sim {

/// Executes an instruction up to `Opcode::LastArithmetic`. Returns the lanes in
/// which it has undefined behaviour.
Lanes evaluate(const Instruction &instruction,
               llvm::MutableArrayRef<LaneValues> registers);

} // namespace qgemm::sim

#endif // QGEMM_LIB_SIMULATOR_ARITHMETIC_H
