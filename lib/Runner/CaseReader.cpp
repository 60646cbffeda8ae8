//===- CaseReader.cpp - From a file's tensors to operands -----------------===//

#include "CaseReader.h"

#include "qgemm/Formats/Schemes.h"
#include "qgemm/Support/Error.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;

std::string qgemm::getDtype(ElementType type) {
  std::string name = StringRef(getName(type)).upper();
  if (isFp8(type))
    return "F8_" + name;
  return type == ElementType::S8 ? "I8" : name;
}

Expected<int64_t> qgemm::parseGroupSize(StringRef text) {
  int64_t size = 0;
  if (text.getAsInteger(10, size) || size < 1 || size > maxExtent)
    return makeInputError("group_size is {0}, but must be from 1 to {1}",
                          quote(text), maxExtent);
  return size;
}

static std::string formatShape(ArrayRef<int64_t> shape) {
  constexpr size_t longest = 8;
  return formatv("[{0}{1}]", iterator_range(shape.take_front(longest)),
                 shape.size() > longest ? ", ..." : "");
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

int64_t CaseReader::countCodes(size_t axis, int64_t each) {
  constexpr int64_t most = std::numeric_limits<int64_t>::max();
  int64_t extent = getShape(Operand::B)[axis];
  return extent > most / each ? most : extent * each;
}

void CaseReader::setLayout(Operand operand, BitLayout layout) {
  Origin &origin = getOrigin(operand);
  StoredMatrix stored{arrayRefFromStringRef(origin.tensor->bytes),
                      std::move(layout)};
  origin.convert = [stored](const Matrix &matrix) {
    const PackedLayout &target = matrix.getLayout();
    assert(stored.holds(target.rows, target.columns) && "shapes were checked");
    MutableArrayRef<uint8_t> bytes = matrix.getBytes();
    stored.copyTo({bytes.data(), bytes.size()}, target.rowStride, target.rows,
                  target.columns);
    return Error::success();
  };
}

Error CaseReader::expectRank(Operand operand, size_t rank) {
  if (getShape(operand).size() == rank)
    return Error::success();
  return makeInputError("tensor '{0}' has shape {1}, but must {2}",
                        getOrigin(operand).name, formatShape(getShape(operand)),
                        rank == 2 ? "be a matrix"
                                  : formatv("have {0} axes", rank).str());
}

Error CaseReader::expectShape(Operand operand, ArrayRef<Shape> allowed) {
  const Origin &origin = getOrigin(operand);
  if (is_contained(allowed, origin.tensor->shape))
    return Error::success();
  return makeInputError(
      "tensor '{0}' has shape {1}, but M = {2}, N = {3} and K = {4} need {5}",
      origin.name, formatShape(origin.tensor->shape), m,
      problem.getWeightRows(), problem.getWeightColumns(),
      join(map_range(allowed, formatShape), " or "));
}

Expected<ElementType> CaseReader::getType(Operand operand,
                                          ArrayRef<ElementType> allowed) {
  const Origin &origin = getOrigin(operand);
  for (ElementType type : allowed)
    if (origin.tensor->dtype == getDtype(type))
      return type;
  return makeInputError("tensor '{0}' is {1}, but must be {2}", origin.name,
                        quote(origin.tensor->dtype),
                        join(map_range(allowed, getDtype), " or "));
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
  return expectShape(Operand::Bias, {{problem.n}, {1, problem.n}});
}

void CaseReader::copyRows(const Tensor &tensor, const Matrix &matrix) {
  StringRef bytes = tensor.bytes;
  const PackedLayout &layout = matrix.getLayout();
  for (int64_t row = 0; row < layout.rows; ++row)
    llvm::copy(
        bytes.substr(row * (bytes.size() / layout.rows), layout.getRowBytes()),
        matrix.getRow(row).begin());
}

/// No output could be judged against a reference that is not finite.
static Error checkFinite(const CaseReader::Origin &origin,
                         const Matrix &matrix) {
  std::vector<double> values(matrix.getLayout().columns);
  for (int64_t row = 0; row < matrix.getLayout().rows; ++row) {
    matrix.read(row, 0, values);
    if (!all_of(values, [](double value) { return std::isfinite(value); }))
      return makeInputError("tensor '{0}' has a NaN or an infinity {1} row {2}",
                            origin.name,
                            origin.convert ? "in its unpacked" : "in", row);
  }
  return Error::success();
}

Expected<Operands> CaseReader::copy() {
  problem.constantWeights = true;
  Expected<Operands> operands = Operands::create(problem, m);
  if (!operands)
    return operands;
  for (Operand operand : getInputs(problem)) {
    const Origin &origin = getOrigin(operand);
    const Matrix &matrix = (*operands)[operand];
    if (!origin.convert)
      copyRows(*origin.tensor, matrix);
    else if (Error error = origin.convert(matrix))
      return error;
    if (Error error = checkFinite(origin, matrix))
      return error;
  }
  return operands;
}
