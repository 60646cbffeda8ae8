//===- RandomEpilogue.cpp - Epilogues drawn from a seed -------------------===//

#include "RandomEpilogue.h"

#include "Matchers.h"
#include "qgemm/Compiler/Edit.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

namespace {

struct Tensor {
  std::string name;
  int64_t columns;
  std::string type;
};

class Author {
public:
  Author(Dice &dice, const Problem &gemm) : dice(dice), gemm(gemm) {
    if (gemm.moeLayout == MoeLayout::Masked)
      stack = formatv("{0}x", gemm.experts);
  }
  std::string write();
  std::string writeReductions();

private:
  std::string getName() { return "%v" + std::to_string(count++); }
  Tensor getTensor(int64_t columns, StringRef element) {
    return {getName(), columns,
            formatv("tensor<{0}?x{1}x{2}>", stack, columns, element)};
  }
  StringRef drawType() { return dice.pick({"bf16", "bf16", "f16", "f32"}); }
  /// `op` is what follows the equals sign.
  std::string emit(const Twine &op) {
    std::string name = getName();
    body += (name + " = " + op + "\n").str();
    return name;
  }
  std::string constant(double value) {
    return emit(formatv("arith.constant {0:e} : f32", value));
  }

  Tensor drawOperand(int64_t columns);
  std::string drawUnary(const std::string &x);
  std::string drawBinary(const std::string &x, const std::string &y);
  /// `compute` takes the names of the elements.
  Tensor map(ArrayRef<Tensor> inputs, StringRef element,
             function_ref<std::string(ArrayRef<std::string>)> compute);
  Tensor drawMap(SmallVector<Tensor> inputs, StringRef element);
  Tensor drawSplit(const Tensor &input);
  Tensor drawNorm(const Tensor &input);
  Tensor drawReduce(const Tensor &input, int64_t blocks,
                    StringRef liveRows = {});
  /// Combines `input` with what the rows of a new operand reduce to.
  Tensor drawSide(const Tensor &input);
  /// Returns the codes, and adds the scales to `results`.
  Tensor quantize(const Tensor &input, SmallVector<Tensor> &results);
  /// Empty unless experts have counts.
  std::string nameLiveRows();
  std::string finish(ArrayRef<Tensor> results);

  Dice &dice;
  const Problem &gemm;
  std::string stack;
  SmallVector<Tensor> arguments;
  std::string body;
  int count = 0;
};

} // namespace

Tensor Author::drawOperand(int64_t columns) {
  std::string width = formatv("{0}x", columns);
  std::string shape = dice.pick<std::string>(
      {stack + "?x" + width, stack + "?x" + width, stack + "?x1x",
       stack.empty() ? "?x" : stack + "1x1x", width, stack + "1x" + width, ""});
  return arguments.emplace_back(
      Tensor{getName(), columns, formatv("tensor<{0}{1}>", shape, drawType())});
}

std::string Author::drawUnary(const std::string &x) {
  switch (dice.below(5)) {
  case 0:
    return emit(
        formatv("qgemm.{0} {1}", dice.pick({"gelu", "silu", "sigmoid"}), x));
  case 1:
    return emit(formatv(
        "{0} {1} : f32",
        dice.pick({"math.tanh", "math.erf", "math.absf", "arith.negf"}), x));
  case 2: {
    std::string size = emit("math.absf " + x + " : f32");
    std::string positive =
        emit("arith.addf " + size + ", " + constant(0.125) + " : f32");
    return emit(formatv("math.{0} {1} : f32",
                        dice.pick({"log", "log2", "log1p", "sqrt", "rsqrt"}),
                        positive));
  }
  case 3: {
    std::string clamped =
        emit("arith.minimumf " + x + ", " + constant(1.5) + " : f32");
    return emit(formatv("math.{0} {1} : f32",
                        dice.pick({"exp", "exp2", "expm1"}), clamped));
  }
  default:
    return emit(
        formatv("qgemm.round {0} to {1}", x, dice.pick({"bf16", "f16"})));
  }
}

