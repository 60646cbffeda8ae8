//===- Patterns.h - A config's regular expressions --------------*- C++ -*-===//

#ifndef QGEMM_LIB_CHECKPOINT_PATTERNS_H
#define QGEMM_LIB_CHECKPOINT_PATTERNS_H

#include "Config.h"

#include "llvm/ADT/StringSet.h"

#include <memory>

namespace qgemm {

/// A list of compressed-tensors' targets. It may name every layer of a model.
struct Targets {
  llvm::StringSet<> names;
  /// Sorted, and without their "re:".
  std::vector<llvm::StringRef> patterns;
  /// Those of the names that may be a class's, in lower case.
  std::vector<std::string> classes;
};

/// Compiles each pattern and each list once. Several threads may use it at
/// once.
class Patterns {
public:
  Patterns();
  ~Patterns();

  /// As Python's `re.match`. Refuses syntax that would mean something else.
  llvm::Expected<bool> matches(llvm::StringRef pattern,
                               llvm::StringRef name) const;
  llvm::Expected<const Targets &> getTargets(Settings settings,
                                             llvm::StringRef key) const;
  /// Those keys of `settings` that are no plain names, as they were ordered.
  llvm::ArrayRef<llvm::StringRef> getPatternKeys(const Config &config,
                                                 Settings settings) const;

private:
  struct Cache;
  std::unique_ptr<Cache> cache;
};

} // namespace qgemm

#endif // QGEMM_LIB_CHECKPOINT_PATTERNS_H
