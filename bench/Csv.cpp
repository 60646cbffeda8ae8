//===- Csv.cpp - Lines of comma-separated values --------------------------===//

#include "Csv.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/WithColor.h"

using namespace llvm;
using namespace qgemm::bench;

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

Error Table::add(Expected<std::string> line, const Twine &subject) {
  if (!line) {
    ++failures;
    WithColor::error() << subject << toString(line.takeError()) << '\n';
    return Error::success();
  }
  text += *line;
  return writeFile("-", {*line});
}

Expected<std::string> Table::finish() const {
  if (failures != 0)
    return makeRunFailure("{0} of the shapes could not be timed", failures);
  return text;
}
