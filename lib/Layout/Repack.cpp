//===- Repack.cpp - Packing a weight, and unpacking it --------------------===//

#include "qgemm/Layout/Repack.h"

#include "ColumnOrder.h"
#include "FoldedWeight.h"
#include "IntegerWeight.h"
#include "PackedTiles.h"
#include "qgemm/Formats/Operand.h"
#include "qgemm/Layout/NamedLayouts.h"

#include <algorithm>
#include <cstring>

using namespace qgemm;
using std::to_string;

static bool isColumnMajor(const GemmSpec &gemm, Operand operand) {
  const Scale *scale = gemm.getScale(operand);
  return scale && scale->blocking.columnMajor;
}

/// In bytes.
static int64_t getRowStride(const GemmSpec &gemm, Operand operand) {
  return gemm.describe(operand).getRowStride(1);
}

static size_t countBytes(const GemmSpec &gemm, Operand operand) {
  Storage storage = gemm.getStorage(operand, 1);
  return (storage.rows - 1) * getRowStride(gemm, operand) +
         storage.columns * getByteWidth(storage.type);
}

StoredMatrix qgemm::viewPlain(const GemmSpec &gemm, Operand operand,
                              std::span<const uint8_t> bytes) {
  ElementType type = gemm.getStorage(operand, 1).type;
  BitLayout layout = BitLayout::getRowMajor(8 * getByteWidth(type),
                                            8 * getRowStride(gemm, operand));
  layout.bits = getBitWidth(type);
  return {bytes, isColumnMajor(gemm, operand) ? layout.transpose() : layout};
}

/// Copies what is not in squares to the storage that `gemm` gives it.
static void copyMatrix(StoredMatrix source, const GemmSpec &gemm,
                       Operand operand, std::span<uint8_t> target) {
  if (isColumnMajor(gemm, operand))
    source.layout = source.layout.transpose();
  Storage storage = gemm.getStorage(operand, 1);
  source.copyTo(target, getRowStride(gemm, operand), storage.rows,
                storage.columns);
}

/// Whether packing gives `operand` a column for each square.
static bool isRepeated(const GemmSpec &gemm, Operand operand) {
  const Scale *scale = gemm.getScale(operand);
  return gemm.b.groupCount != 0 && scale && !scale->blocking.columns.isWhole();
}

/// Like `copyMatrix`, for a matrix that is made of some `columns` of `source`.
static void copyColumns(StoredMatrix source, std::span<const int32_t> columns,
                        const GemmSpec &gemm, Operand operand,
                        std::span<uint8_t> target) {
  Storage storage = gemm.getStorage(operand, 1);
  int64_t rows = isColumnMajor(gemm, operand) ? storage.columns : storage.rows;
  int element = getByteWidth(storage.type);
  int64_t stride = rows * element;
  std::vector<uint8_t> chosen(columns.size() * stride);
  source.layout = source.layout.transpose();
  for (size_t place = 0; place < columns.size(); ++place) {
    StoredMatrix line = source;
    line.layout.rows.first += columns[place];
    line.copyTo(std::span(chosen).subspan(place * stride), stride, 1, rows);
  }
  copyMatrix(
      {chosen, BitLayout::getRowMajor(8 * element, 8 * stride).transpose()},
      gemm, operand, target);
}

/// The bytes of the zeros as a row-major matrix. A zero that serves several
/// rows fills every place of its byte.
static StoredMatrix joinZeros(const GemmSpec &gemm, const StoredMatrix &zeros,
                              std::vector<uint8_t> &bytes) {
  auto [type, rows, columns, planes] = gemm.getStorage(Operand::BZero, 1);
  if (isColumnMajor(gemm, Operand::BZero))
    std::swap(rows, columns);
  std::vector<uint8_t> plain(rows * columns);
  zeros.copyTo(plain, columns, rows, columns);
  int places = gemm.getOrder().countZerosInByte();
  bool isPerRow = gemm.b.zero->blocking.rows.size == 1;
  int mask = (1 << getBitWidth(type)) - 1;
  bytes.assign(plain.size(), 0);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column) {
      int zero = plain[row * columns + column] & mask;
      if (isPerRow)
        bytes[row / places * columns + column] |=
            zero << row % places * (8 / places);
      else
        bytes[row * columns + column] =
            zero * (UINT8_MAX / ((1 << 8 / places) - 1));
    }
  return {bytes, BitLayout::getRowMajor(8, 8 * columns)};
}

