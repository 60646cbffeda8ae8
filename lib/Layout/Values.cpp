//===- Values.cpp - Weights that kernels would misread --------------------===//
//
// The largest factors bound every decoded weight, and nearly always settle the
// matter. Only if they do not is each weight worked out.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Layout/Repack.h"

#include "qgemm/Formats/Operand.h"
#include "qgemm/Layout/NamedLayouts.h"

#include <algorithm>
#include <cmath>

using namespace qgemm;
using enum ElementType;
using std::to_string;

namespace {
/// One operand of a weight, as numbers.
class Values {
public:
  /// It is `neutral` everywhere if it is absent.
  Values(const GemmSpec &gemm, const StoredWeight &weight, Operand operand,
         double neutral = 0);

  /// The one that applies to a code.
  double get(int64_t row, int64_t column) const;
  /// NaNs are left out.
  double findLargest() const;
  Status checkForByteNaN() const;

private:
  double read(int64_t row, int64_t column) const {
    return decodeElement(type, matrix->read(rowBits[row] + columnBits[column]));
  }

  Operand operand;
  double neutral;
  ElementType type = F32;
  const StoredMatrix *matrix = nullptr;
  const StoredMatrix *groupIndex = nullptr;
  Blocking blocking{.rows = {1}, .columns = {1}};
  std::vector<int64_t> rowBits;
  std::vector<int64_t> columnBits;
};
} // namespace

Values::Values(const GemmSpec &gemm, const StoredWeight &weight,
               Operand operand, double neutral)
    : operand(operand), neutral(neutral) {
  const Scale *scale = gemm.getScale(operand);
  if (!scale && (operand != Operand::B || !weight.contains(operand)))
    return;
  matrix = &weight.at(operand);
  if (scale)
    blocking = scale->blocking;
  if (scale && gemm.b.hasGroupIndex && !blocking.columns.isWhole())
    groupIndex = &weight.at(Operand::BGroupIndex);
  Storage storage = gemm.getStorage(operand, 1);
  if (blocking.columnMajor)
    std::swap(storage.rows, storage.columns);
  type = storage.type;
  rowBits = matrix->layout.rows.tabulate(storage.rows);
  columnBits = matrix->layout.columns.tabulate(storage.columns);
}

double Values::get(int64_t row, int64_t column) const {
  if (!matrix)
    return neutral;
  return read(blocking.rows.getBlock(row),
              groupIndex
                  ? groupIndex->read(groupIndex->layout.columns.locate(column))
                  : blocking.columns.getBlock(column));
}

double Values::findLargest() const {
  if (!matrix)
    return neutral;
  if (operand == Operand::B || isInteger(type))
    return getLargest(type);
  // Magnitudes are in the order of their bits.
  uint32_t mask = type == E8M0 ? UINT8_MAX : ~0U >> (33 - getBitWidth(type));
  uint32_t largest = 0;
  for (int64_t rowBit : rowBits)
    for (int64_t columnBit : columnBits)
      if (uint32_t bits = matrix->read(rowBit + columnBit) & mask;
          bits > largest && !std::isnan(decodeElement(type, bits)))
        largest = bits;
  return decodeElement(type, largest);
}

Status Values::checkForByteNaN() const {
  if (type != E4M3 && type != E8M0)
    return {};
  uint8_t sign = type == E4M3 ? 0x80 : 0;
  if (std::ranges::count_if(matrix->bytes, [=](uint8_t byte) {
        return (byte | sign) == UINT8_MAX;
      }) == 0)
    return {};
  for (int64_t row = 0; row < std::ssize(rowBits); ++row)
    for (int64_t column = 0; column < std::ssize(columnBits); ++column)
      if (std::isnan(read(row, column)))
        return refuseOperand(operand, "has a NaN in row " + to_string(row) +
                                          ", column " + to_string(column));
  return {};
}

