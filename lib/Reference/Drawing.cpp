//===- Drawing.cpp - Random values for one expert's operands --------------===//

#include "Drawing.h"

#include "Quantizer.h"
#include "qgemm/Reference/RandomOperands.h"

#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Parallel.h"

#include <cmath>
#include <numbers>
#include <numeric>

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
  Draws(uint64_t seed, Operand operand, float mean = 0)
      : key(scramble(scramble(seed) + static_cast<uint64_t>(operand))),
        mean(mean) {}

  std::vector<float> getGaussians(int64_t row, int64_t columns) const {
    static const std::vector<float> table = tabulateGaussians();
    constexpr size_t perDraw = 4;
    std::vector<float> values(alignTo(columns, perDraw));
    uint64_t rowKey = scramble(key + row);
    for (size_t first = 0; first < values.size(); first += perDraw) {
      uint64_t bits = scramble(rowKey + first);
      for (size_t part = 0; part < perDraw; ++part, bits >>= 16)
        values[first + part] = mean + table[bits & 0xFFFF];
    }
    values.resize(columns);
    return values;
  }

  /// Between 0.5 and 1.5.
  float getGain(int64_t row, int64_t column) const {
    return static_cast<float>(0.5 + drawUniform(scramble(key + row) + column));
  }

  std::vector<int64_t> getPermutation(int64_t size) const {
    std::vector<int64_t> order(size);
    for (int64_t index = 0; index < size; ++index) {
      order[index] = index;
      std::swap(order[index], order[scramble(key + index) % (index + 1)]);
    }
    return order;
  }

private:
  uint64_t key;
  float mean;
};

} // namespace

/// Fills `matrix` with Gaussian rows that have been through `adjust`.
static void
drawRows(const Matrix &matrix, const Draws &draws,
         function_ref<void(int64_t, MutableArrayRef<float>)> adjust) {
  const DenseStrides &layout = matrix.getLayout();
  parallelFor(0, layout.rows, [&](int64_t row) {
    std::vector<float> values = draws.getGaussians(row, layout.columns);
    adjust(row, values);
    encode(layout.type, values, matrix.getRow(row).data());
  });
}

/// Gives each block of `operand`, if the problem has it, its value.
static void fillBlocks(const Operands &operands, Operand operand,
                       function_ref<float(int64_t, int64_t)> getValue) {
  const Scale *scale = operands.gemm.getScale(operand);
  if (!scale)
    return;
  const Matrix &matrix = operands[operand];
  const DenseStrides &layout = matrix.getLayout();
  parallelFor(0, layout.rows, [&](int64_t row) {
    std::vector<float> values(layout.columns);
    for (int64_t column = 0; column < layout.columns; ++column)
      values[column] = scale->blocking.columnMajor ? getValue(column, row)
                                                   : getValue(row, column);
    encode(layout.type, values, matrix.getRow(row).data());
  });
}

/// The block of `other` in which `axis`'s `block` begins.
static int64_t findBlock(BlockAxis axis, int64_t block, BlockAxis other) {
  return other.getBlock(std::max<int64_t>(0, block * axis.size - axis.origin));
}

/// Fills zeros or offsets from the scale's block that each begins in.
static void fillBesideScale(const Operands &operands, Operand operand,
                            function_ref<float(int64_t, int64_t)> getValue) {
  const GemmSpec &gemm = operands.gemm;
  fillBlocks(operands, operand, [&](int64_t row, int64_t column) {
    const Blocking &own = gemm.getScale(operand)->blocking;
    const Blocking &scale =
        gemm.getScale(belongsToA(operand) ? Operand::AScale : Operand::BScale)
            ->blocking;
    return getValue(findBlock(own.rows, row, scale.rows),
                    findBlock(own.columns, column, scale.columns));
  });
}

/// Moves B's columns to random places, and records the group of each. Uneven
/// groups take turns to share out the columns of the blocks that were drawn.
static void shuffleColumns(const Operands &operands, const BlockAxis &groups,
                           uint64_t seed) {
  const Matrix &codes = operands[Operand::B];
  const DenseStrides &layout = codes.getLayout();
  std::vector<int64_t> order =
      Draws(seed, Operand::BGroupIndex).getPermutation(layout.columns);
  int64_t drawn = groups.countBlocks(layout.columns);
  int64_t count = std::max(drawn, operands.gemm.b.groupCount);
  for (int64_t column = 0; column < layout.columns; ++column) {
    int64_t block = groups.getBlock(order[column]);
    int64_t sharers = divideCeilSigned(count - block, drawn);
    operands[Operand::BGroupIndex].set(
        0, column, static_cast<float>(block + column % sharers * drawn));
  }
  int width = getByteWidth(layout.type);
  parallelFor(0, layout.rows, [&](int64_t row) {
    std::vector<uint8_t> sorted = codes.getRow(row).vec();
    uint8_t *next = codes.getRow(row).data();
    for (int64_t column : order)
      next = std::copy_n(&sorted[column * width], width, next);
  });
}

