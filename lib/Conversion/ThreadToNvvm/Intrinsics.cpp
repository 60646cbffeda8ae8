//===- Intrinsics.cpp - Ops that NVVM has ---------------------------------===//

#include "NvvmEmitter.h"
#include "QThread/QThread.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace qgemm;
using namespace qgemm::qthread;
using NVVM::NVVMMemorySpace;

static constexpr int64_t allLanes = -1;

static Value toPointer(NvvmEmitter &emit, Value address,
                       NVVMMemorySpace space) {
  auto type = emit.getType<LLVM::LLVMPointerType>(static_cast<unsigned>(space));
  return LLVM::IntToPtrOp::create(emit, type, address);
}

static Value toPointer(NvvmEmitter &emit, Value address) {
  return toPointer(emit, address,
                   address.getType().isInteger(32) ? NVVMMemorySpace::Shared
                                                   : NVVMMemorySpace::Global);
}

template <typename From, typename To>
static void lowerBare(NvvmEmitter &emit, From /*op*/,
                      typename From::Adaptor /*in*/) {
  To::create(emit);
}

template <typename From, NVVM::GridDepActionKind Action>
static void lowerGridControl(NvvmEmitter &emit, From /*op*/,
                             typename From::Adaptor /*in*/) {
  NVVM::GriddepcontrolOp::create(emit, Action);
}

//===----------------------------------------------------------------------===//
// Threads
//===----------------------------------------------------------------------===//

static Value lowerRead(NvvmEmitter &emit, ReadOp op, ReadOp::Adaptor /*in*/) {
  // Not every architecture has the registers of clusters.
  bool isClustered = op->getParentOfType<FunctionOpInterface>()->hasAttr(
      NVVM::NVVMDialect::getClusterDimAttrName());
  switch (op.getSource()) {
  case Register::ThreadId:
    return NVVM::ThreadIdXOp::create(emit, op.getType());
  case Register::ClusterRank:
    return NVVM::ClusterId::create(emit, op.getType());
  case Register::ClusterId:
    if (!isClustered)
      return NVVM::BlockIdXOp::create(emit, op.getType());
    return NVVM::ClusterIdXOp::create(emit, op.getType());
  case Register::ClusterCount:
    if (!isClustered)
      return NVVM::GridDimXOp::create(emit, op.getType());
    return NVVM::ClusterDimXOp::create(emit, op.getType());
  }
  llvm_unreachable("unknown register");
}

static Value lowerSharedBase(NvvmEmitter &emit, SharedBaseOp op,
                             SharedBaseOp::Adaptor /*in*/) {
  return LLVM::PtrToIntOp::create(
      emit, op.getType(), LLVM::AddressOfOp::create(emit, emit.sharedMemory));
}

static Value shuffle(NvvmEmitter &emit, Value value, Value lane) {
  Value mask = emit.getConstant(allLanes);
  Value lastLane = emit.getConstant(31);
  return NVVM::ShflOp::create(emit, value.getType(), mask, value, lane,
                              lastLane, NVVM::ShflKind::idx,
                              /*return_value_and_is_valid=*/nullptr);
}

static Value lowerUniform(NvvmEmitter &emit, UniformOp /*op*/,
                          UniformOp::Adaptor in) {
  return shuffle(emit, in.getValue(), emit.getConstant(0));
}

static Value lowerShuffle(NvvmEmitter &emit, ShuffleOp /*op*/,
                          ShuffleOp::Adaptor in) {
  return shuffle(emit, in.getValue(), in.getLane());
}

static Value lowerReduce(NvvmEmitter &emit, ReduceOp op, ReduceOp::Adaptor in) {
  return NVVM::ReduxOp::create(emit, op.getType(), in.getValue(),
                               op.getKind() == Reduction::Add
                                   ? NVVM::ReduxKind::ADD
                                   : NVVM::ReduxKind::UMAX,
                               emit.getConstant(allLanes));
}

static Value lowerElect(NvvmEmitter &emit, ElectOp op,
                        ElectOp::Adaptor /*in*/) {
  return NVVM::ElectSyncOp::create(emit, op.getType(), /*membermask=*/Value());
}

/// Barrier 0 is the block's, 1 that of its first warps, and each warpgroup has
/// one of the rest.
static void meet(NvvmEmitter &emit, Value barrier, int64_t warps) {
  NVVM::BarrierOp::create(emit, /*res=*/Type(), barrier,
                          emit.getConstant(32 * warps), /*reductionOp=*/nullptr,
                          /*reductionPredicate=*/nullptr);
}

static void lowerSync(NvvmEmitter &emit, SyncOp op, SyncOp::Adaptor /*in*/) {
  switch (op.getScope()) {
  case Scope::Warp:
    NVVM::SyncWarpOp::create(emit, emit.getConstant(allLanes));
    return;
  case Scope::Warpgroup: {
    Value thread = NVVM::ThreadIdXOp::create(emit, emit.getI32Type());
    Value index = LLVM::UDivOp::create(emit, thread, emit.getConstant(128));
    meet(emit, LLVM::AddOp::create(emit, index, emit.getConstant(2)), 4);
    return;
  }
  case Scope::Block:
    NVVM::Barrier0Op::create(emit);
    return;
  case Scope::Cluster:
    NVVM::ClusterArriveRelaxedOp::create(emit, /*aligned=*/emit.getUnitAttr());
    NVVM::ClusterWaitOp::create(emit, /*aligned=*/emit.getUnitAttr());
    return;
  }
}