/// One operand of a packed weight, in the shape that it has before packing.
static StoredMatrix viewPacked(const GemmSpec &gemm, Operand operand,
                               std::span<const uint8_t> bytes) {
  StoredMatrix matrix = viewPlain(gemm.getPacked(), operand, bytes);
  if (operand == Operand::BZero && gemm.sharesZeroBytes()) {
    matrix.layout.bits = getBitWidth(gemm.b.codes);
    if (gemm.b.zero->blocking.rows.size == 1)
      matrix.layout.rows = {{{8 / gemm.getOrder().countZerosInByte()}}};
  }
  return matrix;
}

static Status checkStored(const GemmSpec &gemm, Operand operand,
                          const StoredWeight &weight) {
  auto found = weight.find(operand);
  if (found == weight.end())
    return refuseOperand(operand, "is missing");
  const StoredMatrix &matrix = found->second;
  auto [type, rows, columns, planes] = gemm.getStorage(operand, 1);
  if (isColumnMajor(gemm, operand))
    std::swap(rows, columns);
  if (matrix.layout.bits != getBitWidth(type))
    return refuseOperand(operand, "has " + to_string(matrix.layout.bits) +
                                      "-bit elements, but must be " +
                                      std::string(getName(type)));
  if (operand == Operand::B && matrix.layout.wordBias != 0)
    return refuseOperand(operand, "has a word bias, which codes cannot have");
  if (!matrix.holds(rows, columns))
    return refuseOperand(operand, "has " + to_string(matrix.bytes.size()) +
                                      " bytes, too few for " + to_string(rows) +
                                      " x " + to_string(columns) + " elements");
  return {};
}

Status qgemm::checkGroupIndex(const GemmSpec &gemm, const StoredMatrix &index) {
  Result<ColumnOrder> order = sortByGroup(gemm, index);
  return order.failed() ? order.getFailure() : Status();
}

static SquareGrid getGrid(const GemmSpec &gemm, ColumnOrder order) {
  order.insert(order.begin(), gemm.getColumnPadding(), gap);
  return {gemm.getOrder(), gemm.getWeightRows(), std::move(order),
          getRowStride(gemm.getPacked(), Operand::B)};
}

static std::string getLayoutName(const GemmSpec &gemm) {
  return std::string(getPackedLayout(gemm));
}

bool qgemm::onlyMovesCodes(const GemmSpec &gemm) {
  // Some codes of other widths lie in two places.
  return getBitWidth(gemm.b.codes) % 4 == 0 && !gemm.b.hasGroupIndex &&
         !gemm.a.zero && !gemm.foldsScales() &&
         !(gemm.b.scale && isInteger(gemm.b.scale->type));
}

BitLayout qgemm::getPackedCodes(const GemmSpec &gemm) {
  assert(onlyMovesCodes(gemm));
  if (!gemm.hasNarrowWeights())
    return viewPlain(gemm, Operand::B, {}).layout;
  FragmentOrder order = gemm.getOrder();
  int half = FragmentOrder::quadrantSide;
  int run = order.countQuadrantColumns();
  BitLayout::Axis rows{{{order.getBitOffset(1, 0), half},
                        {order.getBitOffset(half, 0), 2},
                        {8 * getRowStride(gemm.getPacked(), Operand::B)}}};
  BitLayout::Axis columns{{{order.getBitOffset(0, 1), run},
                           {order.getBitOffset(0, run), 2},
                           {int64_t{8} * order.getBrickBytes()}},
                          gemm.getColumnPadding()};
  return {order.bits, rows, columns};
}

Result<PackedWeight> qgemm::packWeight(const GemmSpec &gemm,
                                       const StoredWeight &weight) {
  assert(!gemm.packed);
  auto list = [&](const GemmSpec &form) {
    std::vector<Operand> operands = getWeightOperands(form);
    if (!weight.contains(Operand::B) && onlyMovesCodes(gemm))
      std::erase(operands, Operand::B);
    return operands;
  };
  for (Operand operand : list(gemm))
    if (Status status = checkStored(gemm, operand, weight); status.failed())
      return status.getFailure();
  Result<ColumnOrder> order =
      gemm.b.hasGroupIndex ? sortByGroup(gemm, weight.at(Operand::BGroupIndex))
                           : getStoredOrder(gemm);
  if (order.failed())
    return order.getFailure();
  if (Status status = checkIntegerRange(gemm, weight); status.failed())
    return status.getFailure();

  GemmSpec target = gemm.getPacked();
  PackedWeight packed{getLayoutName(gemm), {}};
  StoredWeight sources = weight;
  std::vector<uint8_t> zeros;
  if (gemm.sharesZeroBytes())
    sources[Operand::BZero] = joinZeros(gemm, weight.at(Operand::BZero), zeros);
  for (Operand operand : list(target)) {
    std::vector<uint8_t> &buffer = packed.buffers[operand];
    buffer.resize(countBytes(target, operand));
    if (operand == Operand::B && gemm.hasNarrowWeights())
      packSquares(getGrid(gemm, *order), weight.at(operand), buffer);
    else if (operand == Operand::BSums)
      std::memcpy(buffer.data(), sumIntegerRows(gemm, weight).data(),
                  buffer.size());
    else if (operand == Operand::BGroupIndex)
      std::memcpy(buffer.data(), order->data(), buffer.size());
    else if (isRepeated(gemm, operand))
      copyColumns(sources.at(operand), findBlockGroups(gemm, *order), target,
                  operand, buffer);
    else if (operand != Operand::BOuterScale || !gemm.foldsScales())
      copyMatrix(sources.at(operand), target, operand, buffer);
  }
  if (gemm.foldsScales())
    foldScales(target, packed.buffers);
  return packed;
}

