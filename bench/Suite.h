//===- Suite.h - The shapes to time -----------------------------*- C++ -*-===//

#ifndef QGEMM_BENCH_SUITE_H
#define QGEMM_BENCH_SUITE_H

#include "qgemm/Compiler/KernelQueue.h"
#include "qgemm/Frontend/Schemes.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/JSON.h"

#include <compare>
#include <optional>
#include <string>
#include <vector>

namespace qgemm::bench {

/// A scheme, and how its product is taken.
struct Subject {
  /// Takes `scheme[-hqq][-f16][-t][-masked|-contiguous]`, then perhaps
  /// `+silu-mul` or `+silu-mul-fp8`.
  static llvm::Expected<Subject> parse(llvm::StringRef name);
  std::string getName() const;

  const Scheme *scheme = nullptr;
  bool transposed = false;
  MoeLayout moeLayout = MoeLayout::None;
  Ending ending = Ending::None;
  /// Unsigned codes less a float, as in HQQ.
  bool floatZeros = false;
  /// The output is F16, and so are 16-bit activations.
  bool f16 = false;

  auto operator<=>(const Subject &) const = default;
};

/// The weight is N x K, even when it is transposed. Without one, K is the
/// input's width and N the output's. Ordered so that shapes with the same
/// weights are neighbours.
struct Shape {
  int64_t n = 0;
  int64_t k = 0;
  int64_t experts = 1;
  /// The live rows of each expert.
  int64_t m = 0;

  auto operator<=>(const Shape &) const = default;
};

/// One kernel to time.
struct Trial {
  /// Reads the subject, the shape, and any `live_rows` and `schedule`,
  /// unchecked.
  static llvm::Expected<Trial> read(const llvm::json::Object &fields);

  /// With constant weights.
  Problem getProblem() const;
  /// The M of a launch, with any dead rows.
  int64_t countRows() const;
  /// Empty without experts.
  std::vector<int64_t> getCounts() const;
  CompileOptions getOptions() const;
  /// Fails unless the shape suits the subject.
  llvm::Error check() const;

  Subject subject;
  Shape shape;
  /// Empty leaves it to the cost model.
  std::string schedule;
  /// The schedule's place in the cost model's ranking, if it came from there.
  std::optional<int> rank;
  /// Masked experts' own counts of live rows. The shape's M is then the room
  /// that each has.
  std::vector<int64_t> liveRows = {};
  /// The architecture and the card.
  CompileOptions target = {};
};

std::vector<KernelQueue::Job> getJobs(llvm::ArrayRef<Trial> trials);

/// The layers of a model that uses such formats, each at several values of M.
std::vector<Trial> getStandardSuite(Subject subject);

/// Reads lines of `[scheme] M N K [E] [schedule]`, and sorts them by subject
/// and shape. A line without a scheme is taken for each of `subjects`. Empty
/// lines and those that begin with '#' are skipped. `name` appears in errors.
llvm::Expected<std::vector<Trial>> parseSuite(llvm::StringRef text,
                                              llvm::StringRef name,
                                              llvm::ArrayRef<Subject> subjects);

} // namespace qgemm::bench

#endif // QGEMM_BENCH_SUITE_H
