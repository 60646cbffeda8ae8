//===- ElementCheck.cpp - Judging gates and quantisers --------------------===//

#include "ElementCheck.h"

#include "Sample.h"
#include "qgemm/Reference/Quantized.h"
#include "qgemm/Support/Scalars.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/Parallel.h"

#include <cmath>
#include <numeric>

using namespace llvm;
using namespace qgemm;

static bool isSpecified(const Operands &operands, const Interpreter::Row &row) {
  return (operands.hasGemm() && !operands.epilogue->hasMaps) ||
         (row.isFinite && row.quantized.isFinite());
}

bool qgemm::isOutsideContract(const Reference &reference, int64_t row) {
  const Operands &operands = reference.operands;
  if (operands.hasGemm())
    return false;
  auto [first, count] = findBand(reference, row);
  Reference band{operands, {}, {}, {}, {}, reference.outputColumns};
  append_range(band.rows, seq(first, first + count));
  return !all_of(seq(count), [&](size_t index) {
    return isSpecified(operands, operands.epilogue->run(band, index));
  });
}

/// Every finite value of F16 or BF16 from zero up.
static ArrayRef<float> getMagnitudes(ElementType type) {
  auto list = [](ElementType half) {
    std::vector<uint16_t> codes(1 << 15);
    std::iota(codes.begin(), codes.end(), 0);
    std::vector<double> values(codes.size());
    decode(half, reinterpret_cast<const uint8_t *>(codes.data()), values);
    std::erase_if(values, [](double value) { return !std::isfinite(value); });
    return std::vector<float>(values.begin(), values.end());
  };
  static const std::vector<float> f16 = list(ElementType::F16);
  static const std::vector<float> bf16 = list(ElementType::BF16);
  return type == ElementType::F16 ? f16 : bf16;
}

namespace {
struct Tally {
  int64_t judged = 0;
  int64_t open = 0;
  int64_t wrong = 0;
  int64_t skippedRows = 0;
  std::string firstWrong;
  /// Sums of squares.
  double difference = 0;
  double reference = 0;
};

/// Judges rows that share their scales.
class BandJudge {
public:
  BandJudge(const Reference &reference, const Outputs &outputs, Tally &tally)
      : reference(reference), epilogue(*reference.operands.epilogue),
        outputs(outputs), tally(tally) {}

  /// From `reference.rows[index]` on.
  void run(size_t index, int64_t height);

private:
  void judge(Operand operand, int64_t row, int64_t column, double found,
             float low, float high);
  /// Finds the block's scale right or wrong, and scales its `codes` by all that
  /// agrees with it.
  void judgeScale(const Quantization &how, size_t first, size_t end);
  /// The same for one row's scale and its zero point.
  void judgeScaleAndZero(const Quantization &how);
  void judgeSum(ElementType type, int64_t row, const Intervals &line,
                double unit);
  void judgeRow(Operand operand, int64_t row, const Intervals &line,
                const Intervals &rounded);

  const Reference &reference;
  const Interpreter &epilogue;
  const Outputs &outputs;
  Tally &tally;
  int64_t firstRow = 0;
  /// For each row, what is quantised, and then what is stored.
  std::vector<Intervals> values;
  std::vector<Intervals> codes;
  /// For each column, the value of code 1.
  std::vector<double> units;
  /// The code of the value 0.
  float zero = 0;
};
} // namespace

void BandJudge::judge(Operand operand, int64_t row, int64_t column,
                      double found, float low, float high) {
  ++tally.judged;
  tally.open += low != high;
  // Only a lone quantiser is sure of the sign of a zero.
  bool keepsSign = operand == Operand::Out && epilogue.onlyQuantizes;
  if (std::isnan(low) ||
      (low <= found && found <= high &&
       (!keepsSign || std::signbit(found) == std::signbit(low))))
    return;
  if (tally.wrong++ != 0)
    return;
  auto print = [](double value) { return format("%.9g", value); };
  raw_string_ostream text(tally.firstWrong);
  text << "'" << getName(operand) << "' has " << print(found) << " in ";
  if (reference.operands.signature[operand].isStack())
    text << "expert " << row / reference.operands.m << ", ";
  text << "row " << row % reference.operands.m << ", column " << column
       << ", not " << print(low);
  if (low != high)
    text << " to " << print(high);
}

