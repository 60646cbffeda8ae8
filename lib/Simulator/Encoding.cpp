//===- Encoding.cpp - Which instruction stands for an op ------------------===//

#include "Encoding.h"

#include "TensorCore.h"

#include "QThread/QThread.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <bit>

using namespace mlir;
using namespace qgemm;
using namespace qgemm::sim;

static Opcode getOpcode(qthread::Register source) {
  switch (source) {
  case qthread::Register::ThreadId:
    return Opcode::ThreadId;
  case qthread::Register::ClusterRank:
    return Opcode::ClusterRank;
  case qthread::Register::ClusterId:
    return Opcode::ClusterId;
  case qthread::Register::ClusterCount:
    return Opcode::ClusterCount;
  }
  llvm_unreachable("unknown special register");
}

static Opcode getOpcode(qthread::Scope scope) {
  switch (scope) {
  case qthread::Scope::Warp:
    return Opcode::SyncWarp;
  case qthread::Scope::Warpgroup:
    return Opcode::SyncWarpgroup;
  case qthread::Scope::Block:
    return Opcode::SyncBlock;
  case qthread::Scope::Cluster:
    return Opcode::SyncCluster;
  }
  llvm_unreachable("unknown scope");
}

static Opcode getOpcode(qthread::FenceKind kind) {
  switch (kind) {
  case qthread::FenceKind::AsyncProxy:
    return Opcode::FenceAsyncProxy;
  case qthread::FenceKind::MBarrierInit:
    return Opcode::FenceBarrierInit;
  }
  llvm_unreachable("unknown fence");
}

static std::optional<MmaType> getMmaType(Type type) {
  if (type.isSignlessInteger(8))
    return MmaType::S8;
  return TypeSwitch<Type, std::optional<MmaType>>(type)
      .Case([](Float8E4M3FNType) { return MmaType::E4M3; })
      .Case([](Float8E5M2Type) { return MmaType::E5M2; })
      .Case([](Float16Type) { return MmaType::F16; })
      .Case([](BFloat16Type) { return MmaType::BF16; })
      .Default(std::nullopt);
}

template <typename Op>
static std::optional<Encoding> encodeProduct(Op op, Opcode opcode,
                                             bool accumulates) {
  std::optional<MmaType> lhs = getMmaType(op.getLhsType());
  std::optional<MmaType> rhs = getMmaType(op.getRhsType());
  if (!lhs || !rhs)
    return std::nullopt;
  return Encoding(opcode, std::bit_cast<uint16_t>(MmaTypes{*lhs, *rhs}),
                  accumulates);
}

static Encoding getComparison(arith::CmpIPredicate predicate) {
  using enum arith::CmpIPredicate;
  switch (predicate) {
  case eq:
  case ne:
    return {Opcode::Equal, 0, predicate == ne};
  case slt:
  case sge:
    return {Opcode::LessSI, 0, predicate == sge};
  case sle:
  case sgt:
    return {Opcode::LessEqualSI, 0, predicate == sgt};
  case ult:
  case uge:
    return {Opcode::LessUI, 0, predicate == uge};
  case ule:
  case ugt:
    return {Opcode::LessEqualUI, 0, predicate == ugt};
  }
  llvm_unreachable("unknown predicate");
}

static unsigned getRelations(arith::CmpFPredicate predicate) {
  using enum arith::CmpFPredicate;
  switch (predicate) {
  case AlwaysFalse:
    return 0;
  case OEQ:
    return Same;
  case OGT:
    return Greater;
  case OGE:
    return Greater | Same;
  case OLT:
    return Less;
  case OLE:
    return Less | Same;
  case ONE:
    return Less | Greater;
  case ORD:
    return Less | Same | Greater;
  case UEQ:
    return Unordered | Same;
  case UGT:
    return Unordered | Greater;
  case UGE:
    return Unordered | Greater | Same;
  case ULT:
    return Unordered | Less;
  case ULE:
    return Unordered | Less | Same;
  case UNE:
    return Unordered | Less | Greater;
  case UNO:
    return Unordered;
  case AlwaysTrue:
    return Unordered | Less | Same | Greater;
  }
  llvm_unreachable("unknown predicate");
}

