//===- OperandFiles.cpp - Our operands, for other libraries ---------------===//

#include "OperandFiles.h"

#include "qgemm/Reference/LiveRows.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"

#include <deque>

using namespace llvm;
using namespace qgemm;

json::Object bench::describeOperands(const Problem &problem, int64_t m) {
  json::Object inputs;
  for (Operand operand : problem.getSignature().getInputs()) {
    Storage storage = problem.getStorage(operand, m);
    const Scale *scale = problem.getScale(operand);
    Blocking blocking = scale ? scale->blocking : Blocking{{1}, {1}};
    inputs[StringRef(getName(operand))] = json::Object{
        {"type", StringRef(getName(storage.type))},
        {"shape", json::Array{storage.planes, storage.rows, storage.columns}},
        {"block", json::Array{blocking.rows.size, blocking.columns.size}},
        {"column_major", blocking.columnMajor},
        {"has_planes", problem.describe(operand).isStack()}};
  }
  return json::Object{{"inputs", std::move(inputs)},
                      {"output", StringRef(getName(problem.output))},
                      {"transposed", problem.transposed}};
}

static int64_t countRowsToSave(const Operands &operands, Operand operand) {
  if (operand != Operand::A ||
      operands.signature.moeLayout != MoeLayout::Masked)
    return operands[operand].getLayout().rows;
  LiveRows live(operands);
  int64_t most = 0;
  for (const LiveRows::Span &span : live.getSpans())
    most = std::max(most, span.count);
  return most;
}

Error bench::saveOperands(StringRef path, const Operands &operands,
                          bool weights) {
  std::deque<std::string> copies;
  Safetensors file;
  for (Operand operand : operands.signature.getInputs()) {
    if (isWeight(operand) != weights)
      continue;
    const Matrix &matrix = operands[operand];
    const DenseStrides &layout = matrix.getLayout();
    int64_t rows = countRowsToSave(operands, operand);
    StringRef bytes = toStringRef(matrix.getBytes());
    if (rows != layout.rows || layout.rowStride != layout.getRowBytes()) {
      std::string &copy = copies.emplace_back();
      copy.reserve(layout.planes * rows * layout.getRowBytes());
      for (int64_t plane : seq(layout.planes))
        for (int64_t row : seq(rows))
          copy += toStringRef(matrix.getRow(plane * layout.rows + row));
      bytes = copy;
    }
    file.tensors[std::string(getName(operand))] = {
        "U8", {layout.planes, rows, layout.getRowBytes()}, bytes};
  }
  return writeSafetensors(path, file);
}