/// The given scale for that row, or with `column` 1 the given zero.
static float readGiven(const Operands &operands, const Quantization &how,
                       int64_t row, int64_t column = 0) {
  if (!how.hasGivenScale)
    return 1;
  const Matrix &given = operands[Operand::GivenScale];
  if (!how.takesLargest)
    return static_cast<float>(given.get(row / operands.m, column));
  double largest = 0;
  for (int64_t each : seq(operands.m))
    if (double size = std::abs(given.get(each, 0));
        std::isnan(size) || size > largest)
      largest = size;
  return std::isinf(largest) ? NAN : static_cast<float>(largest);
}

void BandJudge::judgeScaleAndZero(const Quantization &how) {
  const Intervals &line = values.front();
  // The least and the most that the row may reach on each side.
  std::array below{-*min_element(line.high), -*min_element(line.low)};
  std::array above{*max_element(line.low), *max_element(line.high)};
  float given = readGiven(reference.operands, how, firstRow);
  auto getScale = [&](int end) {
    return BlockScale(how,
                      std::max(below[end], 0.0F) + std::max(above[end], 0.0F),
                      given)
        .scale;
  };
  auto scale =
      static_cast<float>(outputs.at(Operand::OutScale).get(firstRow, 0));
  judge(Operand::OutScale, firstRow, 0, scale, getScale(0), getScale(1));
  auto getZero = [&](int end) {
    return std::rint(how.hasGivenScale
                         ? readGiven(reference.operands, how, firstRow, 1)
                         : std::max(below[end], 0.0F) / scale) -
           (how.hasGivenScale ? 0.0F : 128.0F);
  };
  zero = static_cast<float>(outputs.at(Operand::OutZero).get(firstRow, 0));
  judge(Operand::OutZero, firstRow, 0, zero, getZero(0), getZero(1));

  Quantization fixed = how;
  fixed.makeStatic();
  BlockScale block(fixed, 0, scale);
  units.assign(line.size(), scale);
  for (auto *ends : {&codes.front().low, &codes.front().high})
    for (float &value : *ends)
      value = block.apply(value) + zero;
}

void BandJudge::judgeScale(const Quantization &how, size_t first, size_t end) {
  if (how.hasZero)
    return judgeScaleAndZero(how);
  float given = readGiven(reference.operands, how, firstRow);
  float leastAmax = 0;
  float greatestAmax = 0;
  for (const Intervals &line : values) {
    for (size_t index : seq(first, end)) {
      leastAmax = std::max({leastAmax, line.low[index], -line.high[index]});
      greatestAmax =
          std::max({greatestAmax, line.high[index], -line.low[index]});
    }
  }
  BlockScale least(how, leastAmax, given);
  BlockScale greatest(how, greatestAmax, given);

  if (how.scale) {
    int64_t block =
        how.scale->blocking.columns.getBlock(reference.outputColumns[first]);
    auto readScale = [&](int64_t row) {
      double scale = 0;
      decode(how.scale->type,
             locateScale(how, outputs.at(Operand::OutScale),
                         reference.operands.m, row, block)
                 .data(),
             scale);
      return scale;
    };
    double found = readScale(firstRow);
    float low = least.scale;
    float high = greatest.scale;
    if (leastAmax != greatestAmax) {
      // The largest magnitude was rounded, so few values give this very scale.
      auto getScale = [&](float amax) {
        return BlockScale(how, amax, given).scale;
      };
      ArrayRef<float> all = getMagnitudes(epilogue.quantizedType);
      ArrayRef<float> allowed(lower_bound(all, leastAmax),
                              upper_bound(all, greatestAmax));
      auto fitting = std::ranges::equal_range(allowed, found, {}, getScale);
      if (!fitting.empty() && !std::isnan(found)) {
        least = BlockScale(how, fitting.front(), given);
        greatest = BlockScale(how, fitting.back(), given);
      } else if (low <= found && found <= high) {
        low = high =
            fitting.begin() == allowed.end() ? low : getScale(*fitting.begin());
      }
    }
    judge(Operand::OutScale, firstRow, block, found, low, high);
    // Packed scales repeat for each row of a block.
    if (how.layout == ScaleLayout::Packed)
      for (int64_t row : seq(firstRow + 1, firstRow + std::ssize(values)))
        judge(Operand::OutScale, row, block, readScale(row), least.scale,
              greatest.scale);
  }

  std::fill(&units[first], &units[end - 1] + 1,
            how.hasGlobalScale() ? least.scale / given : least.scale);
  for (Intervals &line : codes) {
    for (size_t index : seq(first, end)) {
      float &low = line.low[index];
      float &high = line.high[index];
      std::tie(low, high) =
          std::minmax({least.apply(low), least.apply(high), greatest.apply(low),
                       greatest.apply(high)});
    }
  }
}

