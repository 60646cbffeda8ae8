//===- Epilogue.h - A group's maps on fragments or runs ---------*- C++ -*-===//
//
// A kernel with a GEMM and one without emit the same scalar ops and the same
// roundings, so fusion changes no bits.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_TRANSFORMS_TILING_EPILOGUE_H
#define QGEMM_LIB_TRANSFORMS_TILING_EPILOGUE_H

#include "KernelBuilder.h"

namespace qgemm {

/// Which of a thread's values: its fragment or run, and which of the two parts
/// that a split makes of a wide tensor.
struct Slot {
  int place;
  int part = 0;
};

/// Emits the ops that a tensor depends on, each once, when it is asked for.
class Epilogue {
public:
  /// `type` is that of a slot's values.
  Epilogue(KernelBuilder &builder, mlir::Type type)
      : builder(builder), type(type) {}
  virtual ~Epilogue() = default;

  /// Values that the tensor's type holds.
  mlir::Value get(mlir::Value tensor, Slot slot);
  /// For a store, which rounds them anyway.
  mlir::Value getUnrounded(mlir::Value tensor, Slot slot);
  void define(mlir::Value tensor, Slot slot, mlir::Value values,
              bool isRounded = true);

protected:
  bool isDefined(mlir::Value tensor, Slot slot) {
    return bool(find(tensor, slot).unrounded);
  }
  /// The values of an input that was not defined, a `matmul` or a `reduce`.
  virtual mlir::Value produce(mlir::Value tensor, Slot slot) = 0;

  KernelBuilder &builder;
  FusionGroup &group = builder.group;

private:
  struct Known {
    mlir::Value unrounded;
    mlir::Value rounded;
  };

  Known &find(mlir::Value tensor, Slot slot);
  void emitSplit(SplitOp split, int place);
  mlir::Value emitMap(MapOp map, Slot slot);
  mlir::Value emitSiluMul(SiluMulOp op, int place);

  mlir::Type type;
  std::map<std::tuple<void *, int, int>, Known> known;
};

} // namespace qgemm

#endif // QGEMM_LIB_TRANSFORMS_TILING_EPILOGUE_H
