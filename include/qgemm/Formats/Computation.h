//===- Computation.h - A function, and what its IR says ---------*- C++ -*-===//

#ifndef QGEMM_FORMATS_COMPUTATION_H
#define QGEMM_FORMATS_COMPUTATION_H

#include "qgemm/Formats/GemmSpec.h"

#include <span>
#include <string>

namespace qgemm {

/// A module in the `qgemm` dialect. Diagnostics point into it if it has a name.
struct Source {
  std::string name;
  std::string text;
};

/// `signature` as launches take it, with the weights of `gemms` packed.
Signature packSignature(Signature signature, std::span<const GemmSpec> gemms);

/// The IR says what is computed. The rest is derived from it, for those who
/// cannot or need not read it.
struct Computation : Source {
  /// The function's only GEMM; otherwise null.
  const GemmSpec *getGemm() const {
    return gemms.size() == 1 ? &gemms.front() : nullptr;
  }
  Signature getPacked() const { return packSignature(signature, gemms); }

  /// In order, and not packed. A weight's operands have its GEMM's index.
  std::vector<GemmSpec> gemms;
  Signature signature;
  /// The operand of each of the function's arguments, and then of its results.
  std::vector<Operand> operands;
  /// The function's name, and its `qgemm.arch` or nothing.
  std::string function;
  std::string arch;
  /// Set if the types fix M.
  std::optional<int64_t> m;
};

} // namespace qgemm

#endif // QGEMM_FORMATS_COMPUTATION_H
