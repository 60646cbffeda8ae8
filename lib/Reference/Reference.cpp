//===- Reference.cpp - The GEMM in double precision --------------------===//

#include "qgemm/Reference/Reference.h"

#include "Sample.h"

#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Parallel.h"

#include <cmath>
#include <numeric>

using namespace llvm;
using namespace qgemm;

/// Combines part of a row, from column `first` on, with the scale, zero or
/// offset of each element's block.
template <typename Combine>
static void apply(const Operands &operands, Operand operand, int64_t row,
                  int64_t first, MutableArrayRef<double> values,
                  Combine combine) {
  const Scale *scale = operands.gemm.getScale(operand);
  if (!scale)
    return;
  const auto &[rows, columns, columnMajor] = scale->blocking;
  bool isIndexed =
      isWeight(operand) && operands.gemm.b.hasGroupIndex && !columns.isWhole();
  int64_t rowBlock = rows.isWhole() ? 0 : (rows.origin + row) / rows.size;
  for (int64_t position = columns.origin + first; !values.empty();) {
    int64_t block = 0;
    int64_t count = std::ssize(values);
    if (isIndexed) {
      block = std::llround(operands[Operand::BGroupIndex].get(0, position));
      count = 1;
    } else if (!columns.isWhole()) {
      block = position / columns.size;
      count = std::min(count, columns.size - position % columns.size);
    }
    double factor = columnMajor ? operands[operand].get(block, rowBlock)
                                : operands[operand].get(rowBlock, block);
    for (double &value : values.take_front(count))
      value = combine(value, factor);
    values = values.drop_front(count);
    position += count;
  }
}

static void readActivations(const Operands &operands, int64_t row,
                            int64_t first, MutableArrayRef<double> values) {
  if (int topK = operands.gemm.topK)
    row = std::llround(operands[Operand::Ids].get(row / topK, row % topK));
  operands[Operand::A].read(row, first, values);
  apply(operands, Operand::AZero, row, first, values, std::minus());
  for (Operand scale : {Operand::AScale, Operand::AOuterScale})
    apply(operands, scale, row, first, values, std::multiplies());
}

void qgemm::readWeights(const Operands &operands, int64_t row, int64_t first,
                        MutableArrayRef<double> values) {
  operands[Operand::B].read(row, first, values);
  apply(operands, Operand::BZero, row, first, values, std::minus());
  apply(operands, Operand::BScale, row, first, values, std::multiplies());
  apply(operands, Operand::BOffset, row, first, values, std::plus());
  apply(operands, Operand::BOuterScale, row, first, values, std::multiplies());
}

/// A thread takes a square of the output, and K in steps that stay in cache.
static constexpr size_t squareSide = 64;
static constexpr int64_t depthStep = 256;
/// Columns whose sums advance together, in vector registers.
static constexpr size_t lanes = 8;
using Lanes = std::array<double, lanes>;

static void addProducts(ArrayRef<double> a, const Lanes *b,
                        MutableArrayRef<Reference::Element> elements) {
  Lanes values{};
  Lanes energies{};
  for (size_t k = 0; k < a.size(); ++k) {
#pragma GCC unroll 8
    for (size_t lane = 0; lane < lanes; ++lane) {
      double term = a[k] * b[k][lane];
      values[lane] += term;
      energies[lane] += term * term;
    }
  }
  for (size_t lane = 0; lane < elements.size(); ++lane) {
    elements[lane].value += values[lane];
    elements[lane].energy += energies[lane];
  }
}

/// The weights of `depth` terms, from `first` on, of some output columns.
static void fillPanel(const Operands &operands, ArrayRef<int64_t> columns,
                      int64_t first, size_t depth,
                      MutableArrayRef<Lanes> panel) {
  auto at = [&](size_t index, size_t k) -> double & {
    return panel[index / lanes * depthStep + k][index % lanes];
  };
  if (!operands.gemm.transposed) {
    std::vector<double> line(depth);
    for (auto [index, column] : enumerate(columns)) {
      readWeights(operands, column, first, line);
      for (size_t k = 0; k < depth; ++k)
        at(index, k) = line[k];
    }
    return;
  }
  // Neighbouring columns are read together.
  for (size_t begin = 0, end = 1; begin < columns.size(); begin = end++) {
    while (end < columns.size() && columns[end] == columns[end - 1] + 1)
      ++end;
    std::vector<double> line(end - begin);
    for (size_t k = 0; k < depth; ++k) {
      readWeights(operands, first + static_cast<int64_t>(k), columns[begin],
                  line);
      for (size_t index = begin; index < end; ++index)
        at(index, k) = line[index - begin];
    }
  }
}