std::string Author::drawBinary(const std::string &x, const std::string &y) {
  switch (dice.below(6)) {
  case 0:
    return emit("math.fma " + x + ", " + y + ", " + x + " : f32");
  case 1: {
    std::string divisor =
        emit("math.fma " + y + ", " + y + ", " + constant(1) + " : f32");
    return emit("arith.divf " + x + ", " + divisor + " : f32");
  }
  case 2: {
    std::string first = emit(formatv("arith.cmpf {0}, {1}, {2} : f32",
                                     dice.pick({"olt", "oge", "une"}), x, y));
    std::string second =
        emit("arith.cmpf ogt, " + y + ", " + constant(0.5) + " : f32");
    std::string both =
        emit(formatv("arith.{0} {1}, {2} : i1",
                     dice.pick({"andi", "ori", "xori"}), first, second));
    return emit("arith.select " + both + ", " + x + ", " + y + " : f32");
  }
  default:
    return emit(
        formatv("{0} {1}, {2} : f32",
                dice.pick({"arith.addf", "arith.addf", "arith.subf",
                           "arith.mulf", "arith.maximumf", "arith.maxnumf",
                           "arith.minnumf", "math.copysign"}),
                x, y));
  }
}

Tensor Author::map(ArrayRef<Tensor> inputs, StringRef element,
                   function_ref<std::string(ArrayRef<std::string>)> compute) {
  Tensor result = getTensor(inputs.front().columns, element);
  SmallVector<std::string> elements(
      map_range(inputs, [&](const Tensor &) { return getName(); }));
  body += formatv(
      "{0} = qgemm.map {1} : {2} -> {3} {{\n^bb0({4}: f32):\n", result.name,
      join(map_range(inputs, [](const Tensor &input) { return input.name; }),
           ", "),
      join(map_range(inputs, [](const Tensor &input) { return input.type; }),
           ", "),
      result.type, join(elements, ": f32, "));
  std::string yielded = compute(elements);
  body += "qgemm.yield " + yielded + "\n}\n";
  return result;
}

Tensor Author::drawMap(SmallVector<Tensor> inputs, StringRef element) {
  for (int64_t more = dice.below(3); more > 0; --more)
    inputs.push_back(drawOperand(inputs.front().columns));
  return map(inputs, element, [&](ArrayRef<std::string> elements) {
    std::string value = drawUnary(elements.front());
    for (const std::string &other : elements.drop_front())
      value = drawBinary(value, dice.oneIn(3) ? drawUnary(other) : other);
    value = emit("arith.minnumf " + value + ", " + constant(16) + " : f32");
    return emit("arith.maxnumf " + value + ", " + constant(-16) + " : f32");
  });
}

Tensor Author::drawSplit(const Tensor &input) {
  StringRef element = StringRef(input.type).rsplit('x').second.drop_back();
  Tensor first = getTensor(input.columns / 2, element);
  Tensor second = getTensor(input.columns / 2, element);
  body += formatv("{0}, {1} = qgemm.split {2} {3} : {4} -> {5}\n", first.name,
                  second.name, input.name, dice.pick({"", "interleaved"}),
                  input.type, first.type);
  return drawMap({first, second}, "bf16");
}

std::string Author::nameLiveRows() {
  if (!hasCounts(gemm.moeLayout))
    return {};
  std::string type = formatv("tensor<{0}xi32>", gemm.experts);
  if (none_of(arguments,
              [](const Tensor &each) { return each.name == "%live"; }))
    arguments.push_back({"%live", 0, type});
  return "live_rows %live : " + type;
}

Tensor Author::drawReduce(const Tensor &input, int64_t blocks,
                          StringRef liveRows) {
  Tensor result = getTensor(blocks, "f32");
  body += formatv("{0} = qgemm.reduce {1} {2} {3} : {4} -> {5}\n", result.name,
                  dice.pick({"add", "max"}), input.name, liveRows, input.type,
                  result.type);
  return result;
}

Tensor Author::drawSide(const Tensor &input) {
  Tensor operand = arguments.emplace_back(
      getTensor(dice.pick({2, 5, 16, 32, 45, 64, 112, 256, 300}),
                dice.pick({"f32", "f32", "bf16"})));
  return drawMap({input, drawReduce(operand, 1, nameLiveRows())}, "bf16");
}

