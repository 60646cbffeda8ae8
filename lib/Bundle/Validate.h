//===- Validate.h - Whether a bundle makes sense ----------------*- C++ -*-===//

#ifndef QGEMM_LIB_BUNDLE_VALIDATE_H
#define QGEMM_LIB_BUNDLE_VALIDATE_H

#include "qgemm/Bundle/Bundle.h"

namespace qgemm {

/// The first thing that packing or launching could not rely on, or nothing.
std::string findFlaw(const Bundle &bundle);

} // namespace qgemm

#endif // QGEMM_LIB_BUNDLE_VALIDATE_H
