//===- RandomEpilogue.h - Epilogues drawn from a seed -----------*- C++ -*-===//

#ifndef QGEMM_TEST_DEVICE_RANDOMEPILOGUE_H
#define QGEMM_TEST_DEVICE_RANDOMEPILOGUE_H

#include "Simulator/RandomProblem.h"

namespace qgemm::test {

/// `gemm`, and then maps with operands of every kind; perhaps also a split, a
/// norm and a quantiser. Its values stay finite. N is even.
Source drawEpilogue(Dice &dice, const Problem &gemm);
/// One that reduces blocks of columns, or an operand's short rows. N is a
/// multiple of 32.
Source drawReductions(Dice &dice, const Problem &gemm);

} // namespace qgemm::test

#endif // QGEMM_TEST_DEVICE_RANDOMEPILOGUE_H
