//===- Csv.cpp - Lines of comma-separated values --------------------------===//

#include "Csv.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

std::string qgemm::bench::toCsvField(StringRef text) {
  std::string field;
  for (char character : text.trim()) {
    if (character == '"')
      field += '"';
    field += isPrint(character) ? character : ' ';
  }
  StringRef start = StringRef(field).ltrim();
  if (start.empty())
    return {};
  bool looksLikeFormula = StringRef("=+-@").contains(start.front());
  return (looksLikeFormula ? "\"'" : "\"") + field + '"';
}
