//===- WriteSource.cpp - A problem as a function --------------------------===//

#include "Writer.h"

#include <bit>
#include <sstream>

using namespace qgemm;
using std::string;
using std::to_string;

static string spellType(ElementType type) {
  if (int bits = getBitWidth(type); isInteger(type))
    return (bits > 8                ? "i"
            : isSignedInteger(type) ? "si"
                                    : "ui") +
           to_string(bits);
  constexpr std::array names{"f8E4M3FN", "f8E5M2",   "f16",       "bf16",
                             "f32",      "f4E2M1FN", "f8E8M0FNU", "!qgemm.nf4"};
  return names[static_cast<size_t>(type)];
}

string qgemm::spell(const TensorShape &shape) {
  string text = "tensor<";
  for (int64_t side : shape.sides)
    text += (side == dynamicSide ? "?" : to_string(side)) + "x";
  return text + spellType(shape.type) + ">";
}

static string spellBlocks(const Blocking &blocking) {
  auto [rows, columns, columnMajor] = blocking;
  auto side = [](BlockAxis axis) {
    return axis.isWhole() ? "all" : to_string(axis.size);
  };
  return " per <" + side(rows) + " x " + side(columns) + ", origin = [" +
         to_string(rows.origin) + ", " + to_string(columns.origin) +
         (columnMajor ? "], column_major>" : "]>");
}

Writer::Value Writer::get(Operand operand) const {
  auto bound = names.find(operand);
  return {bound == names.end() ? "%" + string(getName(operand)) + suffix
                               : bound->second,
          signature[operand]};
}

void Writer::mention(const char *keyword, Operand operand) {
  if (!signature.find(operand))
    return;
  Value value = get(operand);
  text << ' ' << keyword << ' ' << value.name << " : " << spell(value.shape);
  if (const Scale *scale = problem.getScale(operand);
      scale && operand != Operand::ASums)
    text << spellBlocks(scale->blocking);
}

void Writer::mentionGroups() {
  if (hasCounts(problem.moeLayout))
    mention("live_rows", Operand::Groups);
}

void Writer::declare(const std::vector<Operand> &operands) {
  for (Operand operand : operands) {
    Value value = get(operand);
    text << (operand == operands.front() ? "" : ", ")
         << (isOutput(operand) ? "" : value.name + ": ") << spell(value.shape)
         << " {";
    int alignment = problem.alignments[static_cast<size_t>(operand)];
    if (alignment != 0)
      text << "qgemm.alignment = " << to_string(alignment);
    if (signature[operand].isConstant)
      text << (alignment != 0 ? ", " : "") << "qgemm.constant";
    text << '}';
  }
}

Writer::Value Writer::dequantize(Operand codes, const Format &format) {
  using enum Operand;
  Value value = get(codes);
  if (!format.scale)
    return value;
  bool ofA = codes == A;
  text << value.name << ".real = qgemm.dequantize " << value.name << " : "
       << spell(value.shape);
  mention("zero", ofA ? AZero : BZero);
  mention("scale", ofA ? AScale : BScale);
  if (!ofA)
    mention("offset", BOffset);
  mention("outer_scale", ofA ? AOuterScale : BOuterScale);
  if (!ofA)
    mention("group_index", BGroupIndex);
  text << '\n';
  value.name += ".real";
  value.shape.type = ElementType::F32;
  return value;
}

Writer::Value Writer::multiply() {
  Value a = dequantize(Operand::A, problem.a);
  Value b = dequantize(Operand::B, problem.b);
  Value result{"%y" + suffix, a.shape};
  result.shape.type = problem.output;
  result.shape.sides.back() = problem.n;
  text << result.name << " = qgemm.matmul " << a.name << ", " << b.name;
  mentionIf(problem.transposed, "transposed");
  mention("row_sums", Operand::ASums);
  mention("bias", Operand::Bias);
  mention(hasCounts(problem.moeLayout) ? "live_rows" : "row_experts",
          Operand::Groups);
  mention("row_tokens", Operand::Ids);
  mentionIf(problem.fastAccumulation, "fast_accumulation");
  mentionIf(problem.batchInvariant, "batch_invariant");
  text << " : " << spell(a.shape) << ", " << spell(b.shape) << " -> "
       << spell(result.shape) << '\n';
  return result;
}

