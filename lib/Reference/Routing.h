//===- Routing.h - Drawing and judging top-k ids ----------------*- C++ -*-===//

#ifndef QGEMM_LIB_REFERENCE_ROUTING_H
#define QGEMM_LIB_REFERENCE_ROUTING_H

#include "qgemm/Reference/Check.h"

namespace qgemm {

/// The ids, and any map, of a `route` that gives each expert its count of rows.
/// The other slots are skipped.
void drawIds(const Operands &operands, llvm::ArrayRef<int64_t> counts,
             uint64_t seed);

/// The places of a `dispatch` or a `combine`, which name the first `rows` rows,
/// and their weights. The other slots are skipped.
void drawPlaces(const Operands &operands, int64_t rows, uint64_t seed);

/// The `row_tokens` of a GEMM, which name each token equally often.
void drawTokens(const Operands &operands, uint64_t seed);

/// Any order of an expert's rows is right.
void compareRouting(const Operands &operands, const Outputs &outputs,
                    Check &check);

} // namespace qgemm

#endif // QGEMM_LIB_REFERENCE_ROUTING_H
