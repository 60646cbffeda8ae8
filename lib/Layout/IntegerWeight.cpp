//===- IntegerWeight.cpp - A weight as integer MMAs see it ----------------===//

#include "IntegerWeight.h"

#include "Bands.h"

using namespace qgemm;
using std::to_string;

/// The bit that is worth its negative in two's complement, or zero.
static int getSignBit(ElementType type) {
  return isSignedInteger(type) ? 1 << (getBitWidth(type) - 1) : 0;
}

namespace {
/// An integer zero, scale or offset.
class Factor {
public:
  /// It is `neutral` everywhere if it is absent, or a float.
  Factor(const GemmSpec &gemm, const StoredWeight &weight, Operand operand,
         int neutral)
      : neutral(neutral) {
    const Scale *scale = gemm.getScale(operand);
    if (!scale || !isInteger(scale->type))
      return;
    matrix = &weight.at(operand);
    blocking = scale->blocking;
    signBit = getSignBit(scale->type);
  }

  int64_t getGroup(int64_t column) const {
    return blocking.columns.getBlock(column);
  }
  int64_t locateRow(int64_t row) const {
    return matrix ? matrix->layout.rows.locate(blocking.rows.getBlock(row)) : 0;
  }
  int64_t locateColumn(int64_t column) const {
    return matrix ? matrix->layout.columns.locate(getGroup(column)) : 0;
  }
  int read(int64_t bit) const {
    return matrix ? (static_cast<int>(matrix->read(bit)) ^ signBit) - signBit
                  : neutral;
  }

private:
  const StoredMatrix *matrix = nullptr;
  Blocking blocking;
  int signBit = 0;
  int neutral;
};

/// Part of a row, in which no factor changes.
struct Run {
  int decode(int code) const { return (code - zero) * scale + offset; }
  bool fits(int code) const {
    return decode(code) >= INT8_MIN && decode(code) <= INT8_MAX;
  }

  int64_t first;
  int64_t end;
  int zero;
  int scale;
  int offset;
};

class IntegerWeight {
public:
  IntegerWeight(const GemmSpec &gemm, const StoredWeight &weight);

  /// The first code of a row that does not fit, described; or else empty.
  std::string findOverflow(int64_t row) const;
  int32_t sum(int64_t row) const;

private:
  /// The first column of a run, and where its factors lie.
  struct Start {
    int64_t column;
    std::array<int64_t, 3> bits;
  };

  std::vector<Run> getRuns(int64_t row) const;
  int readCode(int64_t rowBit, int64_t column) const {
    auto bit = static_cast<uint64_t>(rowBit + columnBits[column]);
    return ((codes.bytes[bit / 8] >> bit % 8 & mask) ^ flip) - signBit;
  }
  int64_t locateRow(int64_t row) const {
    return codes.layout.firstBit + codes.layout.rows.locate(row);
  }

  const StoredMatrix &codes;
  std::vector<int64_t> columnBits;
  int mask;
  int signBit;
  /// Makes a stored code its distance from the least one.
  int flip;
  Factor zero;
  Factor scale;
  Factor offset;
  std::vector<Start> starts;
};
} // namespace

IntegerWeight::IntegerWeight(const GemmSpec &gemm, const StoredWeight &weight)
    : codes(weight.at(Operand::B)),
      columnBits(codes.layout.columns.tabulate(gemm.getWeightColumns())),
      mask((1 << codes.layout.bits) - 1), signBit(getSignBit(gemm.b.codes)),
      flip(codes.layout.offsetBinary ? signBit ^ (mask + 1) / 2 : signBit),
      zero(gemm, weight, Operand::BZero, 0),
      scale(gemm, weight, Operand::BScale, 1),
      offset(gemm, weight, Operand::BOffset, 0) {
  for (int64_t column = 0; column < std::ssize(columnBits); ++column) {
    std::array bits{zero.locateColumn(column), scale.locateColumn(column),
                    offset.locateColumn(column)};
    if (starts.empty() || bits != starts.back().bits)
      starts.push_back({column, bits});
  }
}

std::vector<Run> IntegerWeight::getRuns(int64_t row) const {
  std::array rowBits{zero.locateRow(row), scale.locateRow(row),
                     offset.locateRow(row)};
  std::vector<Run> runs;
  runs.reserve(starts.size());
  for (const auto &[column, bits] : starts) {
    if (!runs.empty())
      runs.back().end = column;
    runs.push_back(
        {column, std::ssize(columnBits), zero.read(rowBits[0] + bits[0]),
         scale.read(rowBits[1] + bits[1]), offset.read(rowBits[2] + bits[2])});
  }
  return runs;
}

std::string IntegerWeight::findOverflow(int64_t row) const {
  int64_t rowBit = locateRow(row);
  for (const Run &run : getRuns(row)) {
    // In nearly every group of a model any code would fit, and none is read.
    if (run.fits(-signBit) && run.fits(mask - signBit))
      continue;
    for (int64_t column = run.first; column < run.end; ++column)
      if (int code = readCode(rowBit, column); !run.fits(code))
        return "the weight leaves int8 in channel " + to_string(row) +
               ", group " + to_string(scale.getGroup(column)) + ": code " +
               to_string(code) + " in column " + to_string(column) +
               ", with scale " + to_string(run.scale) + " and offset " +
               to_string(run.offset) + ", gives " + to_string(run.decode(code));
  }
  return {};
}

int32_t IntegerWeight::sum(int64_t row) const {
  int64_t rowBit = locateRow(row);
  int64_t total = 0;
  for (const Run &run : getRuns(row)) {
    int64_t codeTotal = 0;
    for (int64_t column = run.first; column < run.end; ++column)
      codeTotal += readCode(rowBit, column);
    total += codeTotal * run.scale + (run.end - run.first) * run.decode(0);
  }
  return static_cast<int32_t>(total);
}

Status qgemm::checkIntegerRange(const GemmSpec &gemm,
                                const StoredWeight &weight) {
  if (!gemm.b.scale || !isInteger(gemm.b.scale->type))
    return {};
  IntegerWeight integers(gemm, weight);
  int64_t rows = gemm.getWeightRows();
  std::vector<std::string> faults(rows / bandRows + 1);
  forEachBand(rows, gemm.getWeightColumns(), [&](int64_t top, int64_t bottom) {
    std::string &fault = faults[top / bandRows];
    for (int64_t row = top; row < bottom && fault.empty(); ++row)
      fault = integers.findOverflow(row);
  });
  for (const std::string &fault : faults)
    if (!fault.empty())
      return refuse(fault);
  return {};
}

std::vector<int32_t> qgemm::sumIntegerRows(const GemmSpec &gemm,
                                           const StoredWeight &weight) {
  IntegerWeight integers(gemm, weight);
  std::vector<int32_t> sums(gemm.getWeightRows());
  forEachBand(gemm.getWeightRows(), gemm.getWeightColumns(),
              [&](int64_t top, int64_t bottom) {
                for (int64_t row = top; row < bottom; ++row)
                  sums[row] = integers.sum(row);
              });
  return sums;
}
