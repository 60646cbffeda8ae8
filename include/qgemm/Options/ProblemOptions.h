//===- ProblemOptions.h - The options that shape a problem ------*- C++ -*-===//

#ifndef QGEMM_OPTIONS_PROBLEMOPTIONS_H
#define QGEMM_OPTIONS_PROBLEMOPTIONS_H

#include "qgemm/Options/QuantizerOptions.h"
#include "qgemm/Options/VariantOptions.h"

#include <map>

namespace qgemm {

llvm::Expected<const Scheme *> parseScheme(llvm::StringRef name);

class ProblemOptions : public OptionList {
public:
  ProblemOptions();

  /// The scheme's problem, as `Scheme::getProblem` takes its sizes. Its weights
  /// are constant.
  llvm::Expected<Problem> resolve(const Scheme &scheme, int64_t n,
                                  int64_t k) const;
  /// Changes a problem that came from no scheme, but for `--align`. Refuses the
  /// options that need one.
  llvm::Error apply(Problem &problem) const;
  /// What `--align` asks of the operands of `signature`.
  llvm::Expected<std::map<Operand, int>>
  getAlignments(const Signature &signature) const;
  /// A given option other than `--align`, or null.
  const Option *findGivenChange() const;
  /// The same, ignoring them.
  llvm::Error change(Problem &problem, llvm::StringRef scheme = "") const;

  /// Refuses the options that would change a weight that is already stored.
  /// `guests` may have joined this list, and are not judged.
  llvm::Error
  checkFitsStoredWeight(llvm::ArrayRef<const Option *> guests) const;
  std::optional<ElementType> getActivations() const {
    return variant.getActivations().getIfGiven();
  }

  /// A given option that leaves every operand as it is, or null.
  const Option *findGivenArithmetic() const;
  /// Any other given option, or null.
  const Option *findGivenFormat() const;
  /// A given option that the two GEMMs of an MoE layer cannot share, or null.
  const Option *findGivenForOneGemm() const;

private:
  /// That of the option which is set, or else `otherwise`.
  llvm::Expected<MoeLayout> getLayout(MoeLayout otherwise) const;
  llvm::Error addExperts(const Scheme &scheme, Variant &changes) const;

  VariantOptions variant;
  QuantizerOptions quantizer;
  NumberOption experts;
  Switch masked;
  Switch contiguous;
  Switch ragged;
  /// These need no scheme.
  Switch transposed;
  ChoiceOption<ElementType> outDtype;
  Switch bias;
  ChoiceOption<ElementType> biasDtype;
  NumberOption rowOrigin;
  NumberOption columnOrigin;
  TextOption align;
  Switch fastAccumulation;
  Switch batchInvariant;
};

} // namespace qgemm

#endif // QGEMM_OPTIONS_PROBLEMOPTIONS_H
