//===- Suite.h - The shapes to time -----------------------------*- C++ -*-===//

#ifndef QGEMM_BENCH_SUITE_H
#define QGEMM_BENCH_SUITE_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <compare>
#include <optional>
#include <string>
#include <vector>

namespace qgemm::bench {

/// Ordered so that shapes with the same weights are neighbours.
struct Shape {
  int64_t n = 0;
  int64_t k = 0;
  int64_t m = 0;

  auto operator<=>(const Shape &) const = default;
};

/// One kernel to time.
struct Trial {
  Shape shape;
  /// Empty leaves it to the cost model.
  std::string schedule;
  /// The schedule's place in the cost model's ranking, if it came from there.
  std::optional<int> rank;
};

/// Seven layers of DeepSeek-V3, each at six values of M.
std::vector<Trial> getDefaultSuite();

/// Reads lines of `M N K [schedule]`, and sorts them by shape. Empty lines and
/// those that begin with '#' are skipped. `name` appears in errors.
llvm::Expected<std::vector<Trial>> parseSuite(llvm::StringRef text,
                                              llvm::StringRef name);

} // namespace qgemm::bench

#endif // QGEMM_BENCH_SUITE_H
