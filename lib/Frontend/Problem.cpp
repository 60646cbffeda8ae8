//===- Problem.cpp - What schemes and options can ask for -----------------===//

#include "qgemm/Frontend/Problem.h"

using namespace qgemm;

Buffer Problem::describe(Operand operand) const {
  if (!isOutput(operand) && operand != Operand::GivenScale)
    return GemmSpec::describe(operand);
  Buffer buffer = GemmSpec::describe(Operand::Out);
  int64_t planes = buffer.planes;
  if (quantization) {
    buffer = quantization->describe(operand, getOutputColumns());
  } else {
    buffer.columns = {getOutputColumns()};
    buffer.alignToRows();
  }
  buffer.planes = planes;
  if (int given = alignments[static_cast<size_t>(operand)])
    buffer.alignment = given;
  return buffer;
}

Signature Problem::getSignature() const {
  Signature signature{{}, moeLayout, experts, n};
  auto add = [&](Operand operand, bool exists = true) {
    if (exists)
      signature.add(describe(operand));
  };
  for (Operand operand : getInputs())
    add(operand, hasGemm || !isWeight(operand));
  add(Operand::Out);
  if (quantization) {
    add(Operand::GivenScale,
        quantization->hasGivenScale && !quantization->takesLargest);
    add(Operand::OutScale, quantization->scale.has_value());
    add(Operand::OutSums, quantization->sums.has_value());
    add(Operand::OutZero, quantization->hasZero);
  }
  return signature;
}
