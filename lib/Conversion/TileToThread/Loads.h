//===- Loads.h - Filling a slot ---------------------------------*- C++ -*-===//

#ifndef QGEMM_LIB_CONVERSION_TILETOTHREAD_LOADS_H
#define QGEMM_LIB_CONVERSION_TILETOTHREAD_LOADS_H

#include "Emitter.h"

namespace qgemm {

/// The loads of one `ring.fill`, and how a warp makes them.
class Loads {
public:
  explicit Loads(qtile::RingFillOp fill);

  /// How often `emit` arrives at its barrier.
  int countArrivals() const { return (boxes.empty() ? 0 : 1) + lanes * warps; }

  /// Emits the loads, after `acquire` in each thread that makes one. They have
  /// all landed when the arrivals at `barrier` are complete.
  void emit(Emitter &emitter, Integer barrier,
            llvm::function_ref<void()> acquire) const;

private:
  void emitBoxes(Emitter &emitter, Integer barrier) const;
  void emitPieces(Emitter &emitter, Integer barrier) const;

  /// What TMA copies.
  llvm::SmallVector<qtile::CopyOp> boxes;
  /// What the first `lanes` lanes copy piece by piece.
  llvm::SmallVector<qtile::CopyOp> copies;
  llvm::SmallVector<qtile::GatherOp> gathers;
  int lanes = 0;
  /// Those that share the pieces.
  int warps;
};

} // namespace qgemm

#endif // QGEMM_LIB_CONVERSION_TILETOTHREAD_LOADS_H
