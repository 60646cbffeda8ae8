//===- ExpertFlags.h - The flags that share rows among experts --*- C++ -*-===//

#ifndef QGEMM_LIB_TOOLS_EXPERTFLAGS_H
#define QGEMM_LIB_TOOLS_EXPERTFLAGS_H

#include "qgemm/Formats/Schemes.h"
#include "qgemm/Tools/Tool.h"

namespace qgemm {

class ExpertFlags {
public:
  ExpertFlags();

  /// One of the flags that change a scheme, if any was given.
  const llvm::cl::Option *findGiven() const;
  const llvm::cl::Option &getLiveRowsFlag() const { return liveRows; }

  llvm::Error apply(const Scheme &scheme, Variant &variant) const;
  /// The least M that holds the live rows that were given.
  llvm::Expected<int64_t> countNeededRows(const Problem &problem) const;
  /// Each expert's live rows, as given or else drawn. Empty without experts.
  llvm::Expected<std::vector<int64_t>>
  getCounts(const Problem &problem, int64_t m, uint64_t seed) const;

private:
  /// Empty if none were given, or `problem` has no experts.
  llvm::Expected<std::vector<int64_t>>
  parseCounts(const Problem &problem) const;

  NumberFlag<int64_t> experts;
  Flag<bool> contiguous;
  Flag<std::string> liveRows;
};

} // namespace qgemm

#endif // QGEMM_LIB_TOOLS_EXPERTFLAGS_H
