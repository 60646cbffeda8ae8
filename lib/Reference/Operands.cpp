//===- Operands.cpp - A kernel's operands in host memory ------------------===//

#include "qgemm/Reference/Operands.h"

#include "qgemm/Reference/Scalars.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/HostMemory.h"

#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;
using namespace qgemm;

PackedLayout::PackedLayout(const Problem &problem, Operand operand, int64_t m)
    : Storage(problem.getStorage(operand, m)),
      rowStride(problem.getPackedStride(operand, m) * getByteWidth(type)) {}

Expected<Matrix> Matrix::create(const Problem &problem, Operand operand,
                                int64_t m) {
  Matrix matrix;
  const PackedLayout &layout = matrix.layout = {problem, operand, m};
  matrix.buffer =
      WritableMemoryBuffer::getNewUninitMemBuffer(layout.getBytes());
  if (!matrix.buffer)
    return makeInputError("out of host memory: operand '{0}' takes {1}",
                          getName(operand), formatBytes(layout.getBytes()));
  if (layout.rowStride != layout.getRowBytes())
    llvm::fill(matrix.getBytes(), poisonByte);
  return matrix;
}

MutableArrayRef<uint8_t> Matrix::getBytes() const {
  return {reinterpret_cast<uint8_t *>(buffer->getBufferStart()) + offset,
          static_cast<size_t>(layout.getBytes())};
}

Matrix Matrix::getCorner(int64_t plane, int64_t rows, int64_t columns) const {
  assert(plane < layout.planes && rows <= layout.rows &&
         columns <= layout.columns);
  Matrix corner = *this;
  corner.offset += plane * layout.getPlaneStride();
  corner.layout.planes = 1;
  corner.layout.rows = rows;
  corner.layout.columns = columns;
  return corner;
}

uint8_t *Matrix::locate(int64_t row, int64_t column) const {
  return &getRow(row)[column * getByteWidth(layout.type)];
}

double Matrix::get(int64_t row, int64_t column) const {
  double value = 0;
  read(row, column, value);
  return value;
}

void Matrix::set(int64_t row, int64_t column, float value) const {
  encode(layout.type, value, locate(row, column));
}

void Matrix::fill(float value) const {
  std::vector<float> values(layout.columns, value);
  for (int64_t row = 0; row < layout.countAllRows(); ++row)
    encode(layout.type, values, getRow(row).data());
}

void Matrix::read(int64_t row, int64_t column,
                  MutableArrayRef<double> values) const {
  assert(column + std::ssize(values) <= layout.columns);
  if (!values.empty())
    decode(layout.type, locate(row, column), values);
}

std::vector<Operand> qgemm::getInputs(const Problem &problem) {
  std::vector<Operand> operands = problem.getOperands();
  std::erase_if(operands, isOutput);
  return operands;
}

std::vector<Operand> qgemm::getOutputs(const Problem &problem) {
  std::vector<Operand> operands = problem.getOperands();
  std::erase_if(operands, std::not_fn(isOutput));
  return operands;
}

Expected<Operands> Operands::create(const Problem &problem, int64_t m) {
  uint64_t bytes = 0;
  for (Operand operand : problem.getOperands())
    bytes += PackedLayout(problem, operand, m).getBytes();
  if (Error error = checkHostMemory(bytes, "the operands"))
    return error;

  Operands operands{problem, m, {}};
  for (Operand operand : getInputs(problem))
    if (Error error =
            Matrix::create(problem, operand, m).moveInto(operands[operand]))
      return error;
  return operands;
}

Operands Operands::getExpert(int64_t expert, int64_t rows) const {
  Operands view{problem, rows, {}};
  view.problem.grouping = Grouping::None;
  view.problem.experts = 1;
  for (Operand operand : getInputs(view.problem)) {
    Storage storage = view.problem.getStorage(operand, rows);
    view[operand] = (*this)[operand].getCorner(
        problem.hasPlanes(operand) ? expert : 0, storage.rows, storage.columns);
  }
  return view;
}
