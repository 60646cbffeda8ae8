//===- RandomProblem.h - Small products of any formats ----------*- C++ -*-===//

#ifndef QGEMM_TEST_DEVICE_SIMULATOR_RANDOMPROBLEM_H
#define QGEMM_TEST_DEVICE_SIMULATOR_RANDOMPROBLEM_H

#include "qgemm/Frontend/Problem.h"

#include <random>

namespace qgemm::test {

/// The standard's distributions differ between libraries; its engines do not.
class Dice {
public:
  explicit Dice(uint64_t seed) : engine(seed) {}

  int64_t below(int64_t limit) {
    return static_cast<int64_t>(engine() % limit);
  }
  bool oneIn(int64_t count) { return below(count) == 0; }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

private:
  std::mt19937_64 engine;
};

/// Up to about `most`, and often ragged.
int64_t drawExtent(Dice &dice, int64_t most);

/// A GEMM alone.
Problem drawProblem(Dice &dice);
/// A GEMM with experts or an ending, or a gate or quantiser without one.
Problem drawLayerPart(Dice &dice);

} // namespace qgemm::test

#endif // QGEMM_TEST_DEVICE_SIMULATOR_RANDOMPROBLEM_H
