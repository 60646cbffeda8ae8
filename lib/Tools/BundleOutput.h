//===- BundleOutput.h - qgemm-compile --emit bundle -------------*- C++ -*-===//

#ifndef QGEMM_LIB_TOOLS_BUNDLEOUTPUT_H
#define QGEMM_LIB_TOOLS_BUNDLEOUTPUT_H

#include "TuningFlags.h"

namespace qgemm {

/// Compiles a layer for each kernel that the flags name. Equal ones share their
/// code.
llvm::Error writeBundle(const ProblemFlags &flags, const TuningFlags &tuning,
                        llvm::StringRef output);

} // namespace qgemm

#endif // QGEMM_LIB_TOOLS_BUNDLEOUTPUT_H