Tensor Author::quantize(const Tensor &input, SmallVector<Tensor> &results) {
  Tensor codes = getTensor(input.columns, "f8E4M3FN");
  Tensor scales = getTensor(divideCeilSigned(input.columns, 64), "f32");
  body += formatv(
      "{0}, {1} = qgemm.quantize {2} {3} : {4} -> {5} scale {6} per <1 x 64>\n",
      codes.name, scales.name, input.name, nameLiveRows(), input.type,
      codes.type, scales.type);
  results.push_back(scales);
  return codes;
}

Tensor Author::drawNorm(const Tensor &input) {
  Tensor terms = map(input, "f32", [&](ArrayRef<std::string> x) {
    return emit("arith.subf " + x[0] + ", " + constant(20) + " : f32");
  });
  Tensor total = drawReduce(terms, 1);
  Tensor inverse = map(total, "f32", [&](ArrayRef<std::string> x) {
    return emit("arith.divf " + constant(20) + ", " + x[0] + " : f32");
  });
  return map({input, inverse}, "bf16", [&](ArrayRef<std::string> x) {
    return emit("arith.mulf " + x[0] + ", " + x[1] + " : f32");
  });
}

std::string Author::write() {
  Tensor value =
      arguments.emplace_back(getTensor(gemm.n, qgemm::getName(gemm.output)));
  SmallVector<Tensor> results;
  bool splits = dice.oneIn(3);
  if (!splits || dice.oneIn(2))
    value = drawMap({value}, drawType());
  if (splits)
    value = drawSplit(value);
  if (dice.oneIn(4))
    results.push_back(value);
  bool quantizes = dice.oneIn(4);
  if (dice.oneIn(4))
    value = drawNorm(value);
  else if (quantizes || !results.empty() || dice.oneIn(2))
    value = drawMap({value}, quantizes ? "f16" : drawType());
  if (quantizes)
    value = quantize(value, results);
  results.push_back(value);
  return finish(results);
}

std::string Author::writeReductions() {
  Tensor value =
      arguments.emplace_back(getTensor(gemm.n, qgemm::getName(gemm.output)));
  bool reducesBlocks = !dice.oneIn(3);
  bool scalesFirst = dice.oneIn(reducesBlocks ? 4 : 2);
  if (scalesFirst)
    value = drawSide(value);
  if (dice.oneIn(3))
    value = drawSplit(value);
  bool scalesLast = dice.oneIn(4) || !(reducesBlocks || scalesFirst);
  value = scalesLast ? drawSide(value) : drawMap({value}, "bf16");

  SmallVector<Tensor> results;
  if (reducesBlocks) {
    if (dice.oneIn(2))
      results.push_back(value);
    int64_t length =
        std::gcd(value.columns, dice.pick({16, 32, 64, 64, 128, 256}));
    results.push_back(
        drawReduce(dice.oneIn(4) ? value : drawMap({value}, "f32"),
                   value.columns / length));
    value = dice.oneIn(4) ? drawSide(value) : drawMap({value}, "f16");
  }
  if (dice.oneIn(3))
    value = quantize(value, results);
  results.push_back(value);
  return finish(results);
}

std::string Author::finish(ArrayRef<Tensor> results) {
  std::string types =
      join(map_range(results, [](const Tensor &result) { return result.type; }),
           ", ");
  return formatv(
      "func.func @epilogue({0}) -> ({1}) {{\n{2}return {3} : {1}\n}\n",
      join(map_range(
               arguments,
               [](const Tensor &each) { return each.name + ": " + each.type; }),
           ", "),
      types, body,
      join(map_range(results, [](const Tensor &result) { return result.name; }),
           ", "));
}

Source test::drawEpilogue(Dice &dice, const Problem &gemm) {
  return take(append(gemm, {"epilogue", Author(dice, gemm).write()}, 1));
}

Source test::drawReductions(Dice &dice, const Problem &gemm) {
  return take(
      append(gemm, {"epilogue", Author(dice, gemm).writeReductions()}, 1));
}
