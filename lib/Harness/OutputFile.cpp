//===- OutputFile.cpp - What kernels wrote, as a safetensors file ---------===//

#include "qgemm/Harness/OutputFile.h"

#include "qgemm/Support/Safetensors.h"

#include "qgemm/Support/Scalars.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

#include <deque>

using namespace llvm;
using namespace qgemm;

namespace {
/// How a file holds one plane of an output.
struct Entry {
  StringRef name;
  SmallVector<int64_t, 4> shape;
  /// The elements of a row, with any padding that the file keeps.
  int64_t columns;
};
} // namespace

static Entry describe(const Interpreter *epilogue, Operand operand,
                      const DenseStrides &layout) {
  auto asMatrix = [&](StringRef name, int64_t columns) {
    return Entry{name, {layout.rows, columns}, columns};
  };
  if (!epilogue || !epilogue->quantization ||
      (getRole(operand) == Operand::Out && operand != epilogue->codes))
    return asMatrix("out", layout.columns);
  if (operand == epilogue->codes)
    return asMatrix("q", layout.columns);
  if (operand == Operand::OutZero)
    return asMatrix("zero", 1);
  if (operand == Operand::OutSums)
    return {"row_sums", {layout.rows}, 1};
  const Quantization &how = *epilogue->quantization;
  if (how.layout == ScaleLayout::Swizzled)
    return {"scale_swizzled",
            {layout.rows, layout.columns / 512, 32, 4, 4},
            layout.columns};
  int64_t padded = alignTo(layout.columns, 4);
  if (how.layout == ScaleLayout::Packed)
    return asMatrix("scale_packed", padded);
  if (how.scale && how.scale->blocking.columnMajor)
    return asMatrix("scale_tma", padded);
  return asMatrix("scale", layout.columns);
}

/// Makes the dead rows that were never read back like those that were.
static void poisonUnread(const Matrix &matrix, ArrayRef<ByteRange> held) {
  MutableArrayRef<uint8_t> bytes = matrix.getBytes();
  int64_t end = 0;
  for (auto [first, size] : held) {
    std::fill(bytes.begin() + end, bytes.begin() + std::max(first, end),
              poisonByte);
    end = first + size;
  }
  llvm::fill(bytes.drop_front(end), poisonByte);
}

static std::string changeStride(const Matrix &matrix, int64_t stride) {
  std::string bytes;
  for (int64_t row = 0; row < matrix.getLayout().countAllRows(); ++row) {
    if (stride != 0)
      bytes += toStringRef(matrix.getRow(row));
    bytes.resize((row + 1) * stride, static_cast<char>(poisonByte));
  }
  return bytes;
}

Error qgemm::writeOutputs(StringRef path, ArrayRef<KernelOutput> outputs,
                          std::optional<ArrayRef<int64_t>> rowAxes) {
  std::deque<std::string> copies;
  std::vector<std::pair<StringRef, Tensor>> tensors;
  StringSet<> names;
  for (auto [kernel, operand] : outputs) {
    const Matrix &matrix = kernel->getOutputs().at(operand);
    const DenseStrides &layout = matrix.getLayout();
    auto [name, shape, columns] =
        describe(kernel->getEpilogue(), operand, layout);
    if (rowAxes)
      shape.insert(shape.erase(shape.begin()), rowAxes->begin(),
                   rowAxes->end());
    if (kernel->getSignature()[operand].isStack())
      shape.insert(shape.begin(), layout.planes);

    poisonUnread(matrix, kernel->getLiveRows().getHeldBytes(operand));
    StringRef bytes = toStringRef(matrix.getBytes());
    if (columns != layout.columns || layout.rowStride != layout.getRowBytes())
      bytes = copies.emplace_back(
          changeStride(matrix, columns * getByteWidth(layout.type)));
    tensors.emplace_back(name, Tensor{getDtype(layout.type), shape, bytes});
    names.insert(name);
  }

  Safetensors file;
  for (auto [place, tensor] : enumerate(tensors))
    file.tensors[tensor.first.str() +
                 (names.size() < tensors.size() ? "." + utostr(place) : "")] =
        tensor.second;
  return writeSafetensors(path, file);
}
