//===- WriteMoe.cpp - A mixture-of-experts layer as a function ------------===//

#include "Writer.h"
#include "qgemm/Frontend/MoeProblem.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <sstream>

using namespace qgemm;
using std::string;
using std::to_string;
using Value = Writer::Value;

namespace {

/// Writes a `qgemm.map`, one scalar op at a time.
class MapWriter {
public:
  MapWriter(std::ostream &text, const Value &result,
            const std::vector<Value> &inputs);

  static string getInput(size_t index) { return "%in" + to_string(index); }
  string number(double value);
  string apply(const char *op, const string &x, const string &y = "");
  string multiply(const string &x, const string &y) {
    return apply("arith.mulf", x, y);
  }
  string scale(const string &x, double factor) {
    return factor == 1 ? x : multiply(x, number(factor));
  }
  void yield(const string &x) { text << "qgemm.yield " << x << "\n}\n"; }

private:
  string define() {
    string name = "%v" + to_string(count++);
    text << name << " = ";
    return name;
  }

  std::ostream &text;
  int count = 0;
};

/// A GEMM, and any quantiser of its activations.
class Projection {
public:
  Projection(const MoeProblem &moe, const GemmSpec &spec, std::ostream &text,
             const string &suffix, bool gathers = false);

  /// Each begins with a comma, unless it has nothing to declare.
  void declareStaticScale();
  void declareWeight();
  Value apply(const Value &input);

private:
  std::ostream &text;
  Writer gemm;
  /// The quantiser's, if there is one.
  std::optional<Writer> quantizer;
  Quantization how;
};

class MoeWriter {
public:
  explicit MoeWriter(const MoeProblem &moe) : moe(moe) {}
  string write();

private:
  void declare(const Value &result);
  Value dispatch();
  Value activate(const Value &input);
  void combine(const Value &input, const Value &result);
  void mentionWeights(Weighting here);

  const MoeProblem &moe;
  std::ostringstream text;
  /// Whether the first GEMM reads the tokens where they lie.
  bool gathers =
      moe.gateUp.canGatherRows() && moe.weighting != Weighting::Input;
  Projection gateUp{moe, moe.gateUp, text, ".up", gathers};
  Projection down{moe, moe.down, text, ".down"};
};

} // namespace

static Value makeMatrix(const char *name, ElementType type, int64_t columns) {
  return {name, Buffer{Operand::A, type, Extent::perRow(), {columns}}};
}

static string spellIndices(int64_t length) {
  return "tensor<" + to_string(length) + "xi32>";
}

MapWriter::MapWriter(std::ostream &text, const Value &result,
                     const std::vector<Value> &inputs)
    : text(text) {
  string names;
  string types;
  string scalars;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const char *comma = index == 0 ? "" : ", ";
    names += comma + inputs[index].name;
    types += comma + spell(inputs[index].shape);
    scalars += comma + getInput(index) + ": f32";
  }
  text << result.name << " = qgemm.map " << names << " : " << types << " -> "
       << spell(result.shape) << " {\n^bb0(" << scalars << "):\n";
}

string MapWriter::number(double value) {
  string name = define();
  text << "arith.constant 0x" << std::hex
       << std::bit_cast<uint32_t>(static_cast<float>(value)) << std::dec
       << " : f32\n";
  return name;
}

string MapWriter::apply(const char *op, const string &x, const string &y) {
  string name = define();
  text << op << ' ' << x << (y.empty() ? "" : ", " + y)
       << (std::string_view(op).starts_with("qgemm.") ? "\n" : " : f32\n");
  return name;
}

static Problem getGemm(const MoeProblem &moe, const GemmSpec &spec,
                       bool gathers) {
  Problem gemm = moe.getRagged(spec);
  gemm.topK = gathers ? static_cast<int>(moe.topK) : 0;
  return gemm;
}

