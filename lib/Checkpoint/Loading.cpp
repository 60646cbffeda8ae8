//===- Loading.cpp - A layer's weight, from its parts ---------------------===//

#include "Combine.h"

#include "qgemm/Support/Error.h"

#include "llvm/Support/Endian.h"

using namespace llvm;
using namespace qgemm;

/// Whether an element has every bit of `mask`. Without a branch, it vectorises.
template <typename Bits>
static bool hasAny(std::span<const uint8_t> bytes, Bits mask) {
  Bits found = 0;
  for (size_t at = 0; at < bytes.size(); at += sizeof(Bits))
    found |= (support::endian::read<Bits>(&bytes[at], endianness::little) &
              mask) == mask;
  return found != 0;
}

static bool hasNonFinite(ElementType type, std::span<const uint8_t> bytes) {
  switch (type) {
  case ElementType::E4M3:
    return hasAny<uint8_t>(bytes, 0x7F);
  case ElementType::E8M0:
    return hasAny<uint8_t>(bytes, 0xFF);
  case ElementType::F16:
    return hasAny<uint16_t>(bytes, 0x7C00);
  case ElementType::BF16:
    return hasAny<uint16_t>(bytes, 0x7F80);
  case ElementType::F32:
    return hasAny<uint32_t>(bytes, 0x7F800000);
  default:
    return false;
  }
}

/// Whether every signed byte is a value of so many bits.
static bool fitIn(int bits, std::span<const uint8_t> bytes) {
  uint8_t found = 0;
  for (uint8_t byte : bytes)
    found |= byte + (1 << (bits - 1));
  return found >> bits == 0;
}

static void keep(LoadedWeight &weight, Operand operand,
                 std::vector<uint8_t> bytes) {
  auto owner = std::make_shared<const std::vector<uint8_t>>(std::move(bytes));
  weight.operands[operand].bytes = *owner;
  weight.owners.push_back(owner);
}

static LoadedWeight load(const WeightPart &part) {
  LoadedWeight weight{part.operands, part.owners};
  for (const auto &[operand, matrix] : part.operands)
    if (const auto &convert = part.sources.at(operand).convert)
      keep(weight, operand, convert());
  return weight;
}

static Error checkOperand(const WeightPart &part, Operand operand,
                          ElementType type) {
  const WeightPart::Source &source = part.sources.at(operand);
  std::span bytes = part.operands.at(operand).bytes;
  if (source.isInBytes && !fitIn(getBitWidth(type), bytes))
    return makeInputError("tensor {0} has a value that does not fit the "
                          "config's {1} bits",
                          quote(source.tensor), getBitWidth(type));
  if (isInteger(type) ||
      !hasNonFinite(type, source.convert ? source.convert() : bytes))
    return Error::success();
  return makeInputError("tensor {0} has a NaN or an infinity",
                        quote(source.tensor));
}

Error CheckpointLayer::checkValues() const {
  for (const std::vector<WeightPart> &expert : parts)
    for (const WeightPart &part : expert)
      for (Operand operand : make_first_range(part.operands))
        if (Error error =
                checkOperand(part, operand, gemm.getStorage(operand, 1).type))
          return error;
  return Error::success();
}

/// Makes a factor with such `blocks` read as if each row had its own.
static void repeatRows(BitLayout &layout, BlockAxis blocks) {
  BitLayout::Axis &rows = layout.rows;
  if (blocks.isWhole()) {
    layout.firstBit += rows.locate(0);
    rows = {{{0}}};
    return;
  }
  rows.digits.insert(rows.digits.begin(), {0, blocks.size});
  rows.first = rows.first * blocks.size + blocks.origin;
}

/// The part's rows of the GEMM's `operand`, and how many they are. The bias is
/// a column, which has no bytes if the part lacks it.
static std::pair<StoredMatrix, int64_t> getRows(const GemmSpec &gemm,
                                                Operand operand,
                                                const WeightPart &part,
                                                StoredMatrix matrix) {
  if (operand == Operand::Bias)
    matrix.layout = matrix.layout.transpose();
  for (auto [own, factor] : storedFactors) {
    if (own != operand)
      continue;
    BlockAxis blocks = (part.format.*factor)->blocking.rows;
    if (gemm.getScale(operand)->blocking.rows.size != 1)
      return {matrix, blocks.countBlocks(part.rows)};
    repeatRows(matrix.layout, blocks);
  }
  return {matrix, part.rows};
}

LoadedWeight CheckpointLayer::loadWeight(int64_t expert) const {
  SmallVector<LoadedWeight> loaded(map_range(parts[expert], load));
  LoadedWeight whole = loaded.front();
  if (loaded.size() == 1)
    return whole;
  for (Operand operand : gemm.getInputs()) {
    if (!isWeight(operand) || operand == Operand::BGroupIndex)
      continue;
    auto [type, rows, columns, planes] = gemm.getStorage(operand, 1);
    bool isBias = operand == Operand::Bias;
    int64_t width = isBias ? 1 : columns;
    int64_t stride = width * getByteWidth(type);
    std::vector<uint8_t> bytes(rows * columns * getByteWidth(type));
    std::span rest(bytes);
    for (auto [part, weight] : zip_equal(parts[expert], loaded)) {
      auto [matrix, count] =
          getRows(gemm, operand, part, weight.operands[operand]);
      if (!matrix.bytes.empty())
        matrix.copyTo(rest, stride, count, width);
      rest = rest.subspan(count * stride);
    }
    keep(whole, operand, std::move(bytes));
    BitLayout &layout = whole.operands[operand].layout;
    layout = BitLayout::getRowMajor(8 * getByteWidth(type), 8 * stride);
    layout.bits = getBitWidth(type);
  }
  return whole;
}
