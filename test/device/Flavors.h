//===- Flavors.h - The formats that tests take ------------------*- C++ -*-===//

#ifndef QGEMM_TEST_DEVICE_FLAVORS_H
#define QGEMM_TEST_DEVICE_FLAVORS_H

#include "Harness.h"

namespace qgemm::test {

/// A scheme as one kind of checkpoint uses it, forward or transposed.
struct Flavor {
  /// With a constant weight of `rows` x `columns`.
  Problem getProblem(int64_t rows, int64_t columns) const;

  std::string name;
  llvm::StringRef scheme;
  Variant variant;
};

inline std::ostream &operator<<(std::ostream &stream, const Flavor &flavor) {
  return stream << flavor.name;
}

/// Together they have each kind of code, zero point, block and scale.
std::vector<Flavor> getFlavors();

/// Tests of this suite run for each flavor.
class EachFlavor : public testing::TestWithParam<Flavor> {
protected:
  static Problem getProblem(int64_t rows, int64_t columns) {
    return GetParam().getProblem(rows, columns);
  }
};

/// The same, for tests that are worth running under compute-sanitizer.
class RaggedFlavor : public EachFlavor {};

/// Together they have each kind of gate, code, block, scale and recipe.
std::vector<Flavor> getForms();

/// Tests of this suite run for each form of a kernel with no GEMM.
class EachForm : public testing::TestWithParam<Flavor> {
protected:
  /// With an output of `columns`, or of one more if it needs an even count.
  static Problem getProblem(int64_t columns,
                            ElementType type = ElementType::BF16);
};
class RaggedForm : public EachForm {};

/// The operands that a caller passes to the kernel, but for scratch space.
std::vector<Operand> getPassedOperands(const Computation &kernel);

Problem dropActOrder(Problem problem);

/// Makes A the identity, or as much of it as fits.
void setIdentity(const Operands &operands);

} // namespace qgemm::test

#endif // QGEMM_TEST_DEVICE_FLAVORS_H
