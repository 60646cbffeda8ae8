//===- Csv.h - Lines of comma-separated values ------------------*- C++ -*-===//

#ifndef QGEMM_BENCH_CSV_H
#define QGEMM_BENCH_CSV_H

#include "llvm/ADT/StringRef.h"

#include <string>

namespace qgemm::bench {

/// `text` as one field on one line, which a spreadsheet will not evaluate.
std::string toCsvField(llvm::StringRef text);

} // namespace qgemm::bench

#endif // QGEMM_BENCH_CSV_H