void BandJudge::judgeSum(ElementType type, int64_t row, const Intervals &line,
                         double unit) {
  auto [low, high] = line.boundSum();
  std::array ends{static_cast<float>(low * unit),
                  static_cast<float>(high * unit)};
  roundTo(type, ends);
  judge(Operand::OutSums, row, 0, outputs.at(Operand::OutSums).get(row, 0),
        ends[0], ends[1]);
}

void BandJudge::judgeRow(Operand operand, int64_t row, const Intervals &line,
                         const Intervals &rounded) {
  std::vector<double> stored = readOutputRow(outputs.at(operand), row);
  bool isCodes = epilogue.quantization && operand == epilogue.codes;
  for (auto [index, column] : enumerate(
           epilogue.findColumns(reference.outputColumns, std::ssize(stored)))) {
    judge(operand, row, column, stored[column], rounded.low[index],
          rounded.high[index]);
    double middle = (double{line.low[index]} + line.high[index]) / 2;
    double distance =
        (isCodes ? (stored[column] - zero) * units[index] : stored[column]) -
        middle;
    if (std::isfinite(distance)) {
      tally.difference += distance * distance;
      tally.reference += middle * middle;
    }
  }
}

void BandJudge::run(size_t index, int64_t height) {
  firstRow = reference.rows[index];
  for (int64_t down : seq(height)) {
    Interpreter::Row row = epilogue.run(reference, index + down);
    if (!isSpecified(reference.operands, row)) {
      tally.skippedRows = height;
      return;
    }
    for (const auto &[operand, line] : row.stored)
      judgeRow(operand, firstRow + down, line, line);
    values.push_back(std::move(row.quantized));
  }
  const std::optional<Quantization> &how = epilogue.quantization;
  if (!how)
    return;

  codes = values;
  size_t columns = values.front().size();
  units.assign(columns, 1);

  size_t width = how->scale ? OutputBlock(reference.operands).width : columns;
  for (size_t first = 0; first < columns; first += width)
    judgeScale(*how, first, std::min(columns, first + width));
  for (int64_t down : seq(height)) {
    roundToCodes(*how, codes[down].low);
    roundToCodes(*how, codes[down].high);
    if (how->sums)
      judgeSum(*how->sums, firstRow + down,
               (how->sumsCodes ? codes : values)[down],
               how->sumsCodes ? units.front() : 1);
    judgeRow(epilogue.codes, firstRow + down, values[down], codes[down]);
  }
}

void qgemm::compareElements(const Reference &reference, const Outputs &outputs,
                            Check &check) {
  std::vector<Tally> tallies(reference.rows.size());
  parallelFor(0, tallies.size(), [&](size_t index) {
    auto [first, height] = findBand(reference, reference.rows[index]);
    if (first == reference.rows[index])
      BandJudge(reference, outputs, tallies[index]).run(index, height);
  });
  double difference = 0;
  double norm = 0;
  for (const Tally &tally : tallies) {
    if (check.firstWrong.empty())
      check.firstWrong = tally.firstWrong;
    check.judgedCount += tally.judged;
    check.openCount += tally.open;
    check.wrongCount += tally.wrong;
    check.skippedRows += tally.skippedRows;
    difference += tally.difference;
    norm += tally.reference;
  }
  check.error = difference == 0 ? 0 : std::sqrt(difference / norm);
}