/// Exchanges the offset's product with the dequantised sums, which `elements`
/// holds, for that with the given ones.
static void useGivenSums(const Operands &operands, int64_t row, double rowSum,
                         ArrayRef<int64_t> columns,
                         MutableArrayRef<Reference::Element> elements) {
  double given = 0;
  apply(operands, Operand::ASums, row, 0, given, std::plus());
  for (auto [element, column] : zip_equal(elements, columns)) {
    double offset = 0;
    apply(operands, Operand::BOffset, column, 0, offset, std::plus());
    apply(operands, Operand::BOuterScale, column, 0, offset, std::multiplies());
    element.value += offset * (given - rowSum);
    element.cancelled = std::abs(offset * given);
  }
}

namespace {
/// Up to `squareSide` of a reference's rows, all of one expert.
struct Band {
  int64_t expert;
  size_t firstIndex;
  /// Numbered within their plane.
  std::vector<int64_t> rows;
};
} // namespace

static std::vector<Band> getBands(const Reference &reference) {
  std::vector<Band> bands;
  for (auto [index, row] : enumerate(reference.rows)) {
    int64_t expert = reference.live.find(row)->expert;
    if (bands.empty() || bands.back().expert != expert ||
        bands.back().rows.size() == squareSide)
      bands.push_back({expert, index, {}});
    bands.back().rows.push_back(row % reference.operands.m);
  }
  return bands;
}

static void computeSquare(Reference &reference, const Band &band,
                          size_t firstColumn) {
  Operands operands =
      reference.operands.getExpert(band.expert, reference.operands.m);
  ArrayRef<int64_t> rows = band.rows;
  auto columns =
      ArrayRef(reference.columns).slice(firstColumn).take_front(squareSide);
  auto getElements = [&](size_t row) {
    return MutableArrayRef(reference.elements)
        .slice((band.firstIndex + row) * reference.columns.size() + firstColumn,
               columns.size());
  };

  bool hasSums = operands.gemm.a.sums.has_value();
  std::vector<double> rowSums(rows.size());
  std::vector<double> line;
  std::vector<Lanes> panel(squareSide / lanes * depthStep);
  for (int64_t first = 0; first < operands.gemm.k; first += depthStep) {
    line.resize(std::min(depthStep, operands.gemm.k - first));
    fillPanel(operands, columns, first, line.size(), panel);
    for (auto [index, row] : enumerate(rows)) {
      readActivations(operands, row, first, line);
      if (hasSums)
        rowSums[index] += std::reduce(line.begin(), line.end());
      for (size_t column = 0; column < columns.size(); column += lanes)
        addProducts(line, &panel[column / lanes * depthStep],
                    getElements(index).drop_front(column).take_front(lanes));
    }
  }

  if (hasSums)
    for (auto [index, row] : enumerate(rows))
      useGivenSums(operands, row, rowSums[index], columns, getElements(index));
  if (!operands.gemm.bias)
    return;
  for (size_t row = 0; row < rows.size(); ++row) {
    for (auto [element, column] : zip_equal(getElements(row), columns)) {
      double bias = operands[Operand::Bias].get(0, column);
      element.value += bias;
      element.energy += bias * bias;
    }
  }
}

Reference Reference::compute(const Operands &operands, int64_t budget) {
  Reference reference{operands, LiveRows(operands), {}, {}, {}};
  chooseSample(reference, budget);
  if (!operands.hasGemm())
    return reference;
  reference.elements.resize(reference.rows.size() * reference.columns.size());

  std::vector<Band> bands = getBands(reference);
  size_t across = divideCeil(reference.columns.size(), squareSide);
  parallelFor(0, bands.size() * across, [&](size_t square) {
    computeSquare(reference, bands[square / across],
                  square % across * squareSide);
  });
  return reference;
}
