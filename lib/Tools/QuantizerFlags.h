//===- QuantizerFlags.h - The flags for gates and quantisers ----*- C++ -*-===//

#ifndef QGEMM_LIB_TOOLS_QUANTIZERFLAGS_H
#define QGEMM_LIB_TOOLS_QUANTIZERFLAGS_H

#include "qgemm/Formats/Schemes.h"
#include "qgemm/Tools/Tool.h"

namespace qgemm {

class QuantizerFlags {
public:
  QuantizerFlags();

  /// One of these flags that was given, or null.
  const llvm::cl::Option *findGiven() const;
  /// Sets the ending and changes the quantiser. Refuses a flag that means
  /// nothing for `scheme`.
  llvm::Error apply(const Scheme &scheme, Variant &variant) const;

private:
  enum class Granularity : uint8_t { Group, Token, Block, Static };
  enum class Layout : uint8_t { RowMajor, ColumnMajor, Packed, Swizzled };

  llvm::Error checkFit(const Scheme &scheme,
                       const std::optional<Quantization> &how) const;
  llvm::Error checkConflicts(const QuantizerVariant &changes) const;

  Flag<Ending> ending;
  Flag<Granularity> granularity;
  Flag<Layout> layout;
  Flag<bool> powerOfTwo;
  Flag<Recipe> recipe;
  Flag<bool> rowSums;
};

} // namespace qgemm

#endif // QGEMM_LIB_TOOLS_QUANTIZERFLAGS_H
