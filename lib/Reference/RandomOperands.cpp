//===- RandomOperands.cpp - Seeded operands -------------------------------===//

#include "qgemm/Reference/RandomOperands.h"

#include "qgemm/Reference/Scalars.h"

#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Parallel.h"

#include <atomic>
#include <cmath>
#include <numbers>

using namespace llvm;
using namespace qgemm;

/// Strictly between 0 and 1.
static double drawUniform(uint64_t key) {
  return (static_cast<double>(scramble(key) >> 12) + 0.5) * 0x1p-52;
}

/// One standard normal value for each 16-bit number, by Box and Muller's
/// method.
static std::vector<float> tabulateGaussians() {
  std::vector<float> table;
  for (uint64_t key = 0; key < 1 << 16; key += 2) {
    auto value = static_cast<float>(
        std::sqrt(-2 * std::log(drawUniform(key))) *
        std::cos(2 * std::numbers::pi * drawUniform(key + 1)));
    table.insert(table.end(), {value, -value});
  }
  return table;
}

namespace {
/// The random numbers of one operand. Any can be drawn again, in any order.
class Draws {
public:
  Draws(uint64_t seed, Operand operand)
      : key(scramble(scramble(seed) + static_cast<uint64_t>(operand))) {}

  std::vector<float> getGaussians(int64_t row, int64_t columns) const {
    static const std::vector<float> table = tabulateGaussians();
    constexpr size_t perDraw = 4;
    std::vector<float> values(alignTo(columns, perDraw));
    uint64_t rowKey = scramble(key + row);
    for (size_t first = 0; first < values.size(); first += perDraw) {
      uint64_t bits = scramble(rowKey + first);
      for (size_t part = 0; part < perDraw; ++part, bits >>= 16)
        values[first + part] = table[bits & 0xFFFF];
    }
    values.resize(columns);
    return values;
  }

  /// Between 0.5 and 1.5.
  float getGain(int64_t row, int64_t column) const {
    return static_cast<float>(0.5 + drawUniform(scramble(key + row) + column));
  }

private:
  uint64_t key;
};

/// The largest magnitude in each block of a matrix.
class BlockMaxima {
public:
  BlockMaxima(const Blocking &blocking, int64_t rows, int64_t columns)
      : blocking(blocking), width(blocking.columns.countBlocks(columns)),
        maxima(blocking.rows.countBlocks(rows) * width) {}

  std::atomic<float> &at(int64_t rowBlock, int64_t columnBlock) {
    return maxima[rowBlock * width + columnBlock];
  }

  /// Calls `visit` with each block's part of a row, and that block's maximum.
  template <typename Visit>
  void forEachPart(int64_t row, MutableArrayRef<float> values, Visit visit) {
    const BlockAxis &axis = blocking.columns;
    for (int64_t first = 0, end = 0; end < std::ssize(values); first = end) {
      int64_t block = axis.getBlock(first);
      end = std::ssize(values);
      if (!axis.isWhole())
        end = std::min(end, (block + 1) * axis.size - axis.origin);
      visit(values.slice(first, end - first),
            at(blocking.rows.getBlock(row), block));
    }
  }

private:
  Blocking blocking;
  int64_t width;
  std::vector<std::atomic<float>> maxima;
};
} // namespace

static void raise(std::atomic<float> &maximum, ArrayRef<float> values) {
  float largest = 0;
  for (float value : values)
    largest = std::max(largest, std::abs(value));
  for (float seen = maximum;
       seen < largest && !maximum.compare_exchange_weak(seen, largest);) {
  }
}

static void multiply(MutableArrayRef<float> values, float factor) {
  for (float &value : values)
    value *= factor;
}

/// Fills `matrix` with Gaussian rows that have been through `adjust`.
static void
drawRows(const Matrix &matrix, const Draws &draws,
         function_ref<void(int64_t, MutableArrayRef<float>)> adjust) {
  const PackedLayout &layout = matrix.getLayout();
  parallelFor(0, layout.rows, [&](int64_t row) {
    std::vector<float> values = draws.getGaussians(row, layout.columns);
    adjust(row, values);
    encode(layout.type, values, matrix.getRow(row).data());
  });
}

static void drawScales(const Operands &operands, Operand operand, uint64_t seed,
                       function_ref<float(int64_t, int64_t)> getBlockScale) {
  const Matrix &scales = operands[operand];
  bool transposed = operands.problem.getScale(operand)->blocking.columnMajor;
  Draws draws(seed, operand);
  parallelFor(0, scales.getLayout().rows, [&](int64_t row) {
    for (int64_t column = 0; column < scales.getLayout().columns; ++column) {
      int64_t rowBlock = transposed ? column : row;
      int64_t columnBlock = transposed ? row : column;
      scales.set(row, column,
                 getBlockScale(rowBlock, columnBlock) *
                     draws.getGain(rowBlock, columnBlock));
    }
  });
}

/// Draws codes and scales whose products have about the given `deviation`.
static void drawScaled(const Operands &operands, Operand codes, Operand scale,
                       Operand outerScale, float deviation, uint64_t seed) {
  const Problem &problem = operands.problem;
  if (problem.getScale(outerScale))
    drawScales(operands, outerScale, seed, [](auto...) { return 1.0F; });

  const Matrix &matrix = operands[codes];
  Draws draws(seed, codes);
  if (!problem.getScale(scale)) {
    drawRows(matrix, draws, [&](int64_t, MutableArrayRef<float> values) {
      multiply(values, deviation);
    });
    return;
  }

  const PackedLayout &layout = matrix.getLayout();
  BlockMaxima maxima(problem.getScale(scale)->blocking, layout.rows,
                     layout.columns);
  parallelFor(0, layout.rows, [&](int64_t row) {
    std::vector<float> values = draws.getGaussians(row, layout.columns);
    maxima.forEachPart(row, values,
                       [](auto part, auto &maximum) { raise(maximum, part); });
  });
  auto largest = static_cast<float>(getLimits(layout.type).largest);
  drawRows(matrix, draws, [&](int64_t row, MutableArrayRef<float> values) {
    maxima.forEachPart(row, values, [&](auto part, auto &maximum) {
      multiply(part, largest / maximum);
    });
  });
  drawScales(operands, scale, seed, [&](int64_t row, int64_t column) {
    return deviation * maxima.at(row, column) / largest;
  });
}

static void drawActivations(const Operands &operands, uint64_t seed) {
  drawScaled(operands, Operand::A, Operand::AScale, Operand::AOuterScale, 1,
             seed);
}

Expected<Operands> qgemm::makeRandomOperands(const Problem &problem, int64_t m,
                                             uint64_t seed) {
  Expected<Operands> operands = Operands::create(problem, m);
  if (!operands)
    return operands;
  drawActivations(*operands, seed);
  drawScaled(*operands, Operand::B, Operand::BScale, Operand::BOuterScale,
             1 / std::sqrt(static_cast<float>(problem.k)), seed);
  if (problem.bias)
    drawRows((*operands)[Operand::Bias], Draws(seed, Operand::Bias),
             [](auto...) {});
  return operands;
}

Expected<Operands> qgemm::redrawActivations(const Operands &layer, int64_t m,
                                            uint64_t seed) {
  Expected<Operands> operands = Operands::create(layer.problem, m);
  if (!operands)
    return operands;
  for (Operand operand : getInputs(layer.problem))
    if (isWeight(operand))
      (*operands)[operand] = layer[operand];
  drawActivations(*operands, seed);
  return operands;
}
