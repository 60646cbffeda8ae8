//===- Supported.cpp - The formats that kernels multiply ------------------===//

#include "Supported.h"

#include "qgemm/Schedule/RowTiling.h"
#include "qgemm/Schedule/TileGeometry.h"

#include "llvm/Support/FormatVariadic.h"

using namespace qgemm;
using llvm::formatv;
using enum ElementType;

llvm::ArrayRef<ElementType> qgemm::getSupportedTypes(Operand operand) {
  static constexpr std::array activations{E4M3, E5M2, S8, F16, BF16};
  static constexpr std::array weights{E4M3, E5M2, F16, BF16, E2M1, NF4, U2,
                                      S2,   U3,   S3,  U4,   S4,   U5,  S5,
                                      U6,   S6,   U7,  S7,   U8,   S8};
  static constexpr std::array scales{F16, BF16, F32, E4M3, E8M0, U8};
  static constexpr std::array activationZeros{S8, I32};
  static constexpr std::array zeros{F16, BF16, F32, U2, S2, U3, S3, U4, S4,
                                    U5,  S5,   U6,  S6, U7, S7, U8, S8};
  static constexpr std::array offsets{F16, BF16, F32, S8};

  static constexpr std::array floats{F16, BF16, F32};
  switch (operand) {
  case Operand::A:
    return activations;
  case Operand::AScale:
    return llvm::ArrayRef(scales).drop_back();
  case Operand::AZero:
    return activationZeros;
  case Operand::B:
    return weights;
  case Operand::BScale:
    return scales;
  case Operand::BZero:
    return zeros;
  case Operand::BOffset:
    return offsets;

  default:
    return floats;
  }
}

static bool holdsIntegers(const std::optional<Scale> &factor) {
  return factor && isInteger(factor->type);
}

static bool holdsFloats(const std::optional<Scale> &factor) {
  return factor && !isInteger(factor->type);
}

static bool spansK(const GemmSpec &gemm, const Scale &factor) {
  return factor.blocking.columns.countBlocks(gemm.k) == 1;
}

static std::string checkCodes(const GemmSpec &gemm) {
  ElementType a = gemm.a.codes;
  ElementType b = gemm.b.codes;
  auto refuse = [&](const char *need) {
    return formatv("has {0} activations and {1} weights, but they need weights "
                   "that are {2}",
                   getName(a), getName(b), need)
        .str();
  };
  if (getBitWidth(a) == 16)
    return b == a || (gemm.hasNarrowWeights() && b != E5M2)
               ? ""
               : refuse("of their type, e4m3, e2m1, nf4 or integers");
  if (b == U4 || b == S4)
    return "";
  if (isFp8(a) && b == E2M1)
    return gemm.foldsScales() && !gemm.b.outerScale && !gemm.b.zero &&
                   !gemm.b.offset
               ? ""
               : "has e2m1 weights under FP8 activations, so their one factor "
                 "must be an e8m0 scale per 1 x 32";
  if (isFp8(a))
    return isFp8(b) ? "" : refuse("e4m3, e5m2, e2m1, u4 or s4");
  return b == S8 ? "" : refuse("s8, u4 or s4");
}

static std::string checkIntegerFactors(const GemmSpec &gemm) {
  const Format &b = gemm.b;
  if (b.zero && isInteger(b.zero->type) && b.zero->type != b.codes)
    return formatv(
        "has {0} zero points, but they must be floats or {1}, as the codes are",
        getName(b.zero->type), getName(b.codes));
  if (!holdsIntegers(b.scale))
    return holdsIntegers(b.offset)
               ? "has an integer offset, which needs an integer scale"
               : "";
  if (gemm.a.codes != S8 || !gemm.hasNarrowWeights())
    return "has an integer scale, which needs s8 activations and 4-bit weights";
  if (b.zero || holdsFloats(b.offset))
    return "has an integer scale, so it can have an integer offset, but no "
           "zero or float offset";
  return {};
}