/// Draws a matrix whose dequantised values have about the given `deviation`.
static void drawScaled(const Operands &operands, Operand codes, Operand scale,
                       Operand outerScale, float deviation, uint64_t seed) {
  const Format &format =
      codes == Operand::A ? operands.gemm.a : operands.gemm.b;
  const Matrix &matrix = operands[codes];
  // Activations have a zero point because they are lopsided.
  Draws draws(seed, codes, codes == Operand::A && format.zero ? 0.75F : 0);
  if (!format.scale) {
    drawRows(matrix, draws, [&](int64_t, MutableArrayRef<float> values) {
      for (float &value : values)
        value *= deviation;
    });
    return;
  }

  const DenseStrides &layout = matrix.getLayout();
  Quantizer quantizer(format, *format.scale, layout);
  parallelFor(0, layout.rows, [&](int64_t row) {
    std::vector<float> values = draws.getGaussians(row, layout.columns);
    quantizer.observe(row, values);
  });
  drawRows(matrix, draws, [&](int64_t row, MutableArrayRef<float> values) {
    quantizer.quantize(row, values);
  });
  if (format.hasGroupIndex)
    shuffleColumns(operands, format.scale->blocking.columns, seed);

  // E4M3 scales must lie in its narrow range. An outer scale makes up for that.
  float size = deviation;
  if (format.scale->type == ElementType::E4M3)
    size = quantizer.getReach() * (format.outerScale ? 64 : 1 / 32.0F);
  Draws outerGains(seed, outerScale);
  fillBlocks(operands, outerScale, [&](int64_t row, int64_t column) {
    return deviation / size * outerGains.getGain(row, column);
  });
  Draws gains(seed, scale);
  auto getGrid = [&](int64_t row, int64_t column) {
    return quantizer.getGrid(
        row,
        column % format.scale->blocking.columns.countBlocks(layout.columns));
  };
  auto getScale = [&](int64_t row, int64_t column) {
    return size * getGrid(row, column).step * gains.getGain(row, column);
  };
  fillBlocks(operands, scale, getScale);
  if (codes == Operand::A) {
    fillBesideScale(operands, Operand::AZero, [&](int64_t row, int64_t column) {
      return getGrid(row, column).zero;
    });
    // As in a model, they are sums of the values before quantisation.
    fillBlocks(operands, Operand::ASums, [&](int64_t row, int64_t) {
      std::vector<float> values = draws.getGaussians(row, layout.columns);
      float sum = 0;
      forEachPart(format.scale->blocking, row, values,
                  [&](auto part, int64_t rowBlock, int64_t block) {
                    sum += std::reduce(part.begin(), part.end()) *
                           gains.getGain(rowBlock, block);
                  });
      return deviation * sum;
    });
    return;
  }

  // Where there are both, the offset does a part of the zero's work.
  float offsetShare = format.offset ? (format.zero ? 0.25F : 1) : 0;
  fillBesideScale(operands, Operand::BZero, [&](int64_t row, int64_t column) {
    return (1 - offsetShare) * getGrid(row, column).zero;
  });
  fillBesideScale(operands, Operand::BOffset, [&](int64_t row, int64_t column) {
    return -offsetShare * getGrid(row, column).zero * getScale(row, column);
  });
}

/// An offset that was made for another group can take a code out of int8. Code
/// 0 gives the offset itself, which always fits.
static void clearOverflowingCodes(const Operands &operands) {
  auto getFactor = [&](Operand operand, int64_t row, int64_t column) {
    const Blocking &blocking = operands.gemm.getScale(operand)->blocking;
    int64_t down = blocking.rows.getBlock(row);
    int64_t across = blocking.columns.getBlock(column);
    return blocking.columnMajor ? operands[operand].get(across, down)
                                : operands[operand].get(down, across);
  };
  const Matrix &codes = operands[Operand::B];
  parallelFor(0, codes.getLayout().rows, [&](int64_t row) {
    for (int64_t column = 0; column < codes.getLayout().columns; ++column)
      if (!isInt<8>(std::llround(codes.get(row, column) *
                                     getFactor(Operand::BScale, row, column) +
                                 getFactor(Operand::BOffset, row, column))))
        codes.set(row, column, 0);
  });
}

