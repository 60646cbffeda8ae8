//===- QuantizerOptions.h - Options of gates and quantisers -----*- C++ -*-===//

#ifndef QGEMM_OPTIONS_QUANTIZEROPTIONS_H
#define QGEMM_OPTIONS_QUANTIZEROPTIONS_H

#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Options/Option.h"

namespace qgemm {

class QuantizerOptions {
public:
  explicit QuantizerOptions(OptionList &list);

  /// One of these options that was given, or null.
  const Option *findGiven() const;
  /// Sets the ending and changes the quantiser. Refuses an option that means
  /// nothing for `scheme`.
  llvm::Error apply(const Scheme &scheme, Variant &variant) const;

private:
  enum class Granularity : uint8_t { Group, Token, Block, Static, Tensor };
  enum class Layout : uint8_t { RowMajor, ColumnMajor, Packed, Swizzled };

  llvm::Error checkFit(const Scheme &scheme,
                       const std::optional<Quantization> &how) const;
  llvm::Error checkConflicts(const QuantizerVariant &changes) const;

  ChoiceOption<Ending> ending;
  ChoiceOption<Granularity> granularity;
  ChoiceOption<Layout> layout;
  Switch powerOfTwo;
  ChoiceOption<Recipe> recipe;
  Switch rowSums;
  Switch sumCodes;
  TextOption floor;
  TextOption ceiling;
  Switch asymmetric;
};

} // namespace qgemm

#endif // QGEMM_OPTIONS_QUANTIZEROPTIONS_H
