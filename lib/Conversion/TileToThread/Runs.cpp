//===- Runs.cpp - Loading, reducing and storing runs ----------------------===//

#include "Encode.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;
using hardware::warpThreads;

static constexpr int64_t widestAccess = 16;

/// The type in which `bytes` are moved.
static Type getPieceType(Emitter &emit, int64_t bytes) {
  if (bytes <= 4)
    return emit.getIntegerType(8 * bytes);
  return VectorType::get(bytes / 4, emit.getI32Type());
}

/// The same bits, as integers of `bits` each.
static SmallVector<Value> regroup(Emitter &emit, ArrayRef<Value> integers,
                                  unsigned bits) {
  unsigned width = integers.front().getType().getIntOrFloatBitWidth();
  if (width == bits)
    return SmallVector<Value>(integers);
  auto type = VectorType::get(std::ssize(integers) * width / bits,
                              emit.getIntegerType(bits));
  return emit.unpack(
      vector::BitCastOp::create(emit, type, emit.pack(integers)));
}

/// Loads a run in pieces of `bytes`. `locate` takes a piece's place in the run.
/// The conditions may be null.
static Value loadRun(Emitter &emit, Type element, int64_t bytes, Value stream,
                     Value exists, function_ref<Integer(int64_t)> locate) {
  SmallVector<Value> pieces;
  for (int64_t offset = 0; offset < RunType::length;
       offset += 8 * bytes / element.getIntOrFloatBitWidth()) {
    Type type = getPieceType(emit, bytes);
    Value address = locate(offset);
    auto load = [&]() -> Value {
      if (stream && bytes == widestAccess)
        return qthread::HintedLoadOp::create(emit, type, address, stream);
      return qthread::LoadOp::create(emit, type, address);
    };
    Value piece = exists ? emit.emitOrZero(type, exists, load) : load();
    pieces.append(bytes > 4 ? emit.unpack(piece) : SmallVector<Value>{piece});
  }
  return emit.pack(widenWords(emit, regroup(emit, pieces, 32), element));
}

static Value lowerLoad(Emitter &emit, RunLoadOp op, RunLoadOp::Adaptor in) {
  GlobalType matrix = op.getSource().getType();
  int64_t width = op.getWidth();
  int64_t size = matrix.getElementBytes();
  int64_t bytes = std::gcd(std::gcd(widestAccess, matrix.getAlignment()),
                           std::gcd(width, op.getFirst()) * size);
  auto locate = [&](int64_t offset, int64_t length) {
    Integer column = (emit(in.getColumn()) + offset).min(width - length);
    return emit.getGlobalAddress(op.getSource(), emit(in.getRow()), column) +
           op.getFirst() * size;
  };
  return loadRun(emit, matrix.getElementType(), bytes, in.getStream(),
                 in.getExists(), [&](int64_t offset) {
                   return width % RunType::length == 0
                              ? locate(0, RunType::length) + offset * size
                              : locate(offset, bytes / size);
                 });
}

static Value lowerRead(Emitter &emit, RunReadOp op, RunReadOp::Adaptor in) {
  SharedType tile = op.getSource().getType();
  return loadRun(emit, tile.getElementType(), widestAccess, /*stream=*/nullptr,
                 /*exists=*/nullptr, [&](int64_t offset) {
                   return emit.getSharedAddress(tile, emit(in.getSource()),
                                                emit(in.getRow()),
                                                emit(in.getColumn()) + offset);
                 });
}

static Value lowerClip(Emitter &emit, RunClipOp op, RunClipOp::Adaptor in) {
  size_t together = std::gcd(op.getWidth(), RunType::length);
  SmallVector<Value> values = emit.unpack(in.getValue());
  for (auto [index, value] : llvm::enumerate(values)) {
    Value isInside =
        emit(in.getColumn()) + index / together * together < op.getWidth();
    value = arith::SelectOp::create(
        emit, isInside, value, emit.getReal(op.getFill().convertToFloat()));
  }
  return emit.pack(values);
}

static SmallVector<Value> lowerUnzip(Emitter &emit, RunUnzipOp /*op*/,
                                     RunUnzipOp::Adaptor in) {
  SmallVector<Value> values = emit.unpack(in.getLeft());
  values.append(emit.unpack(in.getRight()));
  std::array<SmallVector<Value>, 2> parts;
  for (auto [index, value] : llvm::enumerate(values))
    parts[index % 2].push_back(value);
  return {emit.pack(parts[0]), emit.pack(parts[1])};
}

static bool takesMagnitudes(RunReduceOp op) {
  return !op.getSum() && !op.getMax();
}

static Value combine(Emitter &emit, RunReduceOp op, Value left, Value right) {
  if (op.getSum())
    return arith::AddFOp::create(emit, left, right);
  return arith::MaximumFOp::create(emit, left, right);
}

static Value reduceLanes(Emitter &emit, RunReduceOp op, Value value,
                         uint32_t lanes) {
  // Magnitudes are in the order of their bits.
  if (lanes == warpThreads && takesMagnitudes(op))
    return emit.fromBits(qthread::ReduceOp::create(
        emit, qthread::Reduction::Max, emit.toBits(value)));
  for (uint32_t distance = 1; distance < lanes; distance *= 2) {
    Integer bits = emit.toBits(value);
    value = combine(emit, op, value,
                    emit.fromBits(qthread::ShuffleOp::create(
                        emit, bits, emit.getLane() ^ distance)));
  }
  return value;
}