static std::string checkByteActivations(const GemmSpec &gemm) {
  const Format &b = gemm.b;
  if (gemm.fastAccumulation && !isFp8(gemm.a.codes))
    return "has fast_accumulation, which only FP8 activations have";
  bool isByte = getBitWidth(gemm.a.codes) == 8;
  if (gemm.a.sums.has_value() != (isByte && holdsFloats(b.offset)))
    return "needs row_sums if, and only if, 8-bit activations meet a float "
           "offset";
  if (!isByte)
    return {};
  if (b.hasGroupIndex || gemm.transposed)
    return "needs f16 or bf16 activations for a group_index or transposed "
           "weights";
  if (holdsFloats(b.zero) || (b.zero && !gemm.hasNarrowWeights()))
    return "needs f16 or bf16 activations for float zero points, or for those "
           "of 8-bit weights";
  if (b.offset && gemm.a.sums && (!spansK(gemm, *b.offset) || b.outerScale))
    return "has row_sums, so its offset must span K and have no outer_scale";
  return {};
}

static std::string checkIntegerSums(const GemmSpec &gemm) {
  const std::optional<Scale> &zero = gemm.a.zero;
  if (zero && (!sumsIntegers(gemm) || !spansK(gemm, *zero)))
    return "has a zero point on activations, which must span K, as must every "
           "float scale";
  constexpr int64_t longest = INT32_MAX / (INT8_MIN * INT8_MIN);
  if (sumsIntegers(gemm) && gemm.k > longest)
    return formatv(
        "has K = {0}, but its sums are sure to fit 32 bits only up to K = {1}",
        gemm.k, longest);
  return {};
}

std::string qgemm::checkFormats(const GemmSpec &gemm) {
  if (gemm.topK != 0 && !gemm.canGatherRows())
    return "has row_tokens, which need 16-bit activations with no scale, and "
           "weights with no group_index";
  if (gemm.b.groupCount > maxGroupCount)
    return formatv("has {0} uneven groups, but the limit is {1}",
                   gemm.b.groupCount, maxGroupCount);
  if (int64_t columns = gemm.getPacked().getWeightColumns();
      columns > maxExtent)
    return formatv("packs to {0} columns, but the limit is {1}", columns,
                   maxExtent);
  for (auto *rule : {checkCodes, checkIntegerFactors, checkByteActivations,
                     checkIntegerSums})
    if (std::string reason = rule(gemm); !reason.empty())
      return reason;
  return {};
}

bool qgemm::isSharedByLanes(int64_t columns) {
  return llvm::isPowerOf2_64(columns) && columns >= runLength &&
         columns <= int64_t{runLength} * hardware::warpThreads;
}

std::string qgemm::checkRows(const RowSpec &spec) {
  if (spec.takesWholeRows() && spec.columns > maxWholeRow)
    return formatv(
        "has rows of {0} values, but a scale or a sum can span at most {1}",
        spec.columns, maxWholeRow);
  if (!spec.quantization || !spec.quantization->scale)
    return {};
  const Quantization &how = *spec.quantization;
  auto [rows, columns, columnMajor] = how.scale->blocking;
  bool isSquare = rows.size == 128 && columns.size == 128 && !how.sums &&
                  !how.hasGivenScale && !spec.reduces && spec.reducedBlock == 0;
  bool isInRow =
      rows.size == 1 && (columns.isWhole() || isSharedByLanes(columns.size));
  if (rows.origin != 0 || columns.origin != 0 || !(isSquare || isInRow))
    return "needs blocks with no origin that are whole rows or 1 x a power of "
           "two from 16 to 512; or, with no row_sums or given_scale, 128 x 128";
  return {};
}

std::string qgemm::checkEpilogue(const GemmSpec &gemm, const RowSpec &rows,
                                 bool hasInputs) {
  if (gemm.transposed && (gemm.countParts() > 1 || gemm.epilogue.readsRows()))
    return "cannot share a kernel with a transposed GEMM";
  if (gemm.reordersOutput() && hasInputs)
    return "has operands, and so cannot share a kernel with a GEMM that "
           "reorders its columns";
  if (gemm.countParts() > 1 && gemm.hasNarrowWeights() &&
      gemm.getPartColumns() % FragmentOrder::side != 0)
    return formatv("can share a kernel with packed weights only if its halves "
                   "are a multiple of {0}",
                   FragmentOrder::side);
  if (rows.reducedBlock > 128)
    return "can share a kernel with a GEMM only if no reduced block has over "
           "128 columns";
  const std::optional<Quantization> &how = rows.quantization;
  if (rows.takesWholeRows() || (how && how->scale &&
                                (how->scale->blocking.rows.size != 1 ||
                                 how->scale->blocking.columns.size > 128)))
    return "can share a kernel with a GEMM only if it has no row_sums, and "
           "blocks of at most 1 x 128";
  return {};
}
