//===- Weights.h - Packing into a caller's buffers --------------*- C++ -*-===//

#ifndef QGEMM_LIB_CAPI_WEIGHTS_H
#define QGEMM_LIB_CAPI_WEIGHTS_H

#include "qgemm/Layout/Repack.h"
#include "qgemm/qgemm.h"

namespace qgemm::capi {

/// `qgemm_weight_pack`, once its sources are described. It copies the bias too,
/// if `weight` has one.
Status packInto(const GemmSpec &gemm, int64_t expert,
                const StoredWeight &weight,
                std::span<const qgemm_buffer> targets, void *stream);

} // namespace qgemm::capi

#endif // QGEMM_LIB_CAPI_WEIGHTS_H
