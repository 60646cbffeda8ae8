//===- Operands.cpp - A kernel's operands in host memory ------------------===//

#include "qgemm/Reference/Operands.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/HostMemory.h"
#include "qgemm/Support/Scalars.h"

#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;
using namespace qgemm;

DenseStrides::DenseStrides(const Buffer &buffer, int64_t m)
    : Storage(buffer.getStorage(m)), rowStride(buffer.getRowStride(m)) {}

Expected<Matrix> Matrix::create(const Buffer &buffer, int64_t m) {
  Matrix matrix;
  const DenseStrides &layout = matrix.layout = {buffer, m};
  matrix.buffer =
      WritableMemoryBuffer::getNewUninitMemBuffer(layout.getBytes());
  if (!matrix.buffer)
    return makeInputError("out of host memory: operand '{0}' takes {1}",
                          getName(buffer.operand),
                          formatBytes(layout.getBytes()));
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

Error Operands::setKernel(const Computation &other) {
  if (Error error = Interpreter::create(other).moveInto(epilogue))
    return error;
  kernel = std::make_shared<Computation>(other);
  gemm = hasGemm() ? other.gemms.front() : GemmSpec();
  signature = other.signature;
  return Error::success();
}

Expected<Operands> Operands::create(const Computation &kernel, int64_t m) {
  uint64_t bytes = 0;
  for (const Buffer &buffer : kernel.signature.buffers)
    bytes += DenseStrides(buffer, m).getBytes();
  if (Error error = checkHostMemory(bytes, "the operands"))
    return error;

  Operands operands;
  operands.m = m;
  if (Error error = operands.setKernel(kernel))
    return error;
  for (Operand operand : kernel.signature.getInputs())
    if (Error error = Matrix::create(kernel.signature[operand], m)
                          .moveInto(operands[operand]))
      return error;
  return operands;
}

Operands Operands::getExpert(int64_t expert, int64_t rows) const {
  Operands view{kernel,   gemm, {{}, MoeLayout::None, 1, signature.columns},
                epilogue, rows, {}};
  view.gemm.moeLayout = MoeLayout::None;
  view.gemm.experts = 1;
  for (Buffer buffer : signature.buffers) {
    if (buffer.operand == Operand::Groups)
      continue;
    bool isStack = std::exchange(buffer.planes, 0) != 0;
    view.signature.add(buffer);
    if (Storage storage = buffer.getStorage(rows); !isOutput(buffer.operand))
      view[buffer.operand] = (*this)[buffer.operand].getCorner(
          isStack ? expert : 0, storage.rows, storage.columns);
  }
  return view;
}
