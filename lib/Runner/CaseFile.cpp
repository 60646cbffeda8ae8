//===- CaseFile.cpp - One operation's operands in a file ------------------===//

#include "qgemm/Runner/CaseFile.h"

#include "qgemm/Formats/Schemes.h"
#include "qgemm/Runtime/Launch.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;

using Shape = SmallVector<int64_t, 4>;

static constexpr std::array floatTypes{ElementType::F32, ElementType::BF16,
                                       ElementType::F16};

static std::string getDtype(ElementType type) {
  return type == ElementType::E4M3 ? "F8_E4M3"
                                   : StringRef(getName(type)).upper();
}

static std::string formatShape(ArrayRef<int64_t> shape) {
  constexpr size_t longest = 8;
  return formatv("[{0}{1}]", iterator_range(shape.take_front(longest)),
                 shape.size() > longest ? ", ..." : "");
}

namespace {
/// How a tensor's bytes become an operand.
enum class Encoding : uint8_t {
  /// As the operand is stored, perhaps with longer rows.
  Plain,
  /// Exponent bytes, four blocks of K to a word, with a word for each row of
  /// the codes: I32 [blocks / 4, rows].
  PackedExponents,
};

struct Origin {
  std::string name;
  const Tensor *tensor = nullptr;
  Encoding encoding = Encoding::Plain;
};

/// Works out the problem from a file's tensors, then copies them.
class CaseReader {
public:
  explicit CaseReader(const Safetensors &file) : file(file) {}

  Error describeBlockGemm();
  Error describeRowGemm();
  Expected<Operands> copy() const;

private:
  /// Takes the tensor that is named for `operand` with `suffix`, if it exists.
  bool find(Operand operand, StringRef suffix = {});
  Error require(Operand operand);
  Error expectShape(Operand operand, ArrayRef<Shape> allowed) const;
  Expected<ElementType> getType(Operand operand,
                                ArrayRef<ElementType> allowed) const;

  Error describeProduct(StringRef scheme);
  Error describeOutput();
  Error describeBlockScale(Operand operand, Scale &scale, int64_t rows);
  Error describeRowScale(Operand operand, Scale &scale, int64_t rows);
  Error unpackExponents(Operand operand, const Matrix &scales) const;

  const Origin &getOrigin(Operand operand) const {
    return origins[static_cast<size_t>(operand)];
  }

  const Safetensors &file;
  Problem problem;
  int64_t m = 0;
  std::array<Origin, operandKinds> origins;
};
} // namespace

bool CaseReader::find(Operand operand, StringRef suffix) {
  std::string name = (Twine(getName(operand)) + suffix).str();
  auto found = file.tensors.find(name);
  if (found == file.tensors.end())
    return false;
  origins[static_cast<size_t>(operand)] = {
      name, &found->second,
      suffix == "_packed" ? Encoding::PackedExponents : Encoding::Plain};
  return true;
}

Error CaseReader::require(Operand operand) {
  if (find(operand))
    return Error::success();
  return makeInputError("tensor '{0}' is missing", getName(operand));
}

Error CaseReader::expectShape(Operand operand, ArrayRef<Shape> allowed) const {
  const Origin &origin = getOrigin(operand);
  if (is_contained(allowed, origin.tensor->shape))
    return Error::success();
  return makeInputError(
      "tensor '{0}' has shape {1}, but M = {2}, N = {3} and K = {4} need {5}",
      origin.name, formatShape(origin.tensor->shape), m, problem.n, problem.k,
      join(map_range(allowed, formatShape), " or "));
}

Expected<ElementType> CaseReader::getType(Operand operand,
                                          ArrayRef<ElementType> allowed) const {
  const Origin &origin = getOrigin(operand);
  for (ElementType type : allowed)
    if (origin.tensor->dtype == getDtype(type))
      return type;
  return makeInputError("tensor '{0}' is {1}, but must be {2}", origin.name,
                        quote(origin.tensor->dtype),
                        join(map_range(allowed, getDtype), " or "));
}

