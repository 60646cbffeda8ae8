//===- Suite.h - The shapes to time -----------------------------*- C++ -*-===//

#ifndef QGEMM_BENCH_SUITE_H
#define QGEMM_BENCH_SUITE_H

#include "qgemm/Formats/Schemes.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <compare>
#include <optional>
#include <string>
#include <vector>

namespace qgemm::bench {

/// A scheme, and the direction in which its weight is multiplied.
struct Subject {
  /// Takes a scheme's name, with "-t" after it for the transposed product.
  static llvm::Expected<Subject> parse(llvm::StringRef name);
  std::string getName() const;

  const Scheme *scheme = nullptr;
  bool transposed = false;

  auto operator<=>(const Subject &) const = default;
};

/// The weight is N x K, even when it is transposed. Ordered so that shapes with
/// the same weights are neighbours.
struct Shape {
  int64_t n = 0;
  int64_t k = 0;
  int64_t m = 0;

  auto operator<=>(const Shape &) const = default;
};

/// One kernel to time.
struct Trial {
  /// With constant weights.
  Problem getProblem() const;

  Subject subject;
  Shape shape;
  /// Empty leaves it to the cost model.
  std::string schedule;
  /// The schedule's place in the cost model's ranking, if it came from there.
  std::optional<int> rank;
};

/// The subjects whose results are published.
std::vector<Subject> getPublishedSubjects();

/// The layers of a model that uses such formats, each at several values of M.
std::vector<Trial> getStandardSuite(Subject subject);

/// Reads lines of `[scheme] M N K [schedule]`, and sorts them by subject and
/// shape. A line without a scheme is taken for each of `subjects`. Empty lines
/// and those that begin with '#' are skipped. `name` appears in errors.
llvm::Expected<std::vector<Trial>> parseSuite(llvm::StringRef text,
                                              llvm::StringRef name,
                                              llvm::ArrayRef<Subject> subjects);

} // namespace qgemm::bench

#endif // QGEMM_BENCH_SUITE_H
