//===- WriteSource.cpp - A problem as a function --------------------------===//

#include "qgemm/Frontend/Problem.h"

#include <bit>
#include <sstream>

using namespace qgemm;
using std::string;
using std::to_string;

static string spell(ElementType type) {
  constexpr std::array names{"f8E4M3FN", "f8E5M2",    "f16", "bf16", "f32",
                             "f4E2M1FN", "f8E8M0FNU", "ui4", "si4",  "ui8",
                             "si8",      "i32",       "i64"};
  return names[static_cast<size_t>(type)];
}

static string spell(const TensorShape &shape) {
  string text = "tensor<";
  for (int64_t side : shape.sides)
    text += (side == dynamicSide ? "?" : to_string(side)) + "x";
  return text + spell(shape.type) + ">";
}

static string spell(const Blocking &blocking) {
  auto [rows, columns, columnMajor] = blocking;
  auto side = [](BlockAxis axis) {
    return axis.isWhole() ? "all" : to_string(axis.size);
  };
  return " per <" + side(rows) + " x " + side(columns) + ", origin = [" +
         to_string(rows.origin) + ", " + to_string(columns.origin) +
         (columnMajor ? "], column_major>" : "]>");
}

namespace {

class Writer {
public:
  Writer(const Problem &problem, const Signature &signature)
      : problem(problem), signature(signature) {}

  string write();

private:
  struct Value {
    string name;
    TensorShape shape;
  };

  Value get(Operand operand) const {
    return {"%" + string(getName(operand)), signature[operand]};
  }
  /// " keyword %value : type", if there is such an operand.
  void mention(const char *keyword, Operand operand);
  void mentionGroups();
  void mentionIf(bool holds, const char *keyword) {
    text << (holds ? string(" ") + keyword : "");
  }
  void declare(const std::vector<Operand> &operands);

  Value dequantize(Operand codes, const Format &format);
  Value multiply();
  Value gate(const Value &input);
  void quantize(const Value &input, const Quantization &how);

  const Problem &problem;
  const Signature &signature;
  std::ostringstream text;
};

} // namespace

void Writer::mention(const char *keyword, Operand operand) {
  if (!signature.find(operand))
    return;
  Value value = get(operand);
  text << ' ' << keyword << ' ' << value.name << " : " << spell(value.shape);
  if (const Scale *scale = problem.getScale(operand);
      scale && operand != Operand::ASums)
    text << spell(scale->blocking);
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
  Value result{"%y", a.shape};
  result.shape.type = problem.output;
  result.shape.sides.back() = problem.n;
  text << "%y = qgemm.matmul " << a.name << ", " << b.name;
  mentionIf(problem.transposed, "transposed");
  mention("row_sums", Operand::ASums);
  mention("bias", Operand::Bias);
  mention(hasCounts(problem.moeLayout) ? "live_rows" : "row_experts",
          Operand::Groups);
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

void Writer::quantize(const Value &input, const Quantization &how) {
  constexpr std::array recipes{"", " recipe inverse_amax", " recipe ratio",
                               " recipe divide"};
  text << "%out" << (how.scale ? ", %out_scale" : "")
       << (how.sums ? ", %out_sums" : "") << " = qgemm.quantize " << input.name
       << recipes[static_cast<size_t>(how.recipe)];
  if (how.floor != Quantization().floor)
    text << " floor 0x" << std::hex << std::bit_cast<uint32_t>(how.floor);
  mentionIf(how.powerOfTwo, "power_of_two");
  mentionIf(how.tiesAway, "ties_away");
  mentionIf(how.layout == ScaleLayout::Swizzled, "swizzled");
  mentionIf(how.sumsCodes, "sum_codes");
  mention("given_scale", Operand::GivenScale);
  mentionGroups();
  TensorShape codes = input.shape;
  codes.type = how.codes;
  text << " : " << spell(input.shape) << " -> " << spell(codes);
  if (how.scale)
    text << " scale " << spell(get(Operand::OutScale).shape)
         << spell(how.scale->blocking);
  if (how.sums)
    text << " row_sums " << spell(get(Operand::OutSums).shape);
  text << '\n';
}

string Writer::write() {
  // A host's locale could group the digits.
  text.imbue(std::locale::classic());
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
  return text.str();
}

Problem::operator Computation() const {
  Computation computation;
  computation.signature = getSignature();
  computation.text = Writer(*this, computation.signature).write();
  if (hasGemm)
    computation.gemms.push_back(*this); // NOLINT(*-slicing)
  computation.operands = computation.signature.getOperands();
  computation.function = "product";
  return computation;
}
