//===- Csv.h - Lines of comma-separated values ------------------*- C++ -*-===//

#ifndef QGEMM_BENCH_CSV_H
#define QGEMM_BENCH_CSV_H

#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

#include <string>

namespace qgemm::bench {

/// `text` as one field on one line, which a spreadsheet will not evaluate.
std::string toCsvField(llvm::StringRef text);

/// Lines that are printed as they come, and kept.
class Table {
public:
  /// A line that failed is reported after `subject`, and left out. Fails only
  /// if nothing can be printed.
  llvm::Error add(llvm::Expected<std::string> line,
                  const llvm::Twine &subject = "");
  /// All the lines, unless one failed.
  llvm::Expected<std::string> finish() const;

private:
  std::string text;
  size_t failures = 0;
};

} // namespace qgemm::bench

#endif // QGEMM_BENCH_CSV_H
