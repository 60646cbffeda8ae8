//===- NamedLayouts.cpp - Layouts by the names that users give ------------===//

#include "qgemm/Layout/NamedLayouts.h"

#include "qgemm/Formats/FoldedOrder.h"
#include "qgemm/Formats/Operand.h"
#include "qgemm/Layout/Upstream.h"

#include <algorithm>

using namespace qgemm;
using namespace qgemm::upstream;

std::string_view qgemm::getPackedLayout(const GemmSpec &gemm) {
  if (gemm.foldsScales())
    return FoldedOrder::name;
  if (gemm.hasNarrowWeights())
    return gemm.getOrder().getName();
  return gemm.needsPacking() ? "rows-v1" : plainLayout;
}

std::vector<Operand> qgemm::getWeightOperands(const GemmSpec &gemm) {
  std::vector<Operand> operands = gemm.getInputs();
  std::erase_if(operands, [](Operand operand) {
    return !isWeight(operand) || operand == Operand::Bias;
  });
  return operands;
}

namespace {
/// An operand, as a matrix with a row for each channel or block of them.
struct Part {
  bool isCodes() const { return operand == Operand::B; }
  /// Integer zeros are packed into words, as codes are.
  bool isPackedZero() const {
    return operand == Operand::BZero && isInteger(type);
  }
  /// Most libraries store a signed integer with half its range added.
  BitLayout asUnsigned(BitLayout layout) const {
    layout.offsetBinary = isSignedInteger(type);
    return layout;
  }
  /// Whether no element of a word runs on into another.
  bool dividesWords() const { return 32 % bits == 0; }
  BitLayout getRows() const {
    return BitLayout::getRowMajor(bits, (columns * bits + 7) / 8 * 8);
  }
  BitLayout getColumns() const { return getChannelsLast(bits, rows); }

  Operand operand;
  ElementType type;
  int bits;
  int64_t rows;
  int64_t columns;
};

/// Empty if the library cannot store the part.
using Found = std::optional<BitLayout>;

struct Library {
  std::string_view name;
  Found (*describe)(const Part &);
  /// What it holds.
  std::string_view limits = {};
};
} // namespace

static Found onlyIf(bool fits, const BitLayout &layout) {
  return fits ? Found(layout) : std::nullopt;
}

template <GptqVersion Version>
static Found describeGptq(const Part &part) {
  if (!part.dividesWords())
    return std::nullopt;
  if (part.isCodes())
    return part.asUnsigned(getGptqCodes(part.bits, part.rows));
  if (part.isPackedZero())
    return part.asUnsigned(getGptqZeros(part.bits, part.rows, Version));
  return part.getColumns();
}

static Found describeAwq(const Part &part) {
  if (part.isCodes() || part.isPackedZero())
    return onlyIf(part.bits == 4, part.asUnsigned(getAwqCodes(part.rows)));
  return part.getColumns();
}

static Found describeCompressedTensors(const Part &part) {
  if (part.isCodes())
    return part.asUnsigned(getCompressedTensorsCodes(part.bits, part.columns));
  if (part.isPackedZero())
    return onlyIf(
        part.dividesWords(),
        part.asUnsigned(getCompressedTensorsZeros(part.bits, part.columns)));
  return part.getRows();
}

static Found describeHqq(const Part &part) {
  if (part.isCodes())
    return onlyIf(part.bits == 4, getHqqCodes(part.rows));
  return onlyIf(!part.isPackedZero(), part.getColumns());
}

static Found describeTinygemm(const Part &part) {
  if (part.isCodes())
    return onlyIf(part.bits == 4,
                  part.asUnsigned(getTinygemmCodes(part.columns)));
  if (part.operand == Operand::BOffset)
    return onlyIf(part.bits == 16, getTinygemmOffsets(part.rows));
  return onlyIf(part.bits == 16 && part.operand == Operand::BScale,
                getTinygemmScales(part.rows));
}

static Found describeMarlin(const Part &part) {
  if (part.isCodes())
    return onlyIf(isFp8(part.type) && part.rows % 64 == 0 &&
                      part.columns % 16 == 0,
                  getMarlinCodes(part.rows));
  return onlyIf(part.operand == Operand::BScale && part.rows % 32 == 0 &&
                    part.columns == 1,
                getMarlinScales(part.bits));
}

static Found describeQServe(const Part &part) {
  bool fillsTiles = part.rows % 32 == 0;
  if (part.isCodes())
    return onlyIf(part.type == ElementType::U4 && fillsTiles &&
                      part.columns % 32 == 0,
                  getQServeCodes(part.columns));
  if (isInteger(part.type))
    return onlyIf(part.bits == 8 && fillsTiles, getQServeGroups(part.rows));
  return part.getRows();
}

static constexpr std::array<Library, 10> libraries{{
    {"pairs", [](const Part &part) -> Found { return part.getRows(); }},
    {"channels-last",
     [](const Part &part) -> Found { return part.getColumns(); }},
    {"gptq", describeGptq<GptqVersion::V1>, "codes of 2, 4 or 8 bits"},
    {"gptq-v2", describeGptq<GptqVersion::V2>, "codes of 2, 4 or 8 bits"},
    {"awq", describeAwq, "4-bit codes"},
    {"compressed-tensors", describeCompressedTensors,
     "zeros of 2, 4 or 8 bits"},
    {"hqq", describeHqq, "4-bit codes and float zeros"},
    {"tinygemm", describeTinygemm, "4-bit codes, 16-bit scales and offsets"},
    {"marlin", describeMarlin,
     "FP8 codes in tiles of 64 x 16, and a scale for each channel"},
    {"qserve", describeQServe, "u4 codes in tiles of 32 x 32"},
}};

static Part getPart(const GemmSpec &gemm, Operand operand) {
  auto [type, rows, columns, planes] = gemm.getStorage(operand, 1);
  if (const Scale *scale = gemm.getScale(operand);
      scale && scale->blocking.columnMajor)
    std::swap(rows, columns);
  return {operand, type, getBitWidth(type), rows, columns};
}

Result<StoredMatrix> qgemm::viewNamed(const GemmSpec &gemm, Operand operand,
                                      std::string_view layout,
                                      std::span<const uint8_t> bytes) {
  const auto *library = std::ranges::find(libraries, layout, &Library::name);
  if (layout != plainLayout && library == libraries.end()) {
    std::string names(plainLayout);
    if (gemm.needsPacking())
      names.append(", ").append(getPackedLayout(gemm));
    for (const Library &known : libraries)
      names.append(", ").append(known.name);
    return refuseOperand(operand, "has the layout '" + std::string(layout) +
                                      "', but this problem takes " + names);
  }
  // Every library has the same group index.
  if (layout == plainLayout || operand == Operand::BGroupIndex)
    return viewPlain(gemm, operand, bytes);
  Part part = getPart(gemm, operand);
  if (Found found = library->describe(part))
    return StoredMatrix{bytes, *found};
  return refuseOperand(operand, "is " + std::to_string(part.rows) + " x " +
                                    std::to_string(part.columns) + " of " +
                                    std::string(getName(part.type)) +
                                    ", but the layout '" + std::string(layout) +
                                    "' is for " + std::string(library->limits));
}
