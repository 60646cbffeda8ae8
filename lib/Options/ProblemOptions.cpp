//===- ProblemOptions.cpp - The options that shape a problem --------------===//

#include "qgemm/Options/ProblemOptions.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace qgemm;

Expected<const Scheme *> qgemm::parseScheme(StringRef name) {
  if (const Scheme *scheme = findScheme(name))
    return scheme;
  SmallVector<StringRef> names;
  for (const Scheme &scheme : getSchemes())
    names.push_back(scheme.name);
  return makeInputError("scheme {0} is not supported; these are: {1}",
                        quote(name), join(names, ", "));
}

ProblemOptions::ProblemOptions()
    : variant(*this), quantizer(*this),
      experts(*this, "experts", "E",
              "With --scheme: so many experts, each with M rows of which some "
              "are live"),
      masked(*this, "masked",
             "With --experts: each has M rows of its own (default)"),
      contiguous(*this, "contiguous",
                 "With --experts: they share M rows, each from a multiple of "
                 "128"),
      ragged(*this, "ragged",
             "With --experts: they share M rows, each from where the last "
             "one's end"),
      transposed(*this, "transposed",
                 "With 16-bit activations: the backward GEMM, of an M x N "
                 "matrix and the N x K weight"),
      outDtype(*this, "out-dtype",
               "With --scheme: the output's type (that of 16-bit activations, "
               "or else bf16)",
               floatTypes),
      bias(*this, "bias", "With --scheme: add a bias of the output's type"),
      biasDtype(*this, "bias-dtype", "With --scheme: add a bias of this type",
                floatTypes),
      rowOrigin(*this, "row-origin", "R",
                "With quantized weights: they are a shard that begins at this "
                "row"),
      columnOrigin(*this, "column-origin", "C",
                   "With quantized weights: they are a shard that begins at "
                   "this column"),
      align(*this, "align", "operand:bytes,...",
            "With --scheme: what divides those operands' addresses and "
            "strides"),
      fastAccumulation(*this, "fast-accumulation",
                       "With a GEMM: never promote sums to FP32; the error "
                       "grows with K"),
      batchInvariant(*this, "batch-invariant",
                     "With a GEMM: give a row the same bits at any M and in "
                     "any place") {}

const Option *ProblemOptions::findGivenArithmetic() const {
  return findGivenOption({&fastAccumulation, &batchInvariant});
}

const Option *ProblemOptions::findGivenChange() const {
  for (const Option *option : getOptions())
    if (option->isGiven() && option != &align)
      return option;
  return nullptr;
}

const Option *ProblemOptions::findGivenFormat() const {
  for (const Option *option : getOptions())
    if (option->isGiven() && option != &fastAccumulation &&
        option != &batchInvariant)
      return option;
  return nullptr;
}

const Option *ProblemOptions::findGivenForOneGemm() const {
  return findGivenOption({quantizer.findGiven(), &masked, &contiguous, &ragged,
                          &transposed, &rowOrigin, &columnOrigin, &align});
}

Error ProblemOptions::checkFitsStoredWeight(
    ArrayRef<const Option *> guests) const {
  std::array<const Option *, 4> fitting{&variant.getActivations(), &outDtype,
                                        &fastAccumulation, &batchInvariant};
  for (const Option *option : getOptions())
    if (option->isGiven() && !is_contained(fitting, option) &&
        !is_contained(guests, option))
      return makeInputError("{0} does not go with a checkpoint",
                            option->spell());
  return Error::success();
}

Expected<MoeLayout> ProblemOptions::getLayout(MoeLayout otherwise) const {
  const Option *chosen = nullptr;
  MoeLayout layout = otherwise;
  for (auto [option, meaning] : {std::pair{&masked, MoeLayout::Masked},
                                 {&contiguous, MoeLayout::Contiguous},
                                 {&ragged, MoeLayout::Ragged}}) {
    if (!*option)
      continue;
    if (otherwise == MoeLayout::None)
      return makeInputError("{0} goes only with --experts", option->spell());
    if (chosen)
      return makeInputError("give {0} or {1}, but not both", chosen->spell(),
                            option->spell());
    chosen = option;
    layout = meaning;
  }
  return layout;
}

Error ProblemOptions::addExperts(const Scheme &scheme, Variant &changes) const {
  if (Error error =
          getLayout(experts.isGiven() ? MoeLayout::Masked : MoeLayout::None)
              .moveInto(changes.moeLayout))
    return error;
  if (!experts.isGiven())
    return Error::success();
  if (experts < 1 || experts > maxExperts)
    return makeInputError("--experts is {0}, but must be from 1 to {1}",
                          experts.getValue(), maxExperts);
  if (changes.quantizer.isPerTensor)
    return makeInputError(
        "give --experts or --quant-granularity tensor, but not both");
  changes.experts = experts;
  return checkRules(scheme.name, {{contiguous, {scheme.hasGemm(), "a GEMM"}}});
}

/// The other direction has another input and output, and no use for the bias.
static void reverse(Problem &problem) {
  problem.transposed = !problem.transposed;
  std::swap(problem.n, problem.k);
  problem.bias = std::nullopt;
  for (Operand operand : {Operand::A, Operand::Bias, Operand::Out})
    problem.alignments[static_cast<size_t>(operand)] = 0;
}