static void lowerSyncFirst(NvvmEmitter &emit, SyncFirstOp op,
                           SyncFirstOp::Adaptor /*in*/) {
  meet(emit, emit.getConstant(1), op.getWarps());
}

static void lowerFence(NvvmEmitter &emit, FenceOp op, FenceOp::Adaptor /*in*/) {
  if (op.getKind() == FenceKind::MBarrierInit)
    NVVM::FenceMbarrierInitOp::create(emit);
  else
    NVVM::FenceProxyOp::create(
        emit, NVVM::ProxyKind::async_shared,
        emit.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}

static void lowerSetRegisters(NvvmEmitter &emit, SetRegistersOp op,
                              SetRegistersOp::Adaptor /*in*/) {
  NVVM::SetMaxRegisterOp::create(emit, op.getCount(),
                                 op.getIncrease()
                                     ? NVVM::SetMaxRegisterAction::increase
                                     : NVVM::SetMaxRegisterAction::decrease);
}

//===----------------------------------------------------------------------===//
// Memory and barriers
//===----------------------------------------------------------------------===//

static Value lowerLoad(NvvmEmitter &emit, LoadOp op, LoadOp::Adaptor in) {
  return LLVM::LoadOp::create(emit, op.getType(),
                              toPointer(emit, in.getAddress()),
                              getByteSize(op.getType()));
}

// LLVM would store the low bits of a wider register. If that holds a float,
// ptxas 13 converts its value instead.
static Value keepNarrow(NvvmEmitter &emit, Value value) {
  Type type = value.getType();
  if (!type.isInteger(8) && !type.isInteger(16))
    return value;
  Type half = emit.getI16Type();
  if (type != half)
    value = LLVM::ZExtOp::create(emit, half, value);
  Value held = emit.emitPtx("", "=h,0", value, half);
  return type == half ? held : LLVM::TruncOp::create(emit, type, held);
}

static void lowerStore(NvvmEmitter &emit, StoreOp op, StoreOp::Adaptor in) {
  Value value = keepNarrow(emit, in.getValue());
  LLVM::StoreOp::create(emit, value, toPointer(emit, in.getAddress()),
                        getByteSize(op.getValue().getType()));
}

static Value lowerLoadMatrix(NvvmEmitter &emit, LoadMatrixOp op,
                             LoadMatrixOp::Adaptor in) {
  int64_t count = op.getType().getNumElements();
  Type word = emit.getI32Type();
  Type fields = count == 1
                    ? word
                    : LLVM::LLVMStructType::getLiteral(
                          emit.getContext(), SmallVector<Type>(count, word));
  Value registers = NVVM::LdMatrixOp::create(
      emit, fields, toPointer(emit, in.getAddress()), count,
      op.getTransposed() ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      emit.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
      NVVM::LdStMatrixEltType::B16);
  return emit.collectFields(registers, op.getType());
}

static void lowerStoreMatrix(NvvmEmitter &emit, StoreMatrixOp op,
                             StoreMatrixOp::Adaptor in) {
  SmallVector<Value> registers;
  for (int32_t first = 0; first < op.getValues().getType().getNumElements();
       first += 2) {
    Value pair = LLVM::ShuffleVectorOp::create(
        emit, in.getValues(), in.getValues(), ArrayRef{first, first + 1});
    registers.push_back(LLVM::BitcastOp::create(emit, emit.getI32Type(), pair));
  }
  NVVM::StMatrixOp::create(emit, toPointer(emit, in.getAddress()), registers,
                           op.getTransposed() ? NVVM::MMALayout::col
                                              : NVVM::MMALayout::row,
                           emit.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
                           NVVM::LdStMatrixEltType::B16);
}

static void lowerCopyAsync(NvvmEmitter &emit, CopyAsyncOp op,
                           CopyAsyncOp::Adaptor in) {
  Value destination = toPointer(emit, in.getDestination());
  // Only the widest copies can pass L1 by.
  NVVM::CpAsyncOp::create(emit, destination, toPointer(emit, in.getSource()),
                          op.getBytes(),
                          op.getBytes() == 16 ? NVVM::LoadCacheModifierKind::CG
                                              : NVVM::LoadCacheModifierKind::CA,
                          in.getValidBytes());
}

static void lowerCopyAsyncWaitGroup(NvvmEmitter &emit, CopyAsyncWaitGroupOp op,
                                    CopyAsyncWaitGroupOp::Adaptor /*in*/) {
  NVVM::CpAsyncWaitGroupOp::create(emit, op.getPending());
}

static void lowerCopyAsyncArrive(NvvmEmitter &emit, CopyAsyncArriveOp /*op*/,
                                 CopyAsyncArriveOp::Adaptor in) {
  NVVM::CpAsyncMBarrierArriveOp::create(emit, toPointer(emit, in.getBarrier()),
                                        /*noinc=*/true);
}

static void lowerBarrierInit(NvvmEmitter &emit, BarrierInitOp op,
                             BarrierInitOp::Adaptor in) {
  Value barrier = toPointer(emit, in.getBarrier());
  NVVM::MBarrierInitOp::create(emit, barrier, emit.getConstant(op.getCount()),
                               /*predicate=*/Value());
}

static void lowerBarrierArrive(NvvmEmitter &emit, BarrierArriveOp op,
                               BarrierArriveOp::Adaptor in) {
  Value barrier = toPointer(emit, in.getBarrier());
  if (op.getBytes() == 0) {
    NVVM::MBarrierArriveOp::create(emit, /*res=*/Type(), barrier,
                                   /*count=*/Value(), NVVM::MemScopeKind::CTA,
                                   /*relaxed=*/false);
    return;
  }
  Value bytes = emit.getConstant(op.getBytes());
  if (in.getMissing())
    bytes = LLVM::SubOp::create(emit, bytes, in.getMissing());
  NVVM::MBarrierArriveExpectTxOp::create(
      emit, /*res=*/Type(), barrier, bytes, NVVM::MemScopeKind::CTA,
      /*relaxed=*/false, /*predicate=*/Value());
}

//===----------------------------------------------------------------------===//
// Tensor memory accelerator
//===----------------------------------------------------------------------===//

static void lowerPrefetchMap(NvvmEmitter &emit, TmaPrefetchMapOp /*op*/,
                             TmaPrefetchMapOp::Adaptor in) {
  NVVM::PrefetchOp::create(emit, /*cacheLevel=*/nullptr,
                           /*evictPriority=*/nullptr, in.getMap(),
                           /*predicate=*/Value(), /*tensormap=*/true);
}

template <typename Adaptor>
static SmallVector<Value> getCoordinates(Adaptor in) {
  SmallVector<Value> coordinates{in.getColumn(), in.getRow()};
  if (in.getPlane())
    coordinates.push_back(in.getPlane());
  return coordinates;
}

static void lowerTmaLoad(NvvmEmitter &emit, TmaLoadOp op,
                         TmaLoadOp::Adaptor in) {
  Value destination =
      toPointer(emit, in.getDestination(), NVVMMemorySpace::SharedCluster);
  Value barrier = toPointer(emit, in.getBarrier());
  Value mask = op.getMulticast() != 0 ? emit.getConstant(op.getMulticast(), 16)
                                      : Value();
  Value hint = op.getEvictFirst() ? emit.getEvictFirst() : Value();
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      emit, destination, in.getMap(), getCoordinates(in), barrier,
      /*im2colOffsets=*/ValueRange(), mask, hint, NVVM::TMALoadMode::TILE,
      /*isCTAOnly=*/false,
      /*group=*/nullptr, /*predicate=*/Value());
}

