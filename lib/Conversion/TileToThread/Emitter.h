//===- Emitter.h - Builds what one thread does ------------------*- C++ -*-===//

#ifndef QGEMM_LIB_CONVERSION_TILETOTHREAD_EMITTER_H
#define QGEMM_LIB_CONVERSION_TILETOTHREAD_EMITTER_H

#include "../Lowerings.h"
#include "Frame.h"
#include "QTile/QTile.h"
#include "qgemm/Schedule/Hardware.h"
#include "qgemm/Transforms/Integer.h"

namespace qgemm {

/// Where a thread's register lies in a 64 x n fragment, relative to its first.
struct RegisterPlace {
  explicit RegisterPlace(int64_t index)
      : half(index / 2 % 2), slot(index / 4 * 2 + index % 2) {}

  int64_t getRow() const { return 8 * half; }
  int64_t getColumn() const { return slot / 2 * 8 + slot % 2; }

  /// Which of the thread's two rows, and which of its n / 4 columns. These are
  /// the registers of 64 x 1 and 1 x n fragments.
  int64_t half;
  int64_t slot;
};

/// The registers that a thread holds of `fragment`.
mlir::VectorType getRegisterType(qtile::FragmentType fragment);

class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  Emitter(mlir::Location location, mlir::ConversionPatternRewriter &rewriter,
          Frame &frame)
      : ImplicitLocOpBuilder(location, rewriter), frame(frame),
        rewriter(rewriter) {}

  /// Wraps a value or a constant for arithmetic.
  Integer operator()(mlir::Value value) { return {*this, value}; }
  Integer operator()(int64_t constant) { return {*this, constant}; }

  /// What an operand of a nested op has become.
  Integer getLowered(mlir::Value value) {
    return {*this, rewriter.getRemappedValue(value)};
  }

  Integer getLane() { return {*this, lane}; }
  /// Keeps LLVM from lifting this op's addresses out of the loop over tiles,
  /// where they would take the sums' registers.
  void pinLane();
  /// The first of the warp's 16 rows of a fragment.
  Integer getWarpRow();
  /// The place of the thread's first register in a fragment.
  Integer getThreadRow();
  Integer getThreadColumn();

  /// The address of an element of the tile at `base`, `below` rows further
  /// down. That is a multiple of 8, and so only an offset, whatever the
  /// swizzle.
  Integer getSharedAddress(qtile::SharedType tile, Integer base, Integer row,
                           Integer column, int64_t below = 0);
  /// The address of the entry for `element + distance`, in a row of `tile` that
  /// begins at `segment` and has one entry for each `step` elements.
  static Integer getEntryAddress(qtile::SharedType tile, Integer segment,
                                 Integer element, int64_t distance,
                                 int64_t step);
  /// Which of its stack `matrix` is; null if it is not in one.
  mlir::Value getPlane(mlir::Value matrix);
  /// The address of an element of `matrix`. `column` may be negative.
  Integer getGlobalAddress(mlir::Value matrix, Integer row, Integer column);
  /// A side of `matrix`, which is M if it is dynamic and not clipped.
  Integer getExtent(mlir::Value matrix, unsigned axis);

  /// What `body` makes if `condition` holds, and otherwise zero.
  mlir::Value emitOrZero(mlir::Type type, mlir::Value condition,
                         llvm::function_ref<mlir::Value()> body);
  /// What `rare` makes if `condition` holds, and otherwise what `usual` does.
  /// It stays a branch, so that it costs next to nothing when it is not taken.
  mlir::Value emitRarely(mlir::Type type, mlir::Value condition,
                         llvm::function_ref<mlir::Value()> rare,
                         llvm::function_ref<mlir::Value()> usual);
  /// The `type` at `address`, or zero unless `isInside`.
  mlir::Value loadOrZero(mlir::Type type, mlir::Value address,
                         mlir::Value isInside);
  /// Where `column` of `matrix` leads in an `order`, which may be null, and
  /// whether that is inside the matrix.
  std::pair<Integer, Integer> findColumn(mlir::Value matrix, mlir::Value order,
                                         Integer column);

  /// An FP32 constant.
  mlir::Value getReal(float value);
  /// The bits of an FP32 value, and the reverse.
  Integer toBits(mlir::Value real);
  mlir::Value fromBits(mlir::Value bits);

  llvm::SmallVector<mlir::Value> unpack(mlir::Value vector);
  mlir::Value pack(mlir::ValueRange elements);
  /// Repeats a row's or a column's value for each register of `full` in it.
  mlir::Value expand(qtile::FragmentType type, mlir::Value registers,
                     qtile::FragmentType full);

  /// Has one thread of the block initialise `count` neighbouring barriers.
  void initBarriers(Integer first, int count, uint32_t arrivals);

  /// Emits `body` for one lane of the warp, always the same.
  void emitElected(llvm::function_ref<void()> body);
  /// Emits `body` for `first`, `first + step` and so on, below `end`.
  void emitLoop(Integer first, Integer::Other end, Integer::Other step,
                llvm::function_ref<void(Integer)> body);

  Frame &frame;

private:
  mlir::ConversionPatternRewriter &rewriter;
  mlir::Value lane = frame.lane;
};

using TileLowerings = Lowerings<Emitter, Frame>;

void addMathLowerings(TileLowerings &lowerings);
void addDecodeLowerings(TileLowerings &lowerings);
void addExpertLowerings(TileLowerings &lowerings);
void addRunLowerings(TileLowerings &lowerings);
void addElementwiseLowerings(TileLowerings &lowerings);
void addInputLowerings(TileLowerings &lowerings);
void addRingLowerings(TileLowerings &lowerings);
void addStoreLowerings(TileLowerings &lowerings);
void addSplitKExchangeLowerings(TileLowerings &lowerings);
void addTableLowerings(TileLowerings &lowerings);
void addOrderLowerings(TileLowerings &lowerings);
void addCpAsyncLowerings(TileLowerings &lowerings);
void addProductLowerings(TileLowerings &lowerings);

} // namespace qgemm

#endif // QGEMM_LIB_CONVERSION_TILETOTHREAD_EMITTER_H
