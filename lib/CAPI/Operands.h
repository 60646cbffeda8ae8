//===- Operands.h - Operands, as C numbers them -----------------*- C++ -*-===//

#ifndef QGEMM_LIB_CAPI_OPERANDS_H
#define QGEMM_LIB_CAPI_OPERANDS_H

#include "qgemm/Formats/Computation.h"
#include "qgemm/Formats/Operand.h"
#include "qgemm/qgemm.h"

#include <bitset>
#include <span>

namespace qgemm::capi {

/// `buffer` with its smallest strides. `gemm` is the one whose weight it may
/// be.
qgemm_operand_info describe(const Buffer &buffer, int64_t m,
                            const GemmSpec *gemm = nullptr);
inline qgemm_operand_info describe(const GemmSpec &gemm, Operand operand,
                                   int64_t m) {
  return describe(gemm.describe(operand), m, &gemm);
}

/// The buffers that a caller gives a launch.
Signature getLaunchSignature(const Computation &computation);

/// The operands that a call has yet to name.
class Checklist {
public:
  /// They are ascending, and outlive this.
  explicit Checklist(std::span<const Operand> operands) : listed(operands) {}

  /// Refuses a number that is no operand, is not on the list, or comes twice.
  Result<Operand> tick(qgemm_operand number);

private:
  std::span<const Operand> listed;
  std::bitset<maxOperandIndex + 1> ticked;
};

} // namespace qgemm::capi

#endif // QGEMM_LIB_CAPI_OPERANDS_H