Error CaseReader::describeOutput() {
  if (auto entry = file.metadata.find("out_dtype");
      entry != file.metadata.end()) {
    const auto *type = find_if(floatTypes, [&](ElementType candidate) {
      return getName(candidate) == entry->second;
    });
    if (type == floatTypes.end())
      return makeInputError("out_dtype is {0}, but must be bf16, f16 or f32",
                            quote(entry->second));
    problem.output = *type;
  }
  if (!find(Operand::Bias))
    return Error::success();
  if (Error error = getType(Operand::Bias, floatTypes).moveInto(problem.bias))
    return error;
  return expectShape(Operand::Bias, {{problem.n}, {1, problem.n}});
}

Error CaseReader::describeProduct(StringRef scheme) {
  for (Operand codes : {Operand::A, Operand::B}) {
    if (Error error = require(codes))
      return error;
    if (Error error = getType(codes, ElementType::E4M3).takeError())
      return error;
    if (const Shape &shape = getOrigin(codes).tensor->shape; shape.size() != 2)
      return makeInputError("tensor '{0}' has shape {1}, but must be a matrix",
                            getName(codes), formatShape(shape));
  }
  const Shape &a = getOrigin(Operand::A).tensor->shape;
  const Shape &b = getOrigin(Operand::B).tensor->shape;
  if (a[1] != b[1])
    return makeInputError("K is {0} in tensor 'a', but {1} in tensor 'b'", a[1],
                          b[1]);
  if (Error error = toError(checkSizes(a[0], b[0], b[1])))
    return error;
  m = a[0];
  problem = findScheme(scheme)->getProblem(b[0], b[1]);
  problem.constantWeights = true;
  return describeOutput();
}

Error CaseReader::describeBlockScale(Operand operand, Scale &scale,
                                     int64_t rows) {
  Blocking &blocking = scale.blocking;
  int64_t blocks = blocking.columns.countBlocks(problem.k);
  int64_t paddedRows = alignTo(rows, 4);
  Shape shape;
  if (find(operand)) {
    blocking.columnMajor = false;
    shape = {blocking.rows.countBlocks(rows), blocks};
  } else if (operand == Operand::AScale && find(operand, "_tma")) {
    shape = {blocks, paddedRows};
  } else if (find(operand, "_packed")) {
    const Origin &origin = getOrigin(operand);
    if (origin.tensor->dtype != "I32")
      return makeInputError("tensor '{0}' is {1}, but must be I32", origin.name,
                            quote(origin.tensor->dtype));
    return expectShape(operand, Shape{divideCeilSigned(blocks, 4), paddedRows});
  } else {
    return require(operand);
  }
  if (Error error = getType(operand, floatTypes).moveInto(scale.type))
    return error;
  return expectShape(operand, shape);
}

Error CaseReader::describeBlockGemm() {
  if (Error error = describeProduct("fp8-block"))
    return error;
  if (Error error = describeBlockScale(Operand::AScale, *problem.a.scale, m))
    return error;
  return describeBlockScale(Operand::BScale, *problem.b.scale, problem.n);
}

Error CaseReader::describeRowScale(Operand operand, Scale &scale,
                                   int64_t rows) {
  if (Error error = require(operand))
    return error;
  if (Error error = getType(operand, floatTypes).moveInto(scale.type))
    return error;
  if (Error error = expectShape(operand, {{rows}, {rows, 1}, {1}, {1, 1}, {}}))
    return error;
  const Shape &shape = getOrigin(operand).tensor->shape;
  scale.blocking = shape.empty() || shape[0] != rows ? perTensor : perRow;
  return Error::success();
}

Error CaseReader::describeRowGemm() {
  if (Error error = describeProduct("fp8"))
    return error;
  if (Error error = describeRowScale(Operand::AScale, *problem.a.scale, m))
    return error;
  return describeRowScale(Operand::BScale, *problem.b.scale, problem.n);
}

