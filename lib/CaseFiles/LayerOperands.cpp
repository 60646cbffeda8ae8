//===- LayerOperands.cpp - A checkpoint's layer, ready to run -------------===//

#include "qgemm/CaseFiles/LayerOperands.h"

#include "CaseReader.h"

#include "qgemm/Compiler/Edit.h"
#include "qgemm/Reference/RandomOperands.h"
#include "qgemm/Runtime/Launch.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"

using namespace llvm;
using namespace qgemm;

static Expected<Matrix> parseActivations(StringRef bytes) {
  Expected<Safetensors> file = parseSafetensors(bytes);
  if (!file)
    return file.takeError();
  CaseReader reader(*file);
  Problem &problem = reader.problem;
  if (Error error =
          reader.take(Operand::A, {"a"}, {ElementType::BF16, ElementType::F16})
              .moveInto(problem.a.codes))
    return error;
  problem.hasGemm = false;
  problem.output = problem.a.codes;
  reader.m = reader.getShape(Operand::A).front();
  problem.n = problem.k = reader.getShape(Operand::A).back();
  if (Error error = toError(checkSizes(reader.m, 1, problem.k)))
    return error;
  Expected<Case> operands = reader.copy();
  if (!operands)
    return operands.takeError();
  return (*operands)[Operand::A];
}

Expected<Matrix> qgemm::readActivations(StringRef path) {
  Expected<std::unique_ptr<MemoryBuffer>> buffer = readFile(path);
  if (!buffer)
    return buffer.takeError();
  Expected<Matrix> input = parseActivations((*buffer)->getBuffer());
  if (!input)
    return makeInputError("{0}: {1}", path, toString(input.takeError()));
  return input;
}

static void copyWeight(const StoredWeight &weight, const Operands &target) {
  for (Operand operand : target.signature.getInputs())
    if (isWeight(operand))
      copyStored(weight.at(operand), target[operand]);
}

static Error copyInput(const Matrix &input, const Shard &shard,
                       const Operands &target) {
  if (target.signature.moeLayout == MoeLayout::Masked)
    return makeInputError("masked experts cannot take a matrix of activations");
  const DenseStrides &layout = target[Operand::A].getLayout();
  int64_t width = input.getLayout().columns;
  int64_t whole =
      layout.columns * (shard.axis == Shard::Axis::K ? shard.count : 1);
  if (width != layout.columns && width != whole)
    return makeInputError(
        "tensor 'a' has {0} columns, but the layer has K = {1}", width,
        layout.columns);
  int64_t first = width == layout.columns ? 0 : shard.index;
  for (int64_t row = 0; row < layout.rows; ++row)
    llvm::copy(input.getRow(row).slice(first * layout.getRowBytes(),
                                       layout.getRowBytes()),
               target[Operand::A].getRow(row).begin());
  return Error::success();
}

Expected<Source> qgemm::writeLayer(const CheckpointLayer &layer) {
  if (!layer.quantizer)
    return reprint(layer.gemm);
  return append(*layer.quantizer, layer.gemm,
                layer.quantizer->getSignature().getOutputs().size());
}

static void copyStaticRange(const CheckpointLayer &layer, float scale,
                            const Operands &quantizer) {
  const Matrix &given = quantizer[Operand::GivenScale];
  given.fill(scale);
  if (layer.gemm.a.zero)
    for (int64_t row = 0; row < given.getLayout().countAllRows(); ++row)
      given.set(row, 1, static_cast<float>(layer.inputZero));
}

Expected<std::vector<Operands>>
qgemm::makeLayerOperands(const CheckpointLayer &layer, const Program &program,
                         int64_t m, const std::optional<Matrix> &input,
                         uint64_t seed, ArrayRef<int64_t> counts) {
  if (Error error = layer.checkValues())
    return error;
  std::vector<Operands> steps;
  for (const Program::Step &step : drop_end(program.steps))
    if (Error error = makeRandomOperands(step, m, seed,
                                         hasCounts(step.signature.moeLayout)
                                             ? counts
                                             : ArrayRef<int64_t>())
                          .moveInto(steps.emplace_back()))
      return error;
  if (Error error =
          drawBatch(layer.gemm, m, seed, counts).moveInto(steps.emplace_back()))
    return error;
  for (int64_t expert = 0; expert < layer.gemm.experts; ++expert)
    copyWeight(layer.loadWeight(expert).operands,
               steps.back().getExpert(expert, 0));
  if (layer.inputScale) {
    copyStaticRange(layer, *layer.inputScale, steps.front());
    steps.back()[Operand::AScale].fill(*layer.inputScale);
  }
  if (input)
    if (Error error = copyInput(*input, layer.shard, steps.front()))
      return error;
  return steps;
}