Result<PackedWeight> qgemm::packExperts(const GemmSpec &gemm,
                                        std::span<const StoredWeight> experts) {
  if (std::ssize(experts) != gemm.experts)
    return refuse("there are " + to_string(experts.size()) + " weights for " +
                  to_string(gemm.experts) + " experts");
  if (gemm.moeLayout == MoeLayout::None)
    return packWeight(gemm, experts.front());

  GemmSpec target = gemm.getPacked();
  PackedWeight stack{getLayoutName(gemm), {}};
  for (size_t expert = 0; expert < experts.size(); ++expert) {
    Result<PackedWeight> packed = packWeight(gemm, experts[expert]);
    if (packed.failed())
      return refuse("expert " + to_string(expert) + ": " +
                    packed.getFailure().message);
    for (const auto &[operand, plane] : packed->buffers) {
      size_t stride =
          target.getStorage(operand, 1).rows * getRowStride(target, operand);
      std::vector<uint8_t> &buffer = stack.buffers[operand];
      buffer.resize((experts.size() - 1) * stride + plane.size());
      std::ranges::copy(plane, &buffer[expert * stride]);
    }
  }
  return stack;
}

static Status checkPacked(const GemmSpec &gemm, const PackedWeight &packed) {
  if (packed.layout != getLayoutName(gemm))
    return refuse("the weight is packed as '" + packed.layout +
                  "', but only '" + getLayoutName(gemm) +
                  "' fits this problem");
  for (Operand operand : getWeightOperands(gemm.getPacked())) {
    auto found = packed.buffers.find(operand);
    if (found == packed.buffers.end())
      return refuseOperand(operand, "is missing");
    if (size_t needed = countBytes(gemm.getPacked(), operand);
        found->second.size() != needed)
      return refuseOperand(operand, "has " + to_string(found->second.size()) +
                                        " bytes, but packs to " +
                                        to_string(needed));
  }
  return {};
}

/// The first packed block of each uneven group.
static std::vector<int32_t> findFirstBlocks(const GemmSpec &gemm,
                                            const ColumnOrder &order) {
  std::vector<int32_t> groups = findBlockGroups(gemm, order);
  std::vector<int32_t> firsts(gemm.b.groupCount);
  for (size_t block = groups.size(); block-- > 0;)
    firsts[groups[block]] = static_cast<int32_t>(block);
  return firsts;
}

Result<WeightBuffers> qgemm::unpackWeight(const GemmSpec &gemm,
                                          const PackedWeight &packed) {
  assert(!gemm.packed);
  if (Status status = checkPacked(gemm, packed); status.failed())
    return status.getFailure();
  Result<ColumnOrder> order =
      gemm.b.hasGroupIndex
          ? readOrder(gemm, packed.buffers.at(Operand::BGroupIndex))
          : getStoredOrder(gemm);
  if (order.failed())
    return order.getFailure();

  WeightBuffers unfolded;
  if (gemm.foldsScales())
    unfolded = unfoldScales(gemm.getPacked(), packed.buffers);
  const WeightBuffers &sources = gemm.foldsScales() ? unfolded : packed.buffers;

  WeightBuffers plain;
  for (Operand operand : getWeightOperands(gemm)) {
    const std::vector<uint8_t> &source = sources.at(operand);
    std::vector<uint8_t> &buffer = plain[operand];
    buffer.resize(countBytes(gemm, operand));
    if (operand == Operand::B && gemm.hasNarrowWeights())
      unpackSquares(getGrid(gemm, *order), source, buffer,
                    getRowStride(gemm, operand));
    else if (operand == Operand::BGroupIndex)
      std::memcpy(buffer.data(), findColumnGroups(gemm, *order).data(),
                  buffer.size());
    else if (isRepeated(gemm, operand))
      copyColumns(viewPacked(gemm, operand, source),
                  findFirstBlocks(gemm, *order), gemm, operand, buffer);
    else
      copyMatrix(viewPacked(gemm, operand, source), gemm, operand, buffer);
  }
  return plain;
}
