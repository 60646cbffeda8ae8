//===- CaseReader.h - From a file's tensors to operands ---------*- C++ -*-===//
//
// A case is read in two steps: the problem is worked out from the tensors'
// types and shapes, and only when all of them fit it are their bytes copied.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_CASEFILES_CASEREADER_H
#define QGEMM_LIB_CASEFILES_CASEREADER_H

#include "qgemm/CaseFiles/CaseFile.h"
#include "qgemm/Layout/BitLayout.h"

#include <functional>

namespace qgemm {

llvm::Expected<int64_t> parseGroupSize(llvm::StringRef text);

/// `stored` holds a matrix of that shape, which is not column-major.
void copyStored(const StoredMatrix &stored, const Matrix &matrix);

/// The first row with a NaN or an infinity among the elements that `matter`.
std::optional<int64_t> findNonFiniteRow(
    const Matrix &matrix,
    llvm::function_ref<bool(int64_t row, int64_t column)> matter = nullptr);

class CaseReader {
public:
  using Shape = llvm::SmallVector<int64_t, 4>;
  static constexpr std::array floatTypes{ElementType::F32, ElementType::BF16,
                                         ElementType::F16};

  /// The tensor that an operand comes from.
  struct Origin {
    std::string name;
    const Tensor *tensor = nullptr;
    /// Fills the operand. Without it, the tensor is stored as the operand is,
    /// perhaps with longer rows.
    std::function<llvm::Error(const Matrix &)> convert;
  };

  explicit CaseReader(const Safetensors &file) : file(file) {}

  /// Takes the tensor `name` for `operand`, if it exists.
  bool find(Operand operand, const llvm::Twine &name);
  /// Takes the first of `names` that exists.
  llvm::Error require(Operand operand, llvm::ArrayRef<llvm::StringRef> names);
  /// The same, if it has that rank and one of `types`, which is returned.
  llvm::Expected<ElementType> take(Operand operand,
                                   llvm::ArrayRef<llvm::StringRef> names,
                                   llvm::ArrayRef<ElementType> types,
                                   size_t rank = 2);
  /// Takes a value for each row of the operand's matrix, or one for them all,
  /// once the sizes are known.
  llvm::Error takeRowValues(Operand operand, llvm::StringRef name,
                            std::optional<Scale> &scale,
                            llvm::ArrayRef<ElementType> types = floatTypes);
  Origin &getOrigin(Operand operand) {
    return origins[static_cast<size_t>(operand)];
  }
  const Shape &getShape(Operand operand) {
    return getOrigin(operand).tensor->shape;
  }
  /// Takes the counts or the indices that share rows among experts, once the
  /// sizes are known.
  llvm::Error takeGroups(llvm::StringRef name);
  /// `shape`, after an axis of experts if the operand has planes.
  Shape stack(Operand operand, Shape shape) const;
  /// An extent of B's tensor, times the codes along it in one element. An empty
  /// tensor can claim any extent, so the result saturates.
  int64_t countCodes(size_t axis, int64_t each = 1);
  /// Says where in its tensor the operand's elements lie.
  void setLayout(Operand operand, BitLayout layout);

  llvm::Error expectRank(Operand operand, size_t rank);
  llvm::Error expectShape(Operand operand, llvm::ArrayRef<Shape> allowed);
  llvm::Expected<ElementType> getType(Operand operand,
                                      llvm::ArrayRef<ElementType> allowed);
  std::optional<llvm::StringRef> getMetadata(llvm::StringRef key) const;

  /// Reads the output's type and the bias, once the sizes are known.
  llvm::Error describeOutput();

  /// Copies a tensor that is stored as its operand is.
  static void copyRows(const Tensor &tensor, const Matrix &matrix);
  llvm::Expected<Case> copy();

  Problem problem;
  int64_t m = 0;
  std::optional<Shape> rowAxes;

private:
  const Safetensors &file;
  std::array<Origin, operandRoles> origins;
};

// Each operation's function sets the problem, M and the operands' origins.
llvm::Error describeBlockGemm(CaseReader &reader);
llvm::Error describeContiguousGemm(CaseReader &reader);
llvm::Error describeMaskedGemm(CaseReader &reader);
llvm::Error describeRowGemm(CaseReader &reader);
llvm::Error describeInt8Gemm(CaseReader &reader);
llvm::Error describeQServeChannels(CaseReader &reader);
llvm::Error describeQServeGroups(CaseReader &reader);
llvm::Error describeFp8WeightOnly(CaseReader &reader);
llvm::Error describeHqq(CaseReader &reader);
llvm::Error describeTinygemm(CaseReader &reader);
llvm::Error describeRowCast(CaseReader &reader);
llvm::Error describeSquareCast(CaseReader &reader);
llvm::Error describeNvfp4(CaseReader &reader);
llvm::Error describeSiluMul(CaseReader &reader);
llvm::Error describeSiluMulFp8(CaseReader &reader);
llvm::Error describeSiluMulNvfp4(CaseReader &reader);

} // namespace qgemm

#endif // QGEMM_LIB_CASEFILES_CASEREADER_H
