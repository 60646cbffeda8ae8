//===- Encoding.h - Which instruction stands for an op ----------*- C++ -*-===//

#ifndef QGEMM_LIB_SIMULATOR_ENCODING_H
#define QGEMM_LIB_SIMULATOR_ENCODING_H

#include "Program.h"

#include <optional>

namespace qgemm::sim {

/// An opcode with the immediates that `Opcode` lists for it.
struct Encoding {
  Encoding(Opcode opcode, uint64_t value = 0, bool flag = false)
      : opcode(opcode), value(value), flag(flag) {}

  Opcode opcode;
  uint64_t value;
  bool flag;
};

/// For the ops that apply one instruction to each element.
std::optional<Encoding> encodeElementwise(mlir::Operation *op);

/// For the ops that are one instruction, whatever their vectors' lengths.
std::optional<Encoding> encodeWhole(mlir::Operation *operation);

} // namespace qgemm::sim

#endif // QGEMM_LIB_SIMULATOR_ENCODING_H
