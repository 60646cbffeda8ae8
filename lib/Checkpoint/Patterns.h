//===- Patterns.h - A config's regular expressions --------------*- C++ -*-===//

#ifndef QGEMM_LIB_CHECKPOINT_PATTERNS_H
#define QGEMM_LIB_CHECKPOINT_PATTERNS_H

#include "llvm/Support/Error.h"

#include <memory>

namespace qgemm {

/// Compiles each pattern once. Several threads may use it at once.
class Patterns {
public:
  Patterns();
  ~Patterns();

  /// As Python's `re.match`. Refuses syntax that would mean something else.
  llvm::Expected<bool> matches(llvm::StringRef pattern,
                               llvm::StringRef name) const;

private:
  struct Cache;
  std::unique_ptr<Cache> cache;
};

} // namespace qgemm

#endif // QGEMM_LIB_CHECKPOINT_PATTERNS_H
