//===- SplitKExchange.cpp - Sending fragments to another block ------------===//
//
// A thread's registers travel four at a time, and the lanes' fours lie side by
// side, so shared memory has no bank conflict, and global memory moves whole
// lines.
//
//===----------------------------------------------------------------------===//

#include "Emitter.h"
#include "qgemm/Formats/Signature.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;
using hardware::barrierBytes;

static constexpr int64_t parcelRegisters = 4;

/// Where this thread's parcel that begins with register `index` lies.
static Integer getParcelAddress(Emitter &emit, Value buffer, int64_t index) {
  Integer offset = emit.getLane() * (parcelRegisters * sizeof(float));
  if (buffer.getType().isInteger(64))
    offset = offset.widen();
  return offset + buffer + index * hardware::warpThreads * sizeof(float);
}

static void
writeParcels(Emitter &emit, Value registers, Value buffer,
             function_ref<void(Value parcel, Value address)> write) {
  SmallVector<Value> values = emit.unpack(registers);
  for (int64_t index = 0; index < std::ssize(values);
       index += parcelRegisters) {
    Value parcel = emit.pack(ArrayRef(values).slice(index, parcelRegisters));
    write(parcel, getParcelAddress(emit, buffer, index));
  }
}

static Value readParcels(Emitter &emit, FragmentType type, Value buffer) {
  auto parcel = VectorType::get(parcelRegisters, type.getElementType());
  SmallVector<Value> values;
  for (int64_t index = 0; index < getRegisterType(type).getNumElements();
       index += parcelRegisters)
    values.append(emit.unpack(qthread::LoadOp::create(
        emit, parcel, getParcelAddress(emit, buffer, index))));
  return emit.pack(values);
}

static Value lowerCreate(Emitter &emit, MailboxCreateOp op,
                         MailboxCreateOp::Adaptor /*in*/) {
  Integer mailboxes = emit(emit.frame.sharedBase) + op.getOffsetAttr().getInt();
  emit.initBarriers(mailboxes, op.getType().getCount(),
                    op.getWarps().value_or(1));
  return mailboxes;
}

static void lowerMeet(Emitter &emit, MailboxMeetOp op,
                      MailboxMeetOp::Adaptor in) {
  qthread::SyncOp::create(emit, qthread::Scope::Warp);
  Integer lane = emit.getLane();
  emitIf(emit, lane < op.getBlocks(), [&] {
    qthread::BarrierArriveRemoteOp::create(emit, in.getMailboxes(), lane);
  });
  qthread::BarrierWaitOp::create(emit, in.getMailboxes(), emit(0));
}

static void lowerSend(Emitter &emit, SendOp /*op*/, SendOp::Adaptor in) {
  Integer barrier = emit(in.getIndex()) * barrierBytes + in.getMailboxes();
  writeParcels(emit, in.getValue(), in.getBuffer(),
               [&](Value parcel, Value address) {
                 qthread::StoreRemoteOp::create(emit, parcel, address, barrier,
                                                in.getRank());
               });
}

static void lowerWait(Emitter &emit, MailboxWaitOp op,
                      MailboxWaitOp::Adaptor in) {
  Integer barrier = emit(in.getIndex()) * barrierBytes + in.getMailboxes();
  emit.emitElected([&] {
    qthread::BarrierArriveOp::create(emit, barrier, op.getBytes(),
                                     /*missing=*/nullptr);
  });
  qthread::BarrierWaitOp::create(emit, barrier, emit(0), /*cluster=*/true);
}

static Value lowerReceive(Emitter &emit, ReceiveOp op, ReceiveOp::Adaptor in) {
  return readParcels(emit, op.getType(), in.getBuffer());
}

static Integer locateInScratch(Emitter &emit, FragmentType type, Value index) {
  return emit(index).widen() * type.getWarpBytes() + emit.frame.getScratch() +
         scratchCounterBytes;
}

static void lowerScratchWrite(Emitter &emit, ScratchWriteOp op,
                              ScratchWriteOp::Adaptor in) {
  writeParcels(emit, in.getValue(),
               locateInScratch(emit, op.getValue().getType(), in.getIndex()),
               [&](Value parcel, Value address) {
                 qthread::StoreOp::create(emit, parcel, address);
               });
}

// One lane counts for all, so a barrier stands on each side of it.
static Value lowerScratchArrive(Emitter &emit, ScratchArriveOp op,
                                ScratchArriveOp::Adaptor in) {
  Integer address =
      emit(in.getCounter()).widen() * sizeof(int32_t) + emit.frame.getScratch();
  qthread::SyncOp::create(emit, qthread::Scope::Warp);
  Value earlier =
      emit.emitOrZero(emit.getI32Type(), emit.getLane().equals(0), [&] {
        return qthread::CountOp::create(emit, address, op.getWarps());
      });
  qthread::SyncOp::create(emit, qthread::Scope::Warp);
  return emit(qthread::UniformOp::create(emit, earlier))
      .equals(op.getWarps() - 1);
}

static Value lowerScratchRead(Emitter &emit, ScratchReadOp op,
                              ScratchReadOp::Adaptor in) {
  return readParcels(emit, op.getType(),
                     locateInScratch(emit, op.getType(), in.getIndex()));
}

void qgemm::addSplitKExchangeLowerings(TileLowerings &lowerings) {
  lowerings.add(lowerCreate, lowerMeet, lowerSend, lowerWait, lowerReceive,
                lowerScratchWrite, lowerScratchArrive, lowerScratchRead);
}
