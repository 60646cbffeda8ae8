//===- Validate.h - Whether a bundle makes sense ----------------*- C++ -*-===//

#ifndef QGEMM_LIB_BUNDLE_VALIDATE_H
#define QGEMM_LIB_BUNDLE_VALIDATE_H

#include "qgemm/Bundle/Bundle.h"

namespace qgemm {

/// Whether the host's arithmetic on it stays in range.
bool isSound(const std::optional<Scale> &scale);
bool isSound(const GemmSpec &gemm);

/// The first thing that packing or launching could not rely on, or nothing.
std::string findFlaw(const Bundle &bundle);

} // namespace qgemm

#endif // QGEMM_LIB_BUNDLE_VALIDATE_H
