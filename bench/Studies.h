//===- Studies.h - Fixed comparisons, each with its own table ---*- C++ -*-===//

#ifndef QGEMM_BENCH_STUDIES_H
#define QGEMM_BENCH_STUDIES_H

#include "llvm/Support/Error.h"

#include <string>

namespace qgemm::bench {

// Each prints lines of CSV as it goes and returns them all, or fails at the end
// if any kernel did.

/// Every form of quantiser on masked rows, against the time to move its live
/// bytes.
llvm::Expected<std::string> studyQuantizers();

/// The gate and up projection with SiLU-mul and FP8 quantisation in its kernel,
/// against the GEMM followed by a second kernel.
llvm::Expected<std::string> studyEndings();

} // namespace qgemm::bench

#endif // QGEMM_BENCH_STUDIES_H