/// Whether some schedule applies `scale` to codes, and not to sums.
static bool mayDecode(const GemmSpec &gemm, const std::optional<Scale> &scale,
                      bool bothWays) {
  if (!scale)
    return false;
  auto [rows, columns, columnMajor] = scale->blocking;
  // Forward, a scale that F16 cannot hold is promoted.
  bool forward = columns.countBlocks(gemm.getWeightColumns()) > 1 &&
                 (gemm.a.codes != F16 || holdsExactly(F16, scale->type));
  bool backward = rows.countBlocks(gemm.getWeightRows()) > 1;
  return bothWays ? forward || backward
                  : (gemm.transposed ? backward : forward);
}

static Status checkRange(const GemmSpec &gemm, const StoredWeight &weight,
                         bool bothWays) {
  const Format &b = gemm.b;
  bool decodesScale = b.offset || mayDecode(gemm, b.scale, bothWays);
  bool decodesOuter = mayDecode(gemm, b.outerScale, bothWays);
  auto getLargestStep = [&](double code, double zero, double scale,
                            double offset, double outer) {
    double inner = decodesScale ? (code - zero) * scale + offset : 0;
    return std::max({std::abs(code - zero), std::abs(inner),
                     decodesOuter ? std::abs(inner * outer) : 0});
  };
  Values codes(gemm, weight, Operand::B, getLargest(b.codes));
  Values zeros(gemm, weight, Operand::BZero);
  Values scales(gemm, weight, Operand::BScale, 1);
  Values offsets(gemm, weight, Operand::BOffset);
  Values outers(gemm, weight, Operand::BOuterScale, 1);
  double code = codes.findLargest();
  double zero = zeros.findLargest();
  double scale = scales.findLargest();
  double offset = offsets.findLargest();

  ElementType half = gemm.a.codes;
  std::string remedy = std::string(getName(half)) + ", which it is decoded to" +
                       (half == F16 ? "; use bf16 activations" : "");
  // One expert may be all but zero, which costs the layer nothing.
  if (double bound = (code + zero) * scale + offset;
      half == F16 && decodesScale && !holdsExactly(F16, b.scale->type) &&
      gemm.experts == 1 && bound != 0 && bound < 0x1p-14)
    return refuse("the whole weight is too small for " + remedy);
  if (getLargestStep(code, -zero, scale, offset, outers.findLargest()) <=
      getLargest(half))
    return {};
  if (!weight.contains(Operand::B))
    return refuse("some codes would make the weight too large for " + remedy);
  for (int64_t row = 0; row < gemm.getWeightRows(); ++row)
    for (int64_t column = 0; column < gemm.getWeightColumns(); ++column)
      if (getLargestStep(codes.get(row, column), zeros.get(row, column),
                         scales.get(row, column), offsets.get(row, column),
                         outers.get(row, column)) > getLargest(half))
        return refuse("the weight in channel " + to_string(row) + ", column " +
                      to_string(column) + " is too large for " + remedy);
  return {};
}

/// Each promotion multiplies it by one of A's. A check there would slow the
/// main loop by 3% to 5%.
static Status checkPromotedScale(const GemmSpec &gemm,
                                 const StoredWeight &weight) {
  auto changesAlongK = [&](const std::optional<Scale> &scale) {
    return scale && scale->blocking.columns.countBlocks(gemm.k) > 1;
  };
  if (changesAlongK(gemm.a.scale) && changesAlongK(gemm.b.scale) &&
      Values(gemm, weight, Operand::BScale).findLargest() > 0x1p63)
    return refuseOperand(Operand::BScale,
                         "has a value above 2^63, so its product with a scale "
                         "of the activations may not fit FP32");
  return {};
}

Status qgemm::checkValues(const GemmSpec &gemm, const StoredWeight &weight,
                          bool bothWays) {
  if (gemm.needsPacking())
    for (Operand operand : getWeightOperands(gemm))
      if (Status status = Values(gemm, weight, operand).checkForByteNaN();
          status.failed())
        return status;
  if (gemm.foldsScales())
    return {};
  if (getBitWidth(gemm.a.codes) == 8)
    return checkPromotedScale(gemm, weight);
  return gemm.needsPacking() ? checkRange(gemm, weight, bothWays) : Status();
}