static void lowerTmaStore(NvvmEmitter &emit, TmaStoreOp /*op*/,
                          TmaStoreOp::Adaptor in) {
  NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
      emit, in.getMap(), toPointer(emit, in.getSource()), getCoordinates(in),
      /*l2CacheHint=*/Value(), NVVM::TMAStoreMode::TILE, /*predicate=*/Value());
}

static void lowerTmaWait(NvvmEmitter &emit, TmaWaitOp op,
                         TmaWaitOp::Adaptor /*in*/) {
  NVVM::CpAsyncBulkWaitGroupOp::create(emit, op.getPending(),
                                       /*read=*/emit.getUnitAttr());
}

void qgemm::addIntrinsicLowerings(NvvmLowerings &lowerings) {
  using NVVM::GridDepActionKind;
  lowerings.add(
      lowerRead, lowerSharedBase, lowerUniform, lowerShuffle, lowerReduce,
      lowerElect, lowerSync, lowerSyncFirst, lowerFence, lowerSetRegisters,
      lowerGridControl<GridWaitOp, GridDepActionKind::wait>,
      lowerGridControl<GridLaunchNextOp, GridDepActionKind::launch_dependents>,
      lowerLoad, lowerStore, lowerLoadMatrix, lowerStoreMatrix, lowerCopyAsync,
      lowerCopyAsyncWaitGroup,
      lowerBare<CopyAsyncCommitOp, NVVM::CpAsyncCommitGroupOp>,
      lowerCopyAsyncArrive, lowerBarrierInit, lowerBarrierArrive,
      lowerPrefetchMap, lowerTmaLoad, lowerTmaStore, lowerTmaWait,
      lowerBare<TmaCommitOp, NVVM::CpAsyncBulkCommitGroupOp>,
      lowerBare<WgmmaFenceOp, NVVM::WgmmaFenceAlignedOp>,
      lowerBare<WgmmaCommitOp, NVVM::WgmmaGroupSyncAlignedOp>);
}
