//===- NamedLayouts.h - Layouts by the names that users give ----*- C++ -*-===//

#ifndef QGEMM_LAYOUT_NAMEDLAYOUTS_H
#define QGEMM_LAYOUT_NAMEDLAYOUTS_H

#include "qgemm/Layout/Repack.h"

namespace qgemm {

/// The layout of `viewPlain`.
inline constexpr std::string_view plainLayout = "plain";

/// That of the weight as kernels take it, which may be the plain one.
std::string_view getPackedLayout(const GemmSpec &gemm);

/// B and the operands that are packed with it.
std::vector<Operand> getWeightOperands(const GemmSpec &gemm);

/// Describes `bytes` that hold one expert's `operand` in the plain layout, or
/// as the library of that name stores it. Refuses what that cannot store.
Result<StoredMatrix> viewNamed(const GemmSpec &gemm, Operand operand,
                               std::string_view layout,
                               std::span<const uint8_t> bytes);

} // namespace qgemm

#endif // QGEMM_LAYOUT_NAMEDLAYOUTS_H
