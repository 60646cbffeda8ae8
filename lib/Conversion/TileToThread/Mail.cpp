//===- Mail.cpp - Sending fragments across a cluster ----------------------===//
//
// A thread's registers travel four at a time, and the lanes' fours lie side by
// side, so neither end has a bank conflict.
//
//===----------------------------------------------------------------------===//

#include "Emitter.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qtile;
using hopper::barrierBytes;

static constexpr int64_t parcelRegisters = 4;

/// Where this thread's parcel that begins with register `index` lies.
static Integer getParcelAddress(Emitter &emit, Value buffer, int64_t index) {
  return emit.getLane() * (parcelRegisters * sizeof(float)) + buffer +
         index * hopper::warpThreads * sizeof(float);
}

static Value lowerCreate(Emitter &emit, MailboxCreateOp op,
                         MailboxCreateOp::Adaptor /*in*/) {
  Integer mailboxes = emit(emit.frame.sharedBase) + op.getOffsetAttr().getInt();
  emit.initBarriers(mailboxes, op.getType().getCount(), /*arrivals=*/1);
  return mailboxes;
}

static void lowerSend(Emitter &emit, SendOp /*op*/, SendOp::Adaptor in) {
  Integer barrier = emit(in.getIndex()) * barrierBytes + in.getMailboxes();
  SmallVector<Value> values = emit.unpack(in.getValue());
  for (int64_t index = 0; index < std::ssize(values);
       index += parcelRegisters) {
    Value parcel = emit.pack(ArrayRef(values).slice(index, parcelRegisters));
    qthread::StoreRemoteOp::create(
        emit, parcel, getParcelAddress(emit, in.getBuffer(), index), barrier,
        in.getRank());
  }
}

static void lowerWait(Emitter &emit, MailboxWaitOp op,
                      MailboxWaitOp::Adaptor in) {
  Integer barrier = emit(in.getIndex()) * barrierBytes + in.getMailboxes();
  emit.emitElected(
      [&] { qthread::BarrierArriveOp::create(emit, barrier, op.getBytes()); });
  qthread::BarrierWaitOp::create(emit, barrier, emit(0), /*cluster=*/true);
}

static Value lowerReceive(Emitter &emit, ReceiveOp op, ReceiveOp::Adaptor in) {
  auto parcel = VectorType::get(parcelRegisters, op.getType().getElementType());
  SmallVector<Value> values;
  for (int64_t index = 0;
       index < getRegisterType(op.getType()).getNumElements();
       index += parcelRegisters)
    values.append(emit.unpack(qthread::LoadOp::create(
        emit, parcel, getParcelAddress(emit, in.getBuffer(), index))));
  return emit.pack(values);
}

void qgemm::addMailLowerings(TileLowerings &lowerings) {
  lowerings.add(lowerCreate, lowerSend, lowerWait, lowerReceive);
}
