//===- Routing.h - Drawing and judging top-k ids ----------------*- C++ -*-===//

#ifndef QGEMM_LIB_REFERENCE_ROUTING_H
#define QGEMM_LIB_REFERENCE_ROUTING_H

#include "qgemm/Reference/Check.h"

namespace qgemm {

/// The ids, and any map, of a `route` that gives each expert its count of rows.
/// The other slots are skipped.
void drawIds(const Operands &operands, llvm::ArrayRef<int64_t> counts,
             uint64_t seed);

/// The slots of a `dispatch` or the places of a `combine`, and their weights.
void drawIndices(const Operands &operands, uint64_t seed);

/// Any order of an expert's rows is right.
void compareRouting(const Operands &operands, const Outputs &outputs,
                    Check &check);

} // namespace qgemm

#endif // QGEMM_LIB_REFERENCE_ROUTING_H
