//===- Operands.h - A kernel's operands in host memory ----------*- C++ -*-===//

#ifndef QGEMM_REFERENCE_OPERANDS_H
#define QGEMM_REFERENCE_OPERANDS_H

#include "qgemm/Reference/Interpreter.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <array>
#include <map>
#include <memory>

namespace llvm {
class WritableMemoryBuffer;
} // namespace llvm

namespace qgemm {

/// The smallest buffer that holds an operand as aligned as it must be.
struct DenseStrides : Storage {
  DenseStrides() : Storage{} {}
  DenseStrides(const Buffer &buffer, int64_t m);

  int64_t getRowBytes() const { return columns * getByteWidth(type); }
  /// Planes follow each other as rows do.
  int64_t getPlaneStride() const { return rows * rowStride; }
  int64_t countAllRows() const { return planes * rows; }
  /// The last row has no padding.
  int64_t getBytes() const {
    return rows == 0 ? 0 : (countAllRows() - 1) * rowStride + getRowBytes();
  }

  /// In bytes.
  int64_t rowStride = 0;
};

/// One operand. Copies share their elements. Rows are numbered through all the
/// planes, and take no memory until they are touched.
class Matrix {
public:
  Matrix() = default;
  /// The elements are undefined, and the padding between rows is poisoned.
  static llvm::Expected<Matrix> create(const Buffer &buffer, int64_t m);

  const DenseStrides &getLayout() const { return layout; }
  llvm::MutableArrayRef<uint8_t> getBytes() const;
  llvm::MutableArrayRef<uint8_t> getRow(int64_t row) const {
    return getBytes().slice(row * layout.rowStride, layout.getRowBytes());
  }

  /// A view of the first rows and columns of one plane.
  Matrix getCorner(int64_t plane, int64_t rows, int64_t columns) const;
  Matrix getPlane(int64_t plane) const {
    return getCorner(plane, layout.rows, layout.columns);
  }

  double get(int64_t row, int64_t column) const;
  void set(int64_t row, int64_t column, float value) const;
  void fill(float value) const;

  /// Reads part of a row, from `column` on.
  void read(int64_t row, int64_t column,
            llvm::MutableArrayRef<double> values) const;

private:
  uint8_t *locate(int64_t row, int64_t column) const;

  DenseStrides layout;
  std::shared_ptr<llvm::WritableMemoryBuffer> buffer;
  int64_t offset = 0;
};

/// What a kernel wrote: each of its outputs.
using Outputs = std::map<Operand, Matrix>;

/// Everything that a kernel reads.
struct Operands {
  /// The elements are undefined. Fails unless the output would fit as well.
  static llvm::Expected<Operands> create(const Computation &kernel, int64_t m);
  /// Keeps the matrices for another kernel that reads such.
  llvm::Error setKernel(const Computation &other);

  Matrix &operator[](Operand operand) { return matrices[operand]; }
  const Matrix &operator[](Operand operand) const {
    return matrices.at(operand);
  }
  bool hasGemm() const { return !kernel->gemms.empty(); }
  /// Those of a row after any split.
  int64_t getOutputColumns() const {
    return epilogue ? epilogue->columns : gemm.n;
  }
  std::optional<Quantization> getQuantization() const {
    return epilogue ? epilogue->quantization : std::nullopt;
  }

  /// A view of one expert's planes and their first `rows` rows, as the operands
  /// of a kernel that has no experts.
  Operands getExpert(int64_t expert, int64_t rows) const;

  std::shared_ptr<const Computation> kernel;
  /// The kernel's, or those of the view.
  GemmSpec gemm;
  Signature signature;
  /// Null for a bare GEMM.
  std::shared_ptr<const Interpreter> epilogue;
  int64_t m = 0;
  std::map<Operand, Matrix> matrices;
};

} // namespace qgemm

#endif // QGEMM_REFERENCE_OPERANDS_H