Projection::Projection(const MoeProblem &moe, const GemmSpec &spec,
                       std::ostream &text, const string &suffix, bool gathers)
    : text(text), gemm(getGemm(moe, spec, gathers), text, suffix) {
  using enum Operand;
  gemm.bind(Ids, "%tokens");
  gemm.bind(Groups, "%counts");
  std::optional<Problem> problem = moe.getQuantizer(spec);
  if (!problem || !problem->quantization)
    return;
  how = *problem->quantization;
  Writer &writer = quantizer.emplace(*problem, text, suffix);
  writer.bind(Groups, "%counts");
  gemm.bind(A, writer.get(Out).name);
  gemm.bind(AScale, writer.get(how.scale ? OutScale : GivenScale).name);
  if (how.sums)
    gemm.bind(ASums, writer.get(OutSums).name);
}

void Projection::declareStaticScale() {
  if (!quantizer || !how.hasGivenScale)
    return;
  text << ", ";
  quantizer->declare({Operand::GivenScale});
}

void Projection::declareWeight() {
  std::vector<Operand> operands = gemm.getSignature().getInputs();
  std::erase_if(operands, [](Operand operand) { return !isWeight(operand); });
  text << ", ";
  gemm.declare(operands);
}

Value Projection::apply(const Value &input) {
  if (quantizer)
    quantizer->quantize(input, how);
  else
    gemm.bind(Operand::A, input.name);
  return gemm.multiply();
}

/// Minima and maxima are those that keep a NaN.
static string computeActivation(MapWriter &map, const MoeActivation &form) {
  string gate = MapWriter::getInput(0);
  string up = MapWriter::getInput(1);
  auto cap = [&](const string &x) {
    return form.limit ? map.apply("arith.minimumf", x, map.number(*form.limit))
                      : x;
  };
  auto clamp = [&](const string &x) {
    string capped = cap(x);
    return form.limit
               ? map.apply("arith.maximumf", capped, map.number(-*form.limit))
               : capped;
  };
  auto soften = [&](const string &x, double bound) {
    return map.scale(map.apply("math.tanh", map.scale(x, 1 / bound)), bound);
  };
  auto weigh = [&](const string &x, const string &logit) {
    return map.multiply(x, map.apply("qgemm.sigmoid", logit));
  };

  switch (form.kind) {
  case MoeActivation::Kind::Swiglu:
    gate = cap(gate);
    gate = form.alpha == 1 ? map.apply("qgemm.silu", gate)
                           : weigh(gate, map.scale(gate, form.alpha));
    up = clamp(up);
    if (form.beta != 0)
      up = map.apply("arith.addf", up, map.number(form.beta));
    break;
  case MoeActivation::Kind::StepSwiglu:
    gate = cap(map.apply("qgemm.silu", gate));
    up = clamp(up);
    break;
  case MoeActivation::Kind::Situ:
    gate = weigh(soften(gate, form.alpha), gate);
    up = soften(up, form.beta);
    break;
  case MoeActivation::Kind::Geglu: {
    // (1 + tanh(z)) / 2 is s(2 z), which does not cancel where z is negative.
    double slope = std::sqrt(8 / std::numbers::pi);
    string bend = map.scale(map.multiply(gate, gate), 0.044715 * slope);
    string factor = map.apply("arith.addf", bend, map.number(slope));
    gate = weigh(gate, map.multiply(gate, factor));
    break;
  }
  case MoeActivation::Kind::SquaredRelu:
    up = gate = map.apply("arith.maximumf", gate, map.number(0));
    break;
  }
  return map.multiply(gate, up);
}

