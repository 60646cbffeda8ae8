//===- MoeFlags.h - The flags that make a scheme an MoE layer ---*- C++ -*-===//

#ifndef QGEMM_LIB_TOOLS_MOEFLAGS_H
#define QGEMM_LIB_TOOLS_MOEFLAGS_H

#include "OptionFlags.h"

#include "qgemm/Options/MoeOptions.h"
#include "qgemm/Options/ProblemOptions.h"
#include "qgemm/Tools/Tool.h"

namespace qgemm {

class MoeFlags {
public:
  MoeFlags();

  bool isGiven() const { return topK.isGiven(); }
  const llvm::cl::Option &getTopKFlag() const { return topK; }
  /// A given flag that needs --top-k, or nothing.
  std::string findDependent() const;
  /// The layer whose two GEMMs have that scheme, with those changes.
  llvm::Expected<Source> resolve(const Scheme &scheme,
                                 const ProblemOptions &changes) const;

private:
  NumberFlag<int64_t> topK;
  NumberFlag<int64_t> hidden;
  NumberFlag<int64_t> inner;
  MoeOptions options;
  OptionFlags optionFlags = makeFlags(options);
};

} // namespace qgemm

#endif // QGEMM_LIB_TOOLS_MOEFLAGS_H
