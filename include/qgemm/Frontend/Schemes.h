//===- Schemes.h - Named sets of formats ------------------------*- C++ -*-===//

#ifndef QGEMM_FRONTEND_SCHEMES_H
#define QGEMM_FRONTEND_SCHEMES_H

#include "qgemm/Frontend/Problem.h"

#include <span>
#include <string_view>

namespace qgemm {

/// How integer codes are centred.
enum class ZeroPoint : uint8_t {
  /// They are signed.
  None,
  /// They are unsigned, less a zero of their own type (GPTQ, AWQ).
  Integer,
  /// They are unsigned, less a float (HQQ).
  Float,
  /// They are signed, and a float is added after scaling (tinygemm).
  Offset,
};

/// What follows a GEMM in its kernel.
enum class Ending : uint8_t {
  None,
  /// The gate of `silu-mul`.
  Gate,
  /// The gate and the quantiser of `silu-mul-fp8`.
  GateToFp8,
};

/// Changes to a quantiser. A recipe that another change rules out gives way to
/// `InverseScale`, unless it is asked for.
struct QuantizerVariant {
  std::optional<ElementType> codes = std::nullopt;
  std::optional<Blocking> blocking = std::nullopt;
  std::optional<ElementType> scaleType = std::nullopt;
  /// One given scale replaces those that would be worked out.
  bool isStatic = false;
  std::optional<ElementType> sums = std::nullopt;
  std::optional<Recipe> recipe = std::nullopt;
  /// `Packed` implies `powerOfTwo`.
  std::optional<ScaleLayout> layout = std::nullopt;
  bool powerOfTwo = false;
  std::optional<bool> tiesAway = std::nullopt;
  std::optional<float> floor = std::nullopt;
  bool sumsCodes = false;
  std::optional<float> ceiling = std::nullopt;
  bool hasZero = false;
  /// One scale is worked out for all rows.
  bool isPerTensor = false;
};

/// Changes to a scheme. What is not set stays as it is.
struct Variant {
  /// If it has 16 bits, the output and scales that had its type follow it.
  std::optional<ElementType> activations = std::nullopt;
  /// Of the weight's float scale. Float zeros and offsets follow it.
  std::optional<ElementType> scaleType = std::nullopt;
  /// The weights that share a scale, and a zero or an offset.
  std::optional<Blocking> blocking = std::nullopt;
  /// Any but `None` replaces a scheme's own offset, and the sums that it needs.
  ZeroPoint zeroPoint = ZeroPoint::None;
  bool actOrder = false;
  /// With act-order, the groups of the layer that the weight is a slice of.
  int64_t groupCount = 0;
  bool transposed = false;
  std::optional<ElementType> weights = std::nullopt;
  /// The activations that share a scale, and a zero.
  std::optional<Blocking> activationBlocking = std::nullopt;
  /// Integer activations are less an `I32` zero.
  bool activationZero = false;
  MoeLayout moeLayout = MoeLayout::None;
  int64_t experts = 1;
  Ending ending = Ending::None;
  /// Replaces the gate of the scheme or of the ending.
  std::optional<GatedActivation> gate = std::nullopt;
  /// Ignored where there is no quantiser.
  QuantizerVariant quantizer = {};
};

struct Scheme {
  std::string_view name;
  Format a;
  /// Absent if there is no GEMM.
  std::optional<Format> b;
  GatedActivation gate = GatedActivation::None;
  std::optional<Quantization> quantization = std::nullopt;

  bool hasGemm() const { return b.has_value(); }
  /// The GEMM with a weight of that shape, which is N x K unless it is
  /// transposed. Without a GEMM, `columns` is the width of the input and
  /// `rows` is ignored.
  Problem getProblem(int64_t rows, int64_t columns,
                     const Variant &variant = {}) const;
};

std::span<const Scheme> getSchemes();

/// Null if no scheme has that name.
const Scheme *findScheme(std::string_view name);

/// One scale for a whole matrix.
inline constexpr Blocking perTensor{};
/// One scale for each token of A, or for each channel of B.
inline constexpr Blocking perRow{.rows = {1}, .columns = {}};
/// One scale for each `size` columns of a row.
constexpr Blocking perGroup(int64_t size) {
  return {.rows = {1}, .columns = {size}};
}
/// One scale for each 128 x 128 block.
inline constexpr Blocking perBlock{.rows = {128}, .columns = {128}};

} // namespace qgemm

#endif // QGEMM_FRONTEND_SCHEMES_H
