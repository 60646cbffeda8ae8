//===- Operand.h - The roles of a function's buffers ------------*- C++ -*-===//

#ifndef QGEMM_FORMATS_OPERAND_H
#define QGEMM_FORMATS_OPERAND_H

#include "qgemm/Base/Result.h"

#include <optional>
#include <string_view>

namespace qgemm {

/// A role, plus `operandStep` times an index that tells apart the buffers which
/// share it. These are the numbers of qgemm.h, and never change.
enum class Operand : uint16_t {
  A,
  AScale,
  AOuterScale,
  AZero,
  ASums,
  B,
  BScale,
  BOuterScale,
  BZero,
  BOffset,
  BSums,
  /// The block of each of B's columns. When packed, the column that each packed
  /// one came from, or -1 for a gap.
  BGroupIndex,
  Bias,
  /// One row of `I32`: see `MoeLayout`.
  Groups,
  /// A quantiser's static or global scale.
  GivenScale,
  /// What one kernel leaves for another, such as A with its columns in packed
  /// order. Launches that overlap need one each.
  Workspace,
  Out,
  OutScale,
  OutSums,
  /// Any other input of an epilogue or a row kernel.
  In,
  /// Each token's top-k experts; or what `route` makes of them, for `dispatch`,
  /// `combine` or a GEMM.
  Ids,
  RouterWeights,
  ExpertMap,
  OutZero,
};
inline constexpr size_t operandRoles =
    static_cast<size_t>(Operand::OutZero) + 1;
inline constexpr int operandStep = 32;
inline constexpr int maxOperandIndex = UINT16_MAX / operandStep;

constexpr Operand getRole(Operand operand) {
  return static_cast<Operand>(static_cast<int>(operand) % operandStep);
}
constexpr int getIndex(Operand operand) {
  return static_cast<int>(operand) / operandStep;
}
constexpr Operand withIndex(Operand operand, int index) {
  return static_cast<Operand>(static_cast<int>(getRole(operand)) +
                              operandStep * index);
}

constexpr bool belongsToA(Operand operand) {
  return getRole(operand) < Operand::B;
}
/// Whether `operand` belongs to a GEMM's layer, and is the same for any M.
constexpr bool isWeight(Operand operand) {
  return getRole(operand) >= Operand::B && getRole(operand) <= Operand::Bias;
}
constexpr bool isOutput(Operand operand) {
  Operand role = getRole(operand);
  return (role >= Operand::Out && role <= Operand::OutSums) ||
         role == Operand::OutZero;
}

/// "a", "a_scale", "out" and so on, and "out.1" for the next of that role. The
/// text ends in a null, and lasts as long as the library.
std::string_view getName(Operand operand);
std::optional<Operand> findOperand(std::string_view name);

Failure refuseOperand(Operand operand, const std::string &reason);

} // namespace qgemm

#endif // QGEMM_FORMATS_OPERAND_H