std::optional<Encoding> qgemm::sim::encodeElementwise(Operation *op) {
  auto holdsCodes = [](Type type) {
    return isa<Float8E4M3FNType, Float8E5M2Type>(getElementTypeOrSelf(type));
  };
  if (!isa<arith::BitcastOp, arith::SelectOp>(op) &&
      (llvm::any_of(op->getOperandTypes(), holdsCodes) ||
       llvm::any_of(op->getResultTypes(), holdsCodes)))
    return std::nullopt;
  return TypeSwitch<Operation *, std::optional<Encoding>>(op)
      .Case([](arith::AddIOp) { return Opcode::AddI; })
      .Case([](arith::SubIOp) { return Opcode::SubI; })
      .Case([](arith::MulIOp) { return Opcode::MulI; })
      .Case([](arith::DivUIOp) { return Opcode::DivUI; })
      .Case([](arith::RemUIOp) { return Opcode::RemUI; })
      .Case([](arith::DivSIOp) { return Opcode::DivSI; })
      .Case([](arith::RemSIOp) { return Opcode::RemSI; })
      .Case([](arith::CeilDivUIOp) { return Opcode::CeilDivUI; })
      .Case([](arith::CeilDivSIOp) { return Opcode::CeilDivSI; })
      .Case([](arith::FloorDivSIOp) { return Opcode::FloorDivSI; })
      .Case([](arith::MinSIOp) { return Opcode::MinSI; })
      .Case([](arith::MaxSIOp) { return Opcode::MaxSI; })
      .Case([](arith::MinUIOp) { return Opcode::MinUI; })
      .Case([](arith::MaxUIOp) { return Opcode::MaxUI; })
      .Case([](arith::AndIOp) { return Opcode::AndI; })
      .Case([](arith::OrIOp) { return Opcode::OrI; })
      .Case([](arith::XOrIOp) { return Opcode::XorI; })
      .Case([](qthread::LogicOp logic) {
        return Encoding(Opcode::Logic, logic.getTable());
      })
      .Case([](qthread::PermuteOp) { return Opcode::Permute; })
      .Case([](qthread::DotOp dot) {
        return dot.getHigh() ? Opcode::DotHigh : Opcode::DotLow;
      })
      .Case([](arith::ShLIOp) { return Opcode::ShLI; })
      .Case([](arith::ShRUIOp) { return Opcode::ShRUI; })
      .Case([](arith::ShRSIOp) { return Opcode::ShRSI; })
      .Case([](arith::CmpIOp compare) {
        return getComparison(compare.getPredicate());
      })
      .Case([](arith::SelectOp) { return Opcode::Select; })
      .Case([](arith::ExtSIOp) { return Opcode::ExtSI; })
      .Case([](arith::CmpFOp compare) {
        return Encoding(Opcode::CompareF, getRelations(compare.getPredicate()));
      })
      .Case([](arith::FPToSIOp) { return Opcode::FloatToSigned; })
      .Case([](qthread::ToFp8Op convert) {
        return Encoding(Opcode::ToFp8, 0,
                        isa<Float8E5M2Type>(convert.getCodeType()));
      })
      .Case([](qthread::ApproximateOp approximate) {
        return std::array{
            Opcode::Exp2, Opcode::Reciprocal, Opcode::Log2, Opcode::Sqrt,
            Opcode::Rsqrt}[static_cast<size_t>(approximate.getFunction())];
      })
      .Case([](math::AbsFOp) { return Opcode::AbsF; })
      .Case([](math::CopySignOp) { return Opcode::CopySign; })
      .Case([](arith::NegFOp) { return Opcode::NegF; })
      .Case([](arith::AddFOp) { return Opcode::AddF; })
      .Case([](arith::MulFOp) { return Opcode::MulF; })
      .Case([](arith::SubFOp) { return Opcode::SubF; })
      .Case([](arith::DivFOp) { return Opcode::DivF; })
      .Case([](arith::MinNumFOp) { return Opcode::MinNumF; })
      .Case([](arith::MaxNumFOp) { return Opcode::MaxNumF; })
      .Case(
          [](arith::MinimumFOp) { return Encoding(Opcode::MinNumF, 0, true); })
      .Case(
          [](arith::MaximumFOp) { return Encoding(Opcode::MaxNumF, 0, true); })
      .Case([](arith::UIToFPOp) { return Opcode::IntegerToFloat; })
      .Case([](arith::SIToFPOp) {
        return Encoding(Opcode::IntegerToFloat, 0, true);
      })
      .Case([](math::FmaOp) { return Opcode::Fma; })
      .Case([](arith::ExtFOp) { return Opcode::ConvertF; })
      .Case([](arith::TruncFOp truncate) {
        return truncate.getRoundingmode()
                   ? std::nullopt
                   : std::optional<Encoding>(Opcode::ConvertF);
      })
      .Case<arith::ExtUIOp, arith::TruncIOp, arith::BitcastOp, qthread::PinOp>(
          [](Operation *) { return Opcode::Copy; })
      .Default(std::nullopt);
}