/// Starts that axis of each of the format's blockings at `origin`.
static Error setOrigin(Format &format, BlockAxis Blocking::*side,
                       const NumberOption &origin) {
  if (!origin.isGiven())
    return Error::success();
  if (origin < 0)
    return makeInputError("{0} is {1}, but must not be negative",
                          origin.spell(), origin.getValue());
  for (std::optional<Scale> *scale :
       {&format.scale, &format.outerScale, &format.zero, &format.offset})
    if (*scale)
      if (BlockAxis &axis = (*scale)->blocking.*side; !axis.isWhole())
        axis.origin = origin % axis.size;
  return Error::success();
}

Expected<std::map<Operand, int>>
ProblemOptions::getAlignments(const Signature &signature) const {
  std::map<Operand, int> alignments;
  if (!align.isGiven())
    return alignments;
  constexpr int mostBytes = 4096;
  std::vector<Operand> operands = signature.getOperands();
  auto names = map_range(
      operands, [](Operand operand) { return StringRef(getName(operand)); });
  for (StringRef item : split(align.getValue(), ',')) {
    auto [name, number] = item.split(':');
    auto found = find(names, name.trim());
    if (found == names.end())
      return makeInputError("--align names {0}, but the operands are {1}",
                            quote(name), join(names, ", "));
    Operand operand = *found.getCurrent();
    int least = getByteWidth(signature[operand].type);
    int &bytes = alignments[operand];
    if (number.trim().getAsInteger(10, bytes) || bytes < least ||
        bytes > mostBytes || !isPowerOf2_32(bytes))
      return makeInputError(
          "--align has {0}, but needs a power of two from {1} to {2}",
          quote(item), least, mostBytes);
  }
  return alignments;
}

Error ProblemOptions::change(Problem &problem, StringRef scheme) const {
  Need product{problem.hasGemm, "a GEMM"};
  Need wide{getBitWidth(problem.a.codes) == 16, "16-bit activations"};
  Need quantized{problem.b.scale.has_value(), "quantized weights"};
  if (Error error = checkRules(scheme, {{transposed, product},
                                        {transposed, wide},
                                        {outDtype, product},
                                        {bias, product},
                                        {biasDtype, product},
                                        {rowOrigin, quantized},
                                        {columnOrigin, quantized},
                                        {fastAccumulation, product},
                                        {batchInvariant, product}}))
    return error;
  if (transposed.isGiven() && transposed != problem.transposed)
    reverse(problem);
  if (problem.gate != GatedActivation::None && problem.n % 2 != 0)
    return makeInputError("{0} is {1}, which a gate cannot halve",
                          product.isMet && !problem.transposed ? "-n" : "-k",
                          problem.n);
  if (problem.gate != GatedActivation::None &&
      outDtype.getIfGiven() == ElementType::F32)
    return makeInputError("--ending needs an --out-dtype of bf16 or f16");

  problem.output = outDtype.getIfGiven().value_or(problem.output);
  if (bias.isGiven())
    problem.bias = bias ? std::optional(problem.output) : std::nullopt;
  if (biasDtype.isGiven())
    problem.bias = biasDtype.getValue();
  problem.fastAccumulation =
      fastAccumulation.getIfGiven().value_or(problem.fastAccumulation);
  problem.batchInvariant =
      batchInvariant.getIfGiven().value_or(problem.batchInvariant);
  if (Error error = setOrigin(problem.b, &Blocking::rows, rowOrigin))
    return error;
  for (Format *format : {&problem.a, &problem.b})
    if (Error error = setOrigin(*format, &Blocking::columns, columnOrigin))
      return error;
  return Error::success();
}

Expected<Problem> ProblemOptions::resolve(const Scheme &scheme, int64_t n,
                                          int64_t k) const {
  if (Error error = toError(checkSizes(0, scheme.hasGemm() ? n : 1, k)))
    return error;
  Expected<Variant> changes = variant.resolve(scheme, k);
  if (!changes)
    return changes.takeError();
  if (Error error = quantizer.apply(scheme, *changes))
    return error;
  if (Error error = addExperts(scheme, *changes))
    return error;
  Problem problem = scheme.getProblem(n, k, *changes);
  problem.constantWeights = problem.hasGemm;
  if (Error error = variant.changeActivations(problem))
    return error;
  if (Error error = change(problem, scheme.name))
    return error;
  Expected<std::map<Operand, int>> alignments =
      getAlignments(problem.getSignature());
  if (!alignments)
    return alignments.takeError();
  for (auto [operand, bytes] : *alignments)
    problem.alignments[static_cast<size_t>(operand)] = bytes;
  return problem;
}

Error ProblemOptions::apply(Problem &problem) const {
  if (const Option *option = findGivenOption(
          {variant.findGiven(), quantizer.findGiven(), &experts}))
    return makeInputError("{0} goes only with a scheme", option->spell());
  if (Error error = getLayout(problem.moeLayout).moveInto(problem.moeLayout))
    return error;
  if (Error error = variant.changeActivations(problem))
    return error;
  return change(problem, "");
}