Writer::Value Writer::gate(const Value &input) {
  Value result{"%h", input.shape};
  result.shape.sides.back() = problem.getOutputColumns();
  text << "%h = qgemm.silu_mul " << input.name;
  mentionIf(problem.gate == GatedActivation::RoundedSilu, "round_silu");
  mentionGroups();
  text << " : " << spell(input.shape) << " -> " << spell(result.shape) << '\n';
  return result;
}

static string spellBits(float value) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << "0x" << std::hex << std::bit_cast<uint32_t>(value);
  return text.str();
}

Writer::Value Writer::findRowScales(const Value &input,
                                    const Quantization &how) {
  TensorShape each = input.shape;
  each.type = ElementType::F32;
  Value rows{"%row_scales", each};
  rows.shape.sides.back() = 1;
  // Dividing keeps the order of the magnitudes.
  text << "%scales = qgemm.map " << input.name << " : " << spell(input.shape)
       << " -> " << spell(each) << " {\n^bb0(%value: f32):\n"
       << "%floor = arith.constant " << spellBits(how.floor) << " : f32\n"
       << "%top = arith.constant " << spellBits(how.countSteps()) << " : f32\n"
       << "%size = math.absf %value : f32\n"
       << "%counted = arith.maximumf %size, %floor : f32\n"
       << "%step = arith.divf %counted, %top : f32\nqgemm.yield %step\n}\n"
       << rows.name << " = qgemm.reduce max %scales : " << spell(each) << " -> "
       << spell(rows.shape) << '\n';
  return rows;
}

void Writer::quantize(const Value &input, const Quantization &how) {
  std::optional<Value> rows;
  if (how.takesLargest)
    rows = findRowScales(input, how);
  constexpr std::array recipes{"", " recipe inverse_amax", " recipe ratio",
                               " recipe divide"};
  for (Operand operand : signature.getOutputs())
    text << (operand == Operand::Out ? "" : ", ") << get(operand).name;
  text << " = qgemm.quantize " << input.name
       << recipes[static_cast<size_t>(how.recipe)];
  if (how.floor != Quantization().floor && !rows)
    text << " floor " << spellBits(how.floor);
  if (how.hasCeiling())
    text << " ceiling " << spellBits(how.ceiling);
  mentionIf(how.powerOfTwo, "power_of_two");
  mentionIf(how.tiesAway, "ties_away");
  mentionIf(how.layout == ScaleLayout::Swizzled, "swizzled");
  mentionIf(how.sumsCodes, "sum_codes");
  if (rows)
    text << " largest given_scale " << rows->name << " : "
         << spell(rows->shape);
  mention("given_scale", Operand::GivenScale);
  mentionGroups();
  TensorShape codes = input.shape;
  codes.type = how.codes;
  text << " : " << spell(input.shape) << " -> " << spell(codes);
  if (how.scale)
    text << " scale " << spell(get(Operand::OutScale).shape)
         << spellBlocks(how.scale->blocking);
  if (how.sums)
    text << " row_sums " << spell(get(Operand::OutSums).shape);
  if (how.hasZero)
    text << " zero " << spell(get(Operand::OutZero).shape);
  text << '\n';
}

void Writer::write() {
  text << "func.func @product(";
  declare(signature.getInputs());
  text << ") -> (";
  declare(signature.getOutputs());
  text << ") {\n";

  Value last = problem.hasGemm ? multiply() : get(Operand::A);
  if (problem.gate != GatedActivation::None)
    last = gate(last);
  if (problem.quantization) {
    quantize(last, *problem.quantization);
    last.name = "%out";
  }
  string types = spell(get(Operand::Out).shape);
  text << "return " << last.name;
  for (Operand operand : signature.getOutputs()) {
    if (operand == Operand::Out)
      continue;
    text << ", " << get(operand).name;
    types += ", " + spell(get(operand).shape);
  }
  text << " : " << types << "\n}\n";
}

Problem::operator Computation() const {
  std::ostringstream text;
  // A host's locale could group the digits.
  text.imbue(std::locale::classic());
  Writer writer(*this, text);
  writer.write();
  Computation computation;
  computation.signature = writer.getSignature();
  computation.text = text.str();
  if (hasGemm)
    computation.gemms.push_back(*this); // NOLINT(*-slicing)
  computation.operands = computation.signature.getOperands();
  computation.function = "product";
  return computation;
}
