//===- CaseReader.cpp - From a file's tensors to operands -----------------===//

#include "CaseReader.h"

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Reference/LiveRows.h"
#include "qgemm/Support/Error.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;

Expected<int64_t> qgemm::parseGroupSize(StringRef text) {
  int64_t size = 0;
  if (text.getAsInteger(10, size) || size < 1 || size > maxExtent)
    return makeInputError("group_size is {0}, but must be from 1 to {1}",
                          quote(text), maxExtent);
  return size;
}

bool CaseReader::find(Operand operand, const Twine &name) {
  auto found = file.tensors.find(name.str());
  if (found == file.tensors.end())
    return false;
  getOrigin(operand) = {found->first, &found->second, nullptr};
  return true;
}

Error CaseReader::require(Operand operand, ArrayRef<StringRef> names) {
  if (any_of(names, [&](StringRef name) { return find(operand, name); }))
    return Error::success();
  return makeInputError("tensor '{0}' is missing", join(names, "' or '"));
}

Expected<ElementType> CaseReader::take(Operand operand,
                                       ArrayRef<StringRef> names,
                                       ArrayRef<ElementType> types,
                                       size_t rank) {
  if (Error error = require(operand, names))
    return error;
  if (Error error = expectRank(operand, rank))
    return error;
  return getType(operand, types);
}

Error CaseReader::takeRowValues(Operand operand, StringRef name,
                                std::optional<Scale> &scale,
                                ArrayRef<ElementType> types) {
  if (Error error = require(operand, name))
    return error;
  Expected<ElementType> type = getType(operand, types);
  if (!type)
    return type.takeError();
  int64_t rows = belongsToA(operand) ? m : problem.getWeightRows();
  if (Error error = expectShape(operand, {{rows}, {rows, 1}, {1}, {1, 1}, {}}))
    return error;
  const Shape &shape = getShape(operand);
  scale = {*type, shape.empty() || shape[0] != rows ? perTensor : perRow};
  return Error::success();
}

static Error checkCounts(StringRef name, const Matrix &counts, int64_t m) {
  for (int64_t expert = 0; expert < counts.getLayout().columns; ++expert)
    if (int64_t count = std::llround(counts.get(0, expert));
        count < 0 || count > m)
      return makeInputError("tensor '{0}' gives expert {1} {2} live rows, but "
                            "a count must be from 0 to M = {3}",
                            name, expert, count, m);
  return Error::success();
}

static Error checkIndices(StringRef name, const Matrix &indices,
                          int64_t experts) {
  int64_t previous = -1;
  for (int64_t row = 0; row < indices.getLayout().columns; ++row) {
    int64_t expert = std::llround(indices.get(0, row));
    if (expert < -1 || expert >= experts)
      return makeInputError("tensor '{0}' is {1} in row {2}, but must be an "
                            "expert from 0 to {3}, or -1",
                            name, expert, row, experts - 1);
    if (expert != -1 && expert != previous && row % expertRowAlignment != 0)
      return makeInputError("tensor '{0}' starts expert {1} at row {2}, which "
                            "is not a multiple of {3}",
                            name, expert, row, expertRowAlignment);
    previous = expert;
  }
  return Error::success();
}

Error CaseReader::takeGroups(StringRef name) {
  if (Error error =
          take(Operand::Groups, name, ElementType::I32, 1).takeError())
    return error;
  bool isMasked = problem.moeLayout == MoeLayout::Masked;
  Origin &origin = getOrigin(Operand::Groups);
  origin.convert = [this, &origin, isMasked](const Matrix &groups) {
    copyRows(*origin.tensor, groups);
    return isMasked ? checkCounts(origin.name, groups, m)
                    : checkIndices(origin.name, groups, problem.experts);
  };
  return expectShape(Operand::Groups, Shape{isMasked ? problem.experts : m});
}

CaseReader::Shape CaseReader::stack(Operand operand, Shape shape) const {
  if (problem.describe(operand).isStack())
    shape.insert(shape.begin(), problem.experts);
  return shape;
}

int64_t CaseReader::countCodes(size_t axis, int64_t each) {
  constexpr int64_t most = std::numeric_limits<int64_t>::max();
  int64_t extent = getShape(Operand::B)[axis];
  return extent > most / each ? most : extent * each;
}

void qgemm::copyStored(const StoredMatrix &stored, const Matrix &matrix) {
  const DenseStrides &target = matrix.getLayout();
  assert(stored.holds(target.rows, target.columns) && "shapes were checked");
  MutableArrayRef<uint8_t> bytes = matrix.getBytes();
  stored.copyTo({bytes.data(), bytes.size()}, target.rowStride, target.rows,
                target.columns);
}

void CaseReader::setLayout(Operand operand, BitLayout layout) {
  Origin &origin = getOrigin(operand);
  StoredMatrix stored{arrayRefFromStringRef(origin.tensor->bytes),
                      std::move(layout)};
  origin.convert = [stored](const Matrix &matrix) {
    copyStored(stored, matrix);
    return Error::success();
  };
}