static Value lowerReduce(Emitter &emit, RunReduceOp op,
                         RunReduceOp::Adaptor in) {
  SmallVector<Value> values;
  for (Value run : in.getValues())
    values.append(emit.unpack(
        takesMagnitudes(op) ? math::AbsFOp::create(emit, run) : run));
  // A tree, in a fixed order.
  for (size_t next = 0; next + 1 < values.size(); next += 2)
    values.push_back(combine(emit, op, values[next], values[next + 1]));
  // Zero times an infinity is a NaN.
  if (Value &own = values.back(); takesMagnitudes(op))
    own = math::AbsFOp::create(
        emit, math::FmaOp::create(emit, own, emit.getReal(0), own));
  Value value = reduceLanes(emit, op, values.back(),
                            std::min<uint32_t>(op.getSpan(), warpThreads));
  if (op.getSpan() <= warpThreads)
    return value;

  Integer scratch = emit(in.getScratch());
  Integer lane = emit.getLane();
  qthread::SyncOp::create(emit, qthread::Scope::Block);
  emitIf(emit, lane.equals(0), [&] {
    qthread::StoreOp::create(emit, value,
                             scratch + emit(emit.frame.warp) * sizeof(float));
  });
  qthread::SyncOp::create(emit, qthread::Scope::Block);
  int64_t warps = op.getSpan() / warpThreads;
  // A maximum has no use for zeros, but may take a value twice.
  Integer address =
      scratch + (op.getMax() ? lane.min(warps - 1) : lane) * sizeof(float);
  Value ofWarp =
      op.getMax() ? qthread::LoadOp::create(emit, emit.getF32Type(), address)
                  : emit.loadOrZero(emit.getF32Type(), address, lane < warps);
  return reduceLanes(emit, op, ofWarp, warpThreads);
}

/// Gives an even lane the even pieces of its pair, and an odd lane the odd
/// ones.
static void tradePieces(Emitter &emit, MutableArrayRef<Value> words,
                        Integer isOdd) {
  constexpr size_t piece = widestAccess / 4;
  for (size_t index = 0; index < words.size(); ++index) {
    if (index / piece % 2 != 0)
      continue;
    Integer first = emit(words[index]);
    Integer second = emit(words[index + piece]);
    Integer taken = emit(qthread::ShuffleOp::create(
        emit, isOdd.select(first, second), emit.getLane() ^ 1));
    words[index] = isOdd.select(taken, first);
    words[index + piece] = isOdd.select(second, taken);
  }
}

static void lowerStore(Emitter &emit, RunStoreOp op, RunStoreOp::Adaptor in) {
  GlobalType matrix = op.getDestination().getType();
  int64_t bits = op.getCodeType().getIntOrFloatBitWidth();
  int64_t rowBytes = matrix.getShape()[1] * matrix.getElementBytes();
  int64_t runBytes = RunType::length * bits / 8;
  int64_t bytes = std::gcd(std::gcd(widestAccess, matrix.getAlignment()),
                           std::gcd(rowBytes, runBytes));
  SmallVector<Value> integers =
      regroup(emit,
              encodeWords(emit, emit.unpack(in.getValue()), op.getCodeType(),
                          op.getTiesAway()),
              std::min<int64_t>(32, 8 * bytes));

  Integer first = emit(in.getColumn()) / RunType::length * runBytes;
  bool trades = in.getPaired() && bytes == widestAccess && runBytes > bytes;
  if (trades) {
    Integer odd = emit.getLane() & 1;
    tradePieces(emit, integers, odd.equals(1));
    first = first - odd * (runBytes - bytes);
  }
  Integer start = emit.getGlobalAddress(op.getDestination(), emit(in.getRow()),
                                        first / matrix.getElementBytes());
  ArrayRef<Value> rest = integers;
  for (int64_t index = 0; index < runBytes / bytes; ++index) {
    int64_t offset =
        trades ? index % 2 * runBytes + index / 2 * 2 * bytes : index * bytes;
    ArrayRef<Value> piece = rest.take_front(std::max<int64_t>(1, bytes / 4));
    rest = rest.drop_front(piece.size());
    Integer isInside = first + offset < rowBytes;
    emitIf(emit, in.getPaired() ? isInside & in.getPaired() : isInside, [&] {
      Value value = piece.size() == 1 ? piece.front() : emit.pack(piece);
      qthread::StoreOp::create(emit, value, start + offset);
    });
  }
}

static void lowerPut(Emitter &emit, PutOp op, PutOp::Adaptor in) {
  Type element = op.getDestination().getType().getElementType();
  Value value = in.getValue();
  if (isa<Float8E4M3FNType>(element))
    value = encodeE4M3(emit, value);
  else if (isa<Float8E8M0FNUType>(element))
    value = arith::TruncIOp::create(emit, emit.getI8Type(),
                                    emit.toBits(value) / (1 << 23));
  else if (element != value.getType())
    value = arith::TruncFOp::create(emit, element, value);
  qthread::StoreOp::create(emit, value,
                           emit.getGlobalAddress(op.getDestination(),
                                                 emit(in.getRow()),
                                                 emit(in.getColumn())));
}

static void lowerSet(Emitter &emit, SetOp /*op*/, SetOp::Adaptor in) {
  qthread::StoreOp::create(emit, in.getValue(),
                           emit(in.getIndex()) * sizeof(float) + in.getTile());
}

static Value lowerGet(Emitter &emit, GetOp op, GetOp::Adaptor in) {
  return qthread::LoadOp::create(
      emit, op.getType(), emit(in.getIndex()) * sizeof(float) + in.getTile());
}

void qgemm::addRunLowerings(TileLowerings &lowerings) {
  lowerings.add(lowerLoad, lowerRead, lowerClip, lowerUnzip, lowerReduce,
                lowerStore, lowerPut, lowerSet, lowerGet);
}