std::optional<Encoding> qgemm::sim::encodeWhole(Operation *operation) {
  using namespace qthread;
  return TypeSwitch<Operation *, std::optional<Encoding>>(operation)
      .Case([](func::ReturnOp) { return Opcode::Exit; })
      .Case([](ReadOp op) { return getOpcode(op.getSource()); })
      .Case([](SharedBaseOp) { return Opcode::SharedBase; })
      .Case([](UniformOp) { return Opcode::Uniform; })
      .Case([](ShuffleOp) { return Opcode::Shuffle; })
      .Case([](qthread::ReduceOp op) {
        return Encoding(Opcode::Reduce, 0, op.getKind() == Reduction::Max);
      })
      .Case([](SyncFirstOp op) {
        return Encoding(Opcode::SyncFirst, op.getWarps());
      })
      .Case([](ElectOp) { return Opcode::Elect; })
      .Case([](SyncOp op) { return getOpcode(op.getScope()); })
      .Case([](FenceOp op) { return getOpcode(op.getKind()); })
      .Case([](SetRegistersOp op) {
        return Encoding(Opcode::SetRegisters, op.getCount(), op.getIncrease());
      })
      .Case([](GridWaitOp) { return Opcode::GridWait; })
      .Case([](LoadOp op) {
        return Encoding(Opcode::Load, 0,
                        op.getAddress().getType().isInteger(64));
      })
      .Case([](HintedLoadOp) { return Encoding(Opcode::Load, 0, true); })
      .Case([](StoreOp op) {
        return Encoding(Opcode::Store, 0,
                        op.getAddress().getType().isInteger(64));
      })
      .Case([](CountOp op) { return Encoding(Opcode::Count, op.getPeriod()); })
      .Case([](LoadMatrixOp op) {
        return Encoding(Opcode::LoadMatrix, 0, op.getTransposed());
      })
      .Case([](StoreMatrixOp op) {
        return Encoding(Opcode::StoreMatrix, 0, op.getTransposed());
      })
      .Case([](StoreRemoteOp) { return Opcode::StoreRemote; })
      .Case([](CopyAsyncOp op) {
        return Encoding(Opcode::CopyAsync, op.getBytes());
      })
      .Case([](CopyAsyncArriveOp) { return Opcode::CopyAsyncArrive; })
      .Case([](CopyAsyncCommitOp) { return Opcode::CopyAsyncCommit; })
      .Case([](CopyAsyncWaitGroupOp op) {
        return Encoding(Opcode::CopyAsyncWaitGroup, op.getPending());
      })
      .Case([](CopyAsyncWaitOp) { return Opcode::CopyAsyncWait; })
      .Case([](BarrierInitOp op) {
        return Encoding(Opcode::BarrierInit, op.getCount());
      })
      .Case([](BarrierArriveOp op) {
        return Encoding(Opcode::BarrierArrive, op.getBytes());
      })
      .Case([](BarrierArriveRemoteOp) { return Opcode::BarrierArriveRemote; })
      .Case([](BarrierWaitOp op) {
        return Encoding(Opcode::BarrierWait, 0, op.getCluster());
      })
      .Case([](BarrierTestOp) { return Opcode::BarrierTest; })
      .Case([](TmaLoadOp op) {
        return Encoding(Opcode::TmaLoad, op.getMulticast(),
                        op.getPlane() != nullptr);
      })
      .Case([](TmaStoreOp op) {
        return Encoding(Opcode::TmaStore, 0, op.getPlane() != nullptr);
      })
      .Case([](TmaCommitOp) { return Opcode::TmaCommit; })
      .Case([](TmaWaitOp op) {
        return Encoding(Opcode::TmaWait, op.getPending());
      })
      .Case([](WgmmaFenceOp) { return Opcode::WgmmaFence; })
      .Case([](MmaOp op) { return encodeProduct(op, Opcode::Mma, true); })
      .Case([](WgmmaOp op) {
        return encodeProduct(op, Opcode::Wgmma,
                             op.getAccumulator() && !op.getOverwrite());
      })
      .Case([](WgmmaCommitOp) { return Opcode::WgmmaCommit; })
      .Case([](WgmmaWaitOp op) {
        return Encoding(Opcode::WgmmaWait, op.getPending());
      })
      .Default(std::nullopt);
}
