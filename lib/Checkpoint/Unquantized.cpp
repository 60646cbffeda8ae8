//===- Unquantized.cpp - Layers that were left in floats ------------------===//

#include "Families.h"

using namespace llvm;
using namespace qgemm;

/// GPT-2's Conv1D is a linear layer whose weight is stored as [K, N].
static bool isConv1D(const LayerReader &reader) {
  return is_contained({"gpt2", "imagegpt", "openai-gpt"},
                      reader.config.getModel().getWord("model_type")) &&
         is_contained({"c_attn", "c_fc", "c_proj", "q_attn"},
                      reader.name.rsplit('.').second);
}

Error qgemm::readUnquantized(LayerReader &reader) {
  if (Error error =
          reader.takePlainCodes({ElementType::BF16, ElementType::F16}))
    return error;
  if (isConv1D(reader)) {
    std::swap(reader.getProduct().n, reader.getProduct().k);
    BitLayout &layout = reader.getMatrix(Operand::B).layout;
    layout = layout.transpose();
  }
  return Error::success();
}
