//===- Interpreter.h - A kernel's ops on the rows of a sample ---*- C++ -*-===//

#ifndef QGEMM_REFERENCE_INTERPRETER_H
#define QGEMM_REFERENCE_INTERPRETER_H

#include "qgemm/Formats/Computation.h"
#include "qgemm/Formats/Quantization.h"
#include "qgemm/Reference/Intervals.h"

#include "llvm/Support/Error.h"

#include <array>
#include <map>

namespace qgemm {

class Session;
struct Reference;

/// Reads the ops after a GEMM, or of a kernel without one, from their IR. It
/// shares nothing with fusion or tiling but the parser.
class Interpreter {
public:
  /// Null for a bare GEMM.
  static llvm::Expected<std::shared_ptr<const Interpreter>>
  create(const Computation &kernel);
  ~Interpreter();

  struct Row {
    /// The outputs that are not a quantiser's, at the sampled columns.
    std::map<Operand, Intervals> stored;
    /// What the quantiser takes.
    Intervals quantized;
    /// Whether the inputs of these ops are, but for the GEMM's result.
    bool isFinite = true;
  };
  /// For `reference.rows[index]`. Any thread may call it.
  Row run(const Reference &reference, size_t index) const;

  /// The columns of a tensor that lead to `sample`, which are some of
  /// `columns`.
  std::vector<int64_t> findColumns(const std::vector<int64_t> &sample,
                                   int64_t width) const;

  /// Those of a row after any split.
  int64_t columns = 0;
  /// The longest block that is reduced, short of a row. A sample has whole
  /// ones.
  int64_t reducedBlock = 1;
  bool splits = false;
  bool isInterleaved = false;
  /// A map may make a NaN of numbers.
  bool hasMaps = false;
  /// Whether a quantiser is all that there is.
  bool onlyQuantizes = false;
  std::optional<Quantization> quantization;
  Operand codes = Operand::Out;
  /// That of the quantiser's input.
  ElementType quantizedType = ElementType::BF16;
  /// The results of a `route`, in its order.
  std::vector<Operand> routed;

private:
  Interpreter();

  std::unique_ptr<Session> session;
  std::vector<Operand> operands;
};

} // namespace qgemm

#endif // QGEMM_REFERENCE_INTERPRETER_H
