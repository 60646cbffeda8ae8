//===- WarpDecoder.h - A warp's part of a weight ----------------*- C++ -*-===//

#ifndef QGEMM_LIB_CONVERSION_TILETOTHREAD_WARPDECODER_H
#define QGEMM_LIB_CONVERSION_TILETOTHREAD_WARPDECODER_H

#include "Emitter.h"

namespace qgemm {

/// A warp's 16 rows of a `decode`'s result: a square for each `wgmma`, and four
/// registers to a square.
class WarpDecoder {
public:
  WarpDecoder(Emitter &emit, qtile::DecodeOp op, qtile::DecodeOp::Adaptor in);

  /// The codes of one register, `shift` bits up each unit of `word`.
  struct Register {
    Integer word;
    int shift;
    int square;
    /// The half of the weight's square that they lie in.
    int rowHalf;
  };

  /// Loads the codes, and collects the words that `decode` makes of them.
  mlir::Value decode(llvm::function_ref<mlir::Value(const Register &)> decode);

  /// The first row and column in the weight of a square.
  std::pair<Integer, Integer> locateSquare(Integer square);

  /// The row of the tile `factor` that applies to `square`, unless the weight
  /// is transposed.
  int64_t getSegment(mlir::Value factor, int square);

  /// The address of `factor`'s entry for the weight's row `row + below`.
  Integer locateFactor(mlir::Value factor, Integer segment, Integer row,
                       int64_t below);

  int countSquares() const { return squares; }

private:
  /// Each thread's word of `total` matrices. `locate` gives the row and the
  /// column in the tile of a line of matrix `done + index`.
  llvm::SmallVector<mlir::Value>
  loadMatrices(int total, llvm::function_ref<std::pair<Integer, Integer>(
                              Integer line, Integer index, int done)>
                              locate);
  /// These give the words of each square in turn, each square's from bit 0.
  llvm::SmallVector<mlir::Value> loadWholeSquares();
  llvm::SmallVector<mlir::Value> loadSquaresOfBricks();
  /// The words of a row of squares, from its matrix `first` on.
  llvm::SmallVector<mlir::Value> loadStream(int first);
  /// Moves the stream in each half of `low` and `high` down by `shift` bits.
  Integer funnel(Integer low, Integer high, Integer shift);

  Emitter &emit;
  qtile::DecodeOp op;
  qtile::DecodeOp::Adaptor in;
  FragmentOrder order;
  int squares;
};

/// A `decode` of e2m1 to e5m2.
mlir::Value decodeFolded(Emitter &emit, qtile::DecodeOp op,
                         qtile::DecodeOp::Adaptor in);

/// A `decode` of integers to 8-bit values.
mlir::Value decodeBytes(Emitter &emit, qtile::DecodeOp op,
                        qtile::DecodeOp::Adaptor in);

} // namespace qgemm

#endif // QGEMM_LIB_CONVERSION_TILETOTHREAD_WARPDECODER_H
