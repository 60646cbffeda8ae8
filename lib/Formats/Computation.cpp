//===- Computation.cpp - A function, and what its IR says -----------------===//

#include "qgemm/Formats/Computation.h"

using namespace qgemm;

Signature qgemm::packSignature(Signature signature,
                               std::span<const GemmSpec> gemms) {
  int index = -1;
  for (const GemmSpec &gemm : gemms) {
    // A GEMM that shares an earlier one's weight has no operands for it.
    if (!signature.find(withIndex(Operand::B, ++index)) || !gemm.needsPacking())
      continue;
    GemmSpec packed = gemm.getPacked();
    for (Operand role : packed.getInputs()) {
      if (role == Operand::Bias ||
          !(isWeight(role) || role == Operand::Workspace))
        continue;
      Buffer buffer = packed.describe(role);
      buffer.operand = withIndex(role, index);
      signature.add(buffer);
    }
  }
  return signature;
}
