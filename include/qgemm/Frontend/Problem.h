//===- Problem.h - What schemes and options can ask for ---------*- C++ -*-===//
//
// A GEMM, a gate and a quantiser, or some of them in that order. Schemes,
// options, checkpoints and case files fill one in, and it is then written as
// IR. Nothing turns IR back into it. It uses no LLVM, as bundles of version 1
// hold it.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_FRONTEND_PROBLEM_H
#define QGEMM_FRONTEND_PROBLEM_H

#include "qgemm/Formats/Computation.h"
#include "qgemm/Formats/Quantization.h"

namespace qgemm {

/// Halves a row: its first half g gates its second half u.
enum class GatedActivation : uint8_t {
  None,
  /// round(silu(g) * u), which is SwiGLU.
  Silu,
  /// round(round(silu(g)) * u)
  RoundedSilu,
};

struct Problem : GemmSpec {
  /// If not, A goes straight to the gate or the quantiser. It is then plain
  /// values of the `output` type, and N is K.
  bool hasGemm = true;
  GatedActivation gate = GatedActivation::None;
  std::optional<Quantization> quantization = std::nullopt;

  int64_t getOutputColumns() const {
    return gate == GatedActivation::None ? n : n / 2;
  }
  /// As the GEMM's own, but with the outputs of the last op.
  Buffer describe(Operand operand) const;
  Storage getStorage(Operand operand, int64_t m) const {
    return describe(operand).getStorage(m);
  }
  Signature getSignature() const;

  /// Writes the function, with a dynamic M. It is not verified.
  operator Computation() const;

  bool operator==(const Problem &) const = default;
};

} // namespace qgemm

#endif // QGEMM_FRONTEND_PROBLEM_H
