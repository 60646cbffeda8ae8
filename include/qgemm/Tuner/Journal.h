//===- Journal.h - The attempts of an unfinished tuning ---------*- C++ -*-===//
//
// A scratch file with a line of JSON for each attempt, so that a tuning which
// was killed goes on where it stopped. Lines that cannot be read are skipped,
// and cost only their attempt. No other release reads it.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_TUNER_JOURNAL_H
#define QGEMM_TUNER_JOURNAL_H

#include "qgemm/Tuner/Timer.h"

#include "llvm/ADT/StringMap.h"

namespace qgemm {

class Journal {
public:
  /// Reads what an earlier run on the same card and subject left beside
  /// `tuningFile`.
  static llvm::Expected<Journal> open(llvm::StringRef tuningFile,
                                      const TunedCard &card,
                                      const TuningSubject &subject);

  /// Null if it has not been tried.
  const Attempt *find(llvm::StringRef schedule) const;
  /// Refusals are not kept, since an interrupted assembler causes them too.
  llvm::Error record(llvm::StringRef schedule, const Attempt &attempt);
  /// Removes the file, once the tuning's result is safe.
  llvm::Error discard() const;

  const std::string &getPath() const { return path; }

private:
  void readLine(llvm::StringRef line);

  std::string path;
  llvm::StringMap<Attempt> attempts;
};

} // namespace qgemm

#endif // QGEMM_TUNER_JOURNAL_H