Error CaseReader::expectRank(Operand operand, size_t rank) {
  if (getShape(operand).size() == rank)
    return Error::success();
  return makeInputError(
      "tensor '{0}' has shape {1}, but must {2}", getOrigin(operand).name,
      formatShape(getShape(operand)),
      rank == 2
          ? "be a matrix"
          : formatv("have {0} {1}", rank, rank == 1 ? "axis" : "axes").str());
}

Error CaseReader::expectShape(Operand operand, ArrayRef<Shape> allowed) {
  const Origin &origin = getOrigin(operand);
  if (is_contained(allowed, origin.tensor->shape))
    return Error::success();
  std::string sizes;
  if (problem.moeLayout != MoeLayout::None)
    sizes = formatv("E = {0}, ", problem.experts);
  sizes += formatv("M = {0}", m);
  if (problem.hasGemm)
    sizes += formatv(", N = {0}", problem.getWeightRows());
  return makeInputError(
      "tensor '{0}' has shape {1}, but {2} and K = {3} need {4}", origin.name,
      formatShape(origin.tensor->shape), sizes, problem.getWeightColumns(),
      join(map_range(allowed, formatShape), " or "));
}

Expected<ElementType> CaseReader::getType(Operand operand,
                                          ArrayRef<ElementType> allowed) {
  const Origin &origin = getOrigin(operand);
  return findType(*origin.tensor, quote(origin.name), allowed);
}

std::optional<StringRef> CaseReader::getMetadata(StringRef key) const {
  auto entry = file.metadata.find(key);
  if (entry == file.metadata.end())
    return std::nullopt;
  return entry->second;
}

Error CaseReader::describeOutput() {
  if (std::optional<StringRef> name = getMetadata("out_dtype")) {
    const auto *type = find_if(floatTypes, [&](ElementType candidate) {
      return *name == StringRef(getName(candidate));
    });
    if (type == floatTypes.end())
      return makeInputError("out_dtype is {0}, but must be bf16, f16 or f32",
                            quote(*name));
    problem.output = *type;
  }
  if (!find(Operand::Bias, "bias"))
    return Error::success();
  if (Error error = getType(Operand::Bias, floatTypes).moveInto(problem.bias))
    return error;
  return expectShape(Operand::Bias, {stack(Operand::Bias, {problem.n}),
                                     stack(Operand::Bias, {1, problem.n})});
}

void CaseReader::copyRows(const Tensor &tensor, const Matrix &matrix) {
  StringRef bytes = tensor.bytes;
  const DenseStrides &layout = matrix.getLayout();
  int64_t rows = layout.countAllRows();
  for (int64_t row = 0; row < rows; ++row)
    llvm::copy(bytes.substr(row * (bytes.size() / rows), layout.getRowBytes()),
               matrix.getRow(row).begin());
}

/// Whether an element of an operand can reach a live row of the output.
static bool isLive(const Operands &operands, const LiveRows &live,
                   Operand operand, int64_t row, int64_t column) {
  if (operands.signature.moeLayout == MoeLayout::None)
    return true;
  int64_t plane = row / operands[operand].getLayout().rows;
  if (!belongsToA(operand))
    return live.usesExpert(plane);
  const Scale *scale = operands.gemm.getScale(operand);
  return live.find(scale && scale->blocking.columnMajor
                       ? plane * operands.m + column
                       : row) != nullptr;
}

std::optional<int64_t>
qgemm::findNonFiniteRow(const Matrix &matrix,
                        function_ref<bool(int64_t, int64_t)> matter) {
  std::vector<double> values(matrix.getLayout().columns);
  for (int64_t row = 0; row < matrix.getLayout().countAllRows(); ++row) {
    matrix.read(row, 0, values);
    for (int64_t column = 0; column < std::ssize(values); ++column)
      if (!std::isfinite(values[column]) && (!matter || matter(row, column)))
        return row;
  }
  return std::nullopt;
}

/// No output could be judged against a reference that is not finite.
static Error checkFinite(const CaseReader::Origin &origin,
                         const Operands &operands, const LiveRows &live,
                         Operand operand) {
  std::optional<int64_t> found =
      findNonFiniteRow(operands[operand], [&](int64_t row, int64_t column) {
        return isLive(operands, live, operand, row, column);
      });
  if (!found)
    return Error::success();
  return makeInputError("tensor '{0}' has a NaN or an infinity {1} row {2}",
                        origin.name, origin.convert ? "in its unpacked" : "in",
                        *found);
}

Expected<Case> CaseReader::copy() {
  problem.constantWeights = problem.hasGemm;
  Expected<Operands> operands = Operands::create(problem, m);
  if (!operands)
    return operands.takeError();
  for (Operand operand : operands->signature.getInputs()) {
    const Origin &origin = getOrigin(operand);
    const Matrix &matrix = (*operands)[operand];
    if (!origin.convert)
      copyRows(*origin.tensor, matrix);
    else if (Error error = origin.convert(matrix))
      return error;
  }
  LiveRows live(*operands);
  for (Operand operand : operands->signature.getInputs())
    if (Error error = checkFinite(getOrigin(operand), *operands, live, operand))
      return error;
  return Case{std::move(*operands), problem, rowAxes};
}