void MoeWriter::declare(const Value &result) {
  auto add = [&](const Value &value) {
    text << ", " << value.name << ": " << spell(value.shape);
  };
  text << "func.func @moe(%x: "
       << spell(makeMatrix("", moe.getValueType(), moe.down.n).shape);
  add(makeMatrix("%ids", moe.idType, moe.topK));
  if (moe.weighting != Weighting::None)
    add(makeMatrix("%weights", moe.routerWeightType, moe.topK));
  if (moe.mappedExperts != 0)
    text << ", %map: " << spellIndices(moe.mappedExperts);
  if (moe.addsShared)
    add(makeMatrix("%shared", moe.getValueType(), moe.down.n));
  gateUp.declareStaticScale();
  down.declareStaticScale();
  gateUp.declareWeight();
  down.declareWeight();
  text << ") -> " << spell(result.shape) << " {\n";
}

void MoeWriter::mentionWeights(Weighting here) {
  if (moe.weighting == here)
    text << " weights %weights : "
         << spell(makeMatrix("", moe.routerWeightType, moe.topK).shape);
}

Value MoeWriter::dispatch() {
  string counts = spellIndices(moe.down.experts);
  string places = spell(makeMatrix("", ElementType::I32, moe.topK).shape);
  text << "%counts, %places" << (gathers ? ", %tokens" : "")
       << " = qgemm.route %ids";
  if (moe.mappedExperts != 0)
    text << " expert_map %map : " << spellIndices(moe.mappedExperts);
  text << " : " << spell(makeMatrix("", moe.idType, moe.topK).shape) << " -> "
       << counts << ", " << places << (gathers ? ", " + places : "") << '\n';
  if (gathers)
    return makeMatrix("%x", moe.getValueType(), moe.down.n);

  Value rows = makeMatrix("%rows", moe.getValueType(), moe.down.n);
  text << "%rows = qgemm.dispatch %x by %places";
  mentionWeights(Weighting::Input);
  text << " live_rows %counts : " << counts << " : " << spell(rows.shape)
       << ", " << places << " -> " << spell(rows.shape) << '\n';
  return rows;
}

Value MoeWriter::activate(const Value &input) {
  Value result = makeMatrix("%inner", moe.getValueType(), moe.down.k);
  std::vector<Value> inputs{input};
  if (moe.activation.isGated()) {
    inputs = {{"%gate", result.shape}, {"%up", result.shape}};
    text << (moe.order == GateOrder::UpGate ? "%up, %gate" : "%gate, %up")
         << " = qgemm.split " << input.name
         << (moe.order == GateOrder::Interleaved ? " interleaved" : "") << " : "
         << spell(input.shape) << " -> " << spell(result.shape) << '\n';
  }
  MapWriter map(text, result, inputs);
  map.yield(computeActivation(map, moe.activation));
  return result;
}

void MoeWriter::combine(const Value &input, const Value &result) {
  bool hasMap = moe.addsShared || moe.routedScale != 1;
  Value sum =
      hasMap ? makeMatrix("%sum", ElementType::F32, moe.down.n) : result;
  text << sum.name << " = qgemm.combine " << input.name << " by %places";
  mentionWeights(Weighting::Output);
  text << (moe.isUnsummed ? " unsummed : " : " : ") << spell(input.shape)
       << ", " << spell(makeMatrix("", ElementType::I32, moe.topK).shape)
       << " -> " << spell(sum.shape) << '\n';
  if (!hasMap)
    return;

  std::vector<Value> inputs{sum};
  if (moe.addsShared)
    inputs.push_back({"%shared", input.shape});
  MapWriter map(text, result, inputs);
  string routed = map.scale(MapWriter::getInput(0), moe.routedScale);
  map.yield(moe.addsShared
                ? map.apply("arith.addf", routed, MapWriter::getInput(1))
                : routed);
}

string MoeWriter::write() {
  // A host's locale could group the digits.
  text.imbue(std::locale::classic());
  Value result = makeMatrix("%result", moe.down.output, moe.down.n);
  declare(result);
  combine(down.apply(activate(gateUp.apply(dispatch()))), result);
  text << "return %result : " << spell(result.shape) << "\n}\n";
  return text.str();
}

Source MoeProblem::write() const { return {"", MoeWriter(*this).write()}; }
