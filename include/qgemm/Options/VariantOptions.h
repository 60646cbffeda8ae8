//===- VariantOptions.h - Options that change a scheme ----------*- C++ -*-===//

#ifndef QGEMM_OPTIONS_VARIANTOPTIONS_H
#define QGEMM_OPTIONS_VARIANTOPTIONS_H

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Options/Option.h"

namespace qgemm {

inline constexpr std::array<ChoiceOption<ElementType>::Choice, 3> floatTypes{
    {{ElementType::BF16, "bf16", "bfloat16"},
     {ElementType::F16, "f16", "half precision"},
     {ElementType::F32, "f32", "single precision"}}};

class VariantOptions {
public:
  explicit VariantOptions(OptionList &list);

  /// One of these options that was given and needs a scheme, or null.
  const Option *findGiven() const;
  /// Changes the activations of a GEMM whose weight stays as it is.
  llvm::Error changeActivations(Problem &problem) const;
  /// Refuses an option that means nothing for `scheme`, with `k` columns.
  llvm::Expected<Variant> resolve(const Scheme &scheme, int64_t k) const;
  const ChoiceOption<ElementType> &getActivations() const { return actDtype; }

private:
  enum class Granularity : uint8_t { Tensor, Row, Block };

  llvm::Error checkFitWithoutProduct(const Scheme &scheme) const;
  llvm::Error checkFit(const Scheme &scheme) const;
  llvm::Expected<std::optional<Blocking>> resolveBlocking() const;

  ChoiceOption<ElementType> actDtype;
  ChoiceOption<ElementType> weightDtype;
  ChoiceOption<Granularity> actGranularity;
  Switch actZeroPoint;
  ChoiceOption<ElementType> actScaleDtype;
  ChoiceOption<ElementType> scaleDtype;
  NumberOption groupSize;
  ChoiceOption<Granularity> granularity;
  ChoiceOption<ZeroPoint> zeroPoint;
  Switch actOrder;
  NumberOption groupCount;
};

} // namespace qgemm

#endif // QGEMM_OPTIONS_VARIANTOPTIONS_H
