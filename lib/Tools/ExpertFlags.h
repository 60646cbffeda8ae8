//===- ExpertFlags.h - The flag that gives experts their rows ---*- C++ -*-===//

#ifndef QGEMM_LIB_TOOLS_EXPERTFLAGS_H
#define QGEMM_LIB_TOOLS_EXPERTFLAGS_H

#include "qgemm/Formats/Signature.h"
#include "qgemm/Tools/Tool.h"

namespace qgemm {

class ExpertFlags {
public:
  ExpertFlags();

  const llvm::cl::Option &getLiveRowsFlag() const { return liveRows; }

  /// The least M that holds the live rows that were given.
  llvm::Expected<int64_t> countNeededRows(const Signature &signature) const;
  /// Each expert's live rows, as given or else drawn. Empty without experts.
  llvm::Expected<std::vector<int64_t>>
  getCounts(const Signature &signature, int64_t m, uint64_t seed) const;

private:
  /// Empty if none were given, or `signature` has no experts.
  llvm::Expected<std::vector<int64_t>>
  parseCounts(const Signature &signature) const;

  Flag<std::string> liveRows;
};

} // namespace qgemm

#endif // QGEMM_LIB_TOOLS_EXPERTFLAGS_H
