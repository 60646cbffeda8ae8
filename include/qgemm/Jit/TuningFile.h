//===- TuningFile.h - The schedules that tuning found -----------*- C++ -*-===//
//
// Every later release must read this format; docs/tuning.md defines it.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_JIT_TUNINGFILE_H
#define QGEMM_JIT_TUNINGFILE_H

#include "qgemm/Jit/Subject.h"

#include "llvm/Support/JSON.h"

namespace qgemm {

class TuningFile {
public:
  static constexpr int64_t version = 1;
  static constexpr size_t maxBytes = size_t{64} << 20;
  /// A subject with this M matches the entries of any.
  static constexpr int64_t everyM = -1;

  struct Entry {
    TunedCard card;
    std::string arch;
    /// The weight's sides. They spare parsing the kernels of other layers.
    int64_t n = 0;
    int64_t k = 0;
    int64_t m = 0;
    /// In the `qgemm` dialect.
    std::string kernel;
    /// The knobs that tuning could not change.
    std::string fixed;
    std::string schedule;
    int64_t nanoseconds = 0;
  };

  struct Choice {
    /// Complete and legal; or empty, if no entry serves.
    std::string schedule;
    /// Why each entry that is no longer legal was passed over.
    std::vector<std::string> warnings;
  };

  /// Fails for a file that is missing, damaged or of a later version.
  static llvm::Expected<TuningFile> read(llvm::StringRef path);
  /// Fails if `store` would, so that a tuning can find out before it starts.
  static llvm::Error checkStorable(llvm::StringRef path);
  /// Adds an entry to the file as it is now, or makes the file. Only an entry
  /// for the same card and subject is replaced.
  static llvm::Error store(llvm::StringRef path, const TunedCard &card,
                           const TuningSubject &subject,
                           llvm::StringRef schedule, double microseconds);

  /// The cards with an entry for the subject's kernel and M.
  std::vector<TunedCard> findCards(const TuningSubject &subject) const;
  /// The fastest such entry for `card` that agrees with the fixed knobs.
  Choice choose(const TunedCard &card, const TuningSubject &subject) const;
  /// The schedule that `choose` gives at each M where it gives one.
  std::map<int64_t, std::string> chooseAll(const TunedCard &card,
                                           TuningSubject subject) const;

private:
  static llvm::Expected<TuningFile> readIfAny(llvm::StringRef path);
  llvm::Error parse(llvm::StringRef text);
  /// The indices of the entries for the subject's kernel and M.
  std::vector<size_t> findEntries(const TuningSubject &subject) const;

  /// All of the file, so that writing it keeps what this release does not know.
  llvm::json::Object root{{"format", "qgemm-tuning"},
                          {"version", version},
                          {"entries", llvm::json::Array()}};
  /// One for each of the root's.
  std::vector<Entry> entries;
};

} // namespace qgemm

#endif // QGEMM_JIT_TUNINGFILE_H