Error CaseReader::unpackExponents(Operand operand, const Matrix &scales) const {
  const Origin &origin = getOrigin(operand);
  const Blocking &blocking = problem.getScale(operand)->blocking;
  int64_t rows = operand == Operand::AScale ? m : problem.n;
  for (int64_t block = 0; block < blocking.columns.countBlocks(problem.k);
       ++block) {
    auto getExponent = [&](int64_t row) {
      int64_t word = block / 4 * origin.tensor->shape[1] + row;
      return origin.tensor->bytes.bytes_begin()[4 * word + block % 4] - 127;
    };
    for (int64_t row = 0; row < rows; ++row) {
      int64_t rowBlock = blocking.rows.getBlock(row);
      if (getExponent(row) != getExponent(rowBlock * blocking.rows.size))
        return makeInputError("tensor '{0}' changes at row {1}, inside a block",
                              origin.name, row);
      float scale = std::ldexp(1.0F, getExponent(row));
      if (blocking.columnMajor)
        scales.set(block, rowBlock, scale);
      else
        scales.set(rowBlock, block, scale);
    }
  }
  return Error::success();
}

static void copyRows(StringRef bytes, const Matrix &matrix) {
  const PackedLayout &layout = matrix.getLayout();
  for (int64_t row = 0; row < layout.rows; ++row)
    llvm::copy(
        bytes.substr(row * (bytes.size() / layout.rows), layout.getRowBytes()),
        matrix.getRow(row).begin());
}

/// No output could be judged against a reference that is not finite.
static Error checkFinite(StringRef name, const Matrix &matrix) {
  std::vector<double> values(matrix.getLayout().columns);
  for (int64_t row = 0; row < matrix.getLayout().rows; ++row) {
    matrix.read(row, 0, values);
    if (!all_of(values, [](double value) { return std::isfinite(value); }))
      return makeInputError("tensor '{0}' has a NaN or an infinity in row {1}",
                            name, row);
  }
  return Error::success();
}

Expected<Operands> CaseReader::copy() const {
  Expected<Operands> operands = Operands::create(problem, m);
  if (!operands)
    return operands;
  for (Operand operand : getInputs(problem)) {
    const Origin &origin = getOrigin(operand);
    const Matrix &matrix = (*operands)[operand];
    if (origin.encoding == Encoding::Plain)
      copyRows(origin.tensor->bytes, matrix);
    else if (Error error = unpackExponents(operand, matrix))
      return error;
    if (Error error = checkFinite(origin.name, matrix))
      return error;
  }
  return operands;
}

Expected<Operands> qgemm::parseCase(const Safetensors &file, StringRef op) {
  using Describe = Error (CaseReader::*)();
  static constexpr std::array<std::pair<StringRef, Describe>, 2> operations{
      {{"fp8_block_gemm", &CaseReader::describeBlockGemm},
       {"fp8_gemm", &CaseReader::describeRowGemm}}};

  if (op.empty()) {
    auto entry = file.metadata.find("op");
    if (entry == file.metadata.end())
      return makeInputError("the metadata names no 'op'; give one with --op");
    op = entry->second;
  }
  for (auto [name, describe] : operations) {
    if (name != op)
      continue;
    CaseReader reader(file);
    if (Error error = (reader.*describe)())
      return error;
    return reader.copy();
  }
  return makeInputError("operation {0} is not supported; these are: {1}",
                        quote(op), join(make_first_range(operations), ", "));
}

Expected<Operands> qgemm::readCase(StringRef path, StringRef op) {
  Expected<std::unique_ptr<MemoryBuffer>> buffer = readFile(path);
  if (!buffer)
    return buffer.takeError();
  Expected<Safetensors> file = parseSafetensors((*buffer)->getBuffer());
  Expected<Operands> operands = file ? parseCase(*file, op) : file.takeError();
  if (!operands)
    return makeInputError("{0}: {1}", path, toString(operands.takeError()));
  return operands;
}

Error qgemm::writeOutput(StringRef path, const Matrix &output) {
  const PackedLayout &layout = output.getLayout();
  StringRef bytes = toStringRef(output.getBytes());
  std::string unpadded;
  if (layout.rowStride != layout.getRowBytes()) {
    for (int64_t row = 0; row < layout.rows; ++row)
      unpadded += toStringRef(output.getRow(row));
    bytes = unpadded;
  }
  Safetensors file;
  file.tensors["out"] = {
      getDtype(layout.type), {layout.rows, layout.columns}, bytes};
  return writeSafetensors(path, file);
}
