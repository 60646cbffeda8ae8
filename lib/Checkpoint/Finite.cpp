//===- Finite.cpp - Finding NaNs and infinities among stored values -------===//

#include "qgemm/Checkpoint/Checkpoint.h"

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

Error CheckpointLayer::checkFinite() const {
  for (const StoredWeight &weight : weights)
    for (const auto &[operand, matrix] : weight)
      if (hasNonFinite(gemm.getStorage(operand, 1).type, matrix.bytes))
        return makeInputError("tensor {0} has a NaN or an infinity",
                              quote(tensorNames.at(operand)));
  return Error::success();
}
