//===- Operands.h - Operands, as C numbers them -----------------*- C++ -*-===//

#ifndef QGEMM_LIB_CAPI_OPERANDS_H
#define QGEMM_LIB_CAPI_OPERANDS_H

#include "qgemm/Runtime/RefuseOperand.h"
#include "qgemm/qgemm.h"

#include <bitset>
#include <span>

namespace qgemm::capi {

/// `operand` with its smallest strides, as `problem` stores it.
qgemm_operand_info describe(const Problem &problem, Operand operand, int64_t m);

/// The operands that a call has yet to name.
class Checklist {
public:
  explicit Checklist(std::span<const Operand> operands);

  /// Refuses a number that is no operand, is not on the list, or comes twice.
  Result<Operand> tick(qgemm_operand number);

private:
  std::bitset<operandKinds> listed;
  std::bitset<operandKinds> ticked;
};

} // namespace qgemm::capi

#endif // QGEMM_LIB_CAPI_OPERANDS_H