/// QServe's two levels: each row is quantised to int8, and each group of that
/// to codes, under an integer scale.
static void drawInTwoLevels(const Operands &operands, const Scale &scale,
                            float deviation, uint64_t seed) {
  const Format &format = operands.gemm.b;
  const DenseStrides &layout = operands[Operand::B].getLayout();
  // The second level moves a value by at most 8, which must leave it an int8.
  // Unsigned codes without an offset have only the upper half of that.
  float reach = format.offset || getLimits(format.codes).lowest < 0 ? 119 : 59;
  std::vector<float> steps(layout.rows);
  auto quantizeRow = [&](int64_t row, MutableArrayRef<float> values) {
    float largest = 0;
    for (float value : values)
      largest = std::max(largest, std::abs(value));
    steps[row] = largest / reach;
    for (float &value : values)
      value = std::rint(value * (reach / largest));
  };

  Draws draws(seed, Operand::B);
  Quantizer quantizer(format, scale, layout);
  parallelFor(0, layout.rows, [&](int64_t row) {
    std::vector<float> values = draws.getGaussians(row, layout.columns);
    quantizeRow(row, values);
    quantizer.observe(row, values);
  });
  drawRows(operands[Operand::B], draws,
           [&](int64_t row, MutableArrayRef<float> values) {
             quantizeRow(row, values);
             quantizer.quantize(row, values);
           });

  fillBlocks(operands, Operand::BScale, [&](int64_t row, int64_t column) {
    return quantizer.getGrid(row, column).step;
  });
  fillBesideScale(operands, Operand::BOffset, [&](int64_t row, int64_t column) {
    Quantizer::Grid grid = quantizer.getGrid(row, column);
    return -grid.zero * grid.step;
  });
  if (format.offset && format.offset->blocking != scale.blocking)
    clearOverflowingCodes(operands);
  Draws gains(seed, Operand::BOuterScale);
  fillBlocks(operands, Operand::BOuterScale, [&](int64_t row, int64_t column) {
    int64_t first = findBlock(format.outerScale->blocking.rows, row, {1});
    return deviation * steps[first] * gains.getGain(row, column);
  });
}

/// The sizes of blocks span a factor of 16, so that even scales that are powers
/// of two differ from their neighbours.
static void drawUnquantized(const Operands &operands, uint64_t seed) {
  Draws gains(seed, Operand::AScale);
  drawRows(operands[Operand::A], Draws(seed, Operand::A),
           [&](int64_t row, MutableArrayRef<float> values) {
             forEachPart(Blocking{.rows = {1}, .columns = {128}}, row, values,
                         [&](auto part, int64_t, int64_t block) {
                           float gain =
                               std::exp2(4 * (gains.getGain(row, block) - 1));
                           for (float &value : part)
                             value *= gain;
                         });
           });
}

/// As if calibrated on other data: a few values saturate.
static void drawGivenScale(const Operands &operands, const Quantization &how,
                           uint64_t seed) {
  float largest = operands.hasGemm() ? 4 : 12;
  if (operands.epilogue->splits)
    largest *= largest / 2;
  largest *= Draws(seed, Operand::GivenScale).getGain(0, 0);
  float scale = largest / how.getLargestCode();
  auto largestScale = static_cast<float>(getLimits(ElementType::E4M3).largest);
  operands[Operand::GivenScale].fill(how.hasGlobalScale() ? largestScale / scale
                                                          : scale);
  const Matrix &given = operands[Operand::GivenScale];
  if (how.hasZero)
    given.set(0, 1, -37);
  if (how.takesLargest)
    for (int64_t row = 0; row < operands.m; ++row)
      given.set(row, 0,
                scale * Draws(seed, Operand::GivenScale).getGain(row, 0));
}

void qgemm::drawInput(const Operands &operands, Operand input, Operand name,
                      uint64_t seed) {
  drawRows(operands[input], Draws(seed, name), [](auto...) {});
}

void qgemm::drawActivations(const Operands &operands, uint64_t seed) {
  if (operands.hasGemm())
    drawScaled(operands, Operand::A, Operand::AScale, Operand::AOuterScale, 1,
               seed);
  else if (operands.signature.find(Operand::A))
    drawUnquantized(operands, seed);
  for (Operand operand : operands.signature.getInputs())
    if (getRole(operand) == Operand::In)
      drawInput(operands, operand, operand, seed);
  if (std::optional<Quantization> how = operands.getQuantization();
      how && how->hasGivenScale)
    drawGivenScale(operands, *how, seed);
}

void qgemm::drawWeights(const Operands &operands, uint64_t seed) {
  const GemmSpec &gemm = operands.gemm;
  float deviation = 1 / std::sqrt(static_cast<float>(gemm.k));
  if (gemm.b.scale && isInteger(gemm.b.scale->type))
    drawInTwoLevels(operands, *gemm.b.scale, deviation, seed);
  else
    drawScaled(operands, Operand::B, Operand::BScale, Operand::BOuterScale,
               deviation, seed);
  if (gemm.bias)
    drawRows(operands[Operand::Bias], Draws(seed, Operand::Bias),
             [](auto...) {});
}
