//===- MoeOptions.h - The options of a whole MoE layer ----------*- C++ -*-===//

#ifndef QGEMM_OPTIONS_MOEOPTIONS_H
#define QGEMM_OPTIONS_MOEOPTIONS_H

#include "qgemm/Frontend/MoeProblem.h"
#include "qgemm/Options/Option.h"

namespace qgemm {

class MoeOptions : public OptionList {
public:
  MoeOptions();

  /// One of these options that was given, or null.
  const Option *findGiven() const;
  /// Whether the first weight has rows for both a gate and an up value.
  bool isGated() const { return activation != Activation::SquaredRelu; }
  /// The layer has passed `MoeProblem::check`.
  llvm::Expected<MoeProblem> resolve(const GemmSpec &gateUp,
                                     const GemmSpec &down, int64_t topK) const;

private:
  enum class Activation : uint8_t {
    Swiglu,
    OpenAiSwiglu,
    StepSwiglu,
    Situ,
    Geglu,
    SquaredRelu,
  };

  llvm::Expected<MoeActivation> resolveActivation() const;

  ChoiceOption<Activation> activation;
  TextOption limit;
  TextOption alpha;
  TextOption beta;
  ChoiceOption<GateOrder> order;
  ChoiceOption<Weighting> weighting;
  ChoiceOption<ElementType> routerWeightDtype;
  ChoiceOption<ElementType> idDtype;
  NumberOption expertMap;
  TextOption routedScale;
  Switch shared;
  Switch unsummed;
};

} // namespace qgemm

#endif // QGEMM_OPTIONS_MOEOPTIONS_H
