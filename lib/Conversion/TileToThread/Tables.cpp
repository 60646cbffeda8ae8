//===- Tables.cpp - Codes that are looked up in shared memory -------------===//
//
// One load gives both values of a register. Selecting their bytes by `prmt`
// takes twice the instructions, all on the half-rate integer pipe.
//
//===----------------------------------------------------------------------===//

#include "Tables.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;

static constexpr int codeCount = 16;
static constexpr int rowBytes = hardware::warpThreads * sizeof(int32_t);

// A word's four pairs share the first two steps. The dot product then scales
// both codes and adds them to the address.
Value qgemm::lookUp(Emitter &emit, CodePair codes, Integer table,
                    FloatType half) {
  int shift = codes.shift % 8;
  Integer neighbours = emit(
      qthread::PermuteOp::create(emit, codes.word, codes.word, emit(0x3120)));
  Integer bytes = neighbours & inEachByte((codeCount - 1) << shift);
  Integer own = table + emit.getLane() * sizeof(int32_t);
  Integer strides = emit((rowBytes | codeCount * rowBytes << 16) >> shift);
  Value address = qthread::DotOp::create(emit, strides, bytes, own,
                                         /*high=*/codes.shift >= 8);
  return toPair(emit, qthread::LoadOp::create(emit, emit.getI32Type(), address),
                half);
}

static void lowerTabulate(Emitter &emit, TabulateOp op,
                          TabulateOp::Adaptor in) {
  // Lane c holds the value of code c.
  Integer own = emit(0);
  for (int code = 0; code < codeCount; ++code) {
    double value = decodeElement(*findElementType(op.getCodeType()), code);
    APInt bits =
        FloatAttr::get(op.getValueType(), value).getValue().bitcastToAPInt();
    own = emit.getLane().equals(code).select(
        emit(static_cast<int64_t>(bits.getZExtValue())), own);
  }
  constexpr int pieceBytes = 16;
  constexpr int piecesInRow = rowBytes / pieceBytes;
  emit.emitLoop(
      emit(emit.frame.thread), FragmentOrder::tableRows * piecesInRow,
      emit.frame.countThreads(), [&](Integer piece) {
        Integer row = piece / piecesInRow;
        Value low = qthread::ShuffleOp::create(emit, own, row % codeCount);
        Value high = qthread::ShuffleOp::create(emit, own, row / codeCount);
        Value pair = emit(high) * (1 << 16) + low;
        Integer address = piece * pieceBytes + in.getTable();
        qthread::StoreOp::create(emit, emit.pack({pair, pair, pair, pair}),
                                 address);
      });
  qthread::SyncOp::create(emit, qthread::Scope::Block);
}

void qgemm::addTableLowerings(TileLowerings &lowerings) {
  lowerings.add(lowerTabulate);
}
