//===- RefuseOperand.h - A refusal that names an operand --------*- C++ -*-===//

#ifndef QGEMM_RUNTIME_REFUSEOPERAND_H
#define QGEMM_RUNTIME_REFUSEOPERAND_H

#include "qgemm/Formats/Problem.h"
#include "qgemm/Runtime/Result.h"

namespace qgemm {

inline Failure refuseOperand(Operand operand, const std::string &reason) {
  return refuse("operand '" + std::string(getName(operand)) + "' " + reason);
}

} // namespace qgemm

#endif // QGEMM_RUNTIME_REFUSEOPERAND_H
