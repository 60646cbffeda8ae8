//===- Upstream.h - Other libraries' layouts --------------------*- C++ -*-===//
//
// Each describes its tensor as a matrix with a row for each of the weight's N
// channels, and a column for each of its K columns or each group of them. Sizes
// of tensors are rounded up. docs/formats.md gives the formulas.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LAYOUT_UPSTREAM_H
#define QGEMM_LAYOUT_UPSTREAM_H

#include "qgemm/Layout/BitLayout.h"

namespace qgemm::upstream {

/// GPTQ's `qweight`, I32 [K * bits / 32, N]. With 8 bits, it is also the FP8
/// weight that Marlin's repacker takes.
BitLayout getGptqCodes(int bits, int64_t n);

enum class GptqVersion : uint8_t { V1, V2 };

/// GPTQ's `qzeros`, I32 [groups, N * bits / 32].
BitLayout getGptqZeros(int bits, int64_t n, GptqVersion version);

/// AWQ's `qweight`, I32 [K, N / 8], and its `qzeros`, I32 [groups, N / 8].
BitLayout getAwqCodes(int64_t n);

/// compressed-tensors' `weight_packed`, I32 [N, K * bits / 32]. It is signed.
BitLayout getCompressedTensorsCodes(int bits, int64_t k);

/// Its `weight_zero_point`, I32 [N * bits / 32, groups]. It is signed too.
BitLayout getCompressedTensorsZeros(int bits, int64_t groups);

/// NVFP4's and MXFP4's codes, U8 [N, K / 2].
BitLayout getE2M1Pairs(int64_t k);

/// The codes of HQQ's mixed GEMM, U8 [K / 2, N].
BitLayout getHqqCodes(int64_t n);

/// HQQ's `W_q` with groups along K. At 4 bits N is even, and the first half of
/// the rows lies in the high halves of the bytes.
BitLayout getHqqCheckpointCodes(int bits, int64_t n, int64_t k);

/// tinygemm's codes, U8 [N, K / 2]. They are signed.
BitLayout getTinygemmCodes(int64_t k);

/// The two halves of tinygemm's `scales_and_zeros`, 16-bit [groups, N, 2].
BitLayout getTinygemmScales(int64_t n);
BitLayout getTinygemmOffsets(int64_t n);

/// FP8 Marlin's codes, I32 [K / 16, 4 * N]. N is a multiple of 64.
BitLayout getMarlinCodes(int64_t n);

/// Its scales, [1, N].
BitLayout getMarlinScales(int bits);

/// QServe's `qweight`, I8 [N, K / 2]. N and K are multiples of 32.
BitLayout getQServeCodes(int64_t k);

/// Its `scale_i8` and `zero_i8`, I8 [groups, N]. The first is unsigned.
BitLayout getQServeGroups(int64_t n);

/// Any [K, N] or [groups, N] matrix of whole bytes.
BitLayout getChannelsLast(int bits, int64_t n);

} // namespace qgemm::upstream

#endif // QGEMM_LAYOUT_UPSTREAM_H
