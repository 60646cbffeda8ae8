//===- MoeProblem.h - A whole mixture-of-experts layer ----------*- C++ -*-===//
//
// out[t] = sum over j of w[t, j] * down(act(gateUp(x[t]))), by expert ids[t, j]
//
// Like a `Problem`, this is only ever written as IR.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_FRONTEND_MOEPROBLEM_H
#define QGEMM_FRONTEND_MOEPROBLEM_H

#include "qgemm/Frontend/Problem.h"

namespace qgemm {

/// Of a gate g and an up value u. s is the logistic function, and clamp bounds
/// its argument by the limit on both sides.
struct MoeActivation {
  enum class Kind : uint8_t {
    /// c s(alpha c) (clamp(u) + beta), where c = min(g, limit)
    Swiglu,
    /// min(g s(g), limit) clamp(u)
    StepSwiglu,
    /// alpha tanh(g / alpha) s(g) beta tanh(u / beta)
    Situ,
    /// gelu(g) u, in the form with tanh
    Geglu,
    /// max(g, 0)^2, with no u
    SquaredRelu,
  };

  bool isGated() const { return kind != Kind::SquaredRelu; }

  Kind kind = Kind::Swiglu;
  std::optional<float> limit = std::nullopt;
  float alpha = 1;
  float beta = 0;
};

/// Which rows of the first weight are gates.
enum class GateOrder : uint8_t { GateUp, UpGate, Interleaved };

/// What the router's weights multiply.
enum class Weighting : uint8_t { Output, Input, None };

struct MoeProblem {
  /// The type of the tokens, and of what the GEMMs leave for each other.
  ElementType getValueType() const;
  /// Refuses parts that do not fit together.
  Status check() const;
  /// Refuses activations that no quantiser makes.
  Status checkQuantizers() const;

  /// The GEMM as the layer runs it: on ragged rows, and on what `getQuantizer`
  /// gives.
  Problem getRagged(const GemmSpec &gemm) const;
  /// What makes the GEMM's activations, unless they have 16 bits.
  std::optional<Problem> getQuantizer(const GemmSpec &gemm) const;

  /// Writes the function, which is not verified. It takes the tokens, the ids,
  /// and then any router weights, expert map, shared result and static scales,
  /// before the two weights.
  Source write() const;

  /// Grouped GEMMs, of any layout. The result has the type of `down`'s.
  GemmSpec gateUp;
  GemmSpec down;
  int64_t topK = 1;
  MoeActivation activation{};
  GateOrder order = GateOrder::GateUp;
  Weighting weighting = Weighting::Output;
  ElementType idType = ElementType::I32;
  ElementType routerWeightType = ElementType::F32;
  /// The entries of an expert map, or zero for none.
  int64_t mappedExperts = 0;
  /// Multiplies the routed sum, and not the shared result.
  float routedScale = 1;
  bool addsShared = false;
  /// The result has a row for each slot.
  bool isUnsummed = false;
};

} // namespace qgemm

#endif // QGEMM_FRONTEND_MOEPROBLEM_H
