//===- Journal.cpp - The attempts of an unfinished tuning -----------------===//

#include "qgemm/Tuner/Journal.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Support/Json.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;
using namespace qgemm;
namespace fs = llvm::sys::fs;

Expected<Journal> Journal::open(StringRef tuningFile, const TunedCard &card,
                                const TuningSubject &subject) {
  Expected<Source> source = reprint(subject.kernel);
  if (!source)
    return source.takeError();
  std::string key =
      formatv("{0}\n{1}\n{2}\n{3}\n{4}\n{5}", QGEMM_VERSION, card.name,
              card.multiprocessors, subject.arch, subject.m, source->text);
  Journal journal;
  journal.path = formatv("{0}.{1:x-16}.partial", tuningFile, xxh3_64bits(key));
  if (!fs::exists(journal.path))
    return journal;
  Expected<std::string> text = readTextFile(journal.path);
  if (!text)
    return text.takeError();
  for (StringRef line : split(*text, '\n'))
    journal.readLine(line);
  return journal;
}

void Journal::readLine(StringRef line) {
  std::optional<json::Object> fields =
      expectedToOptional(parseJsonObject(line, path));
  if (!fields)
    return;
  Attempt attempt{Attempt::Verdict::Timed, fields->getNumber("us").value_or(0),
                  fields->getNumber("card_seconds").value_or(0),
                  fields->getString("wrong").value_or("").str()};
  if (!attempt.reason.empty())
    attempt.verdict = Attempt::Verdict::Wrong;
  std::optional<StringRef> schedule = fields->getString("schedule");
  if (schedule && (attempt.microseconds > 0 || !attempt.reason.empty()))
    attempts[*schedule] = std::move(attempt);
}

const Attempt *Journal::find(StringRef schedule) const {
  auto found = attempts.find(schedule);
  return found == attempts.end() ? nullptr : &found->second;
}

Error Journal::record(StringRef schedule, const Attempt &attempt) {
  if (attempt.verdict == Attempt::Verdict::Refused)
    return Error::success();
  attempts[schedule] = attempt;
  json::Value line = json::Object{{"schedule", schedule},
                                  {"us", attempt.microseconds},
                                  {"card_seconds", attempt.cardSeconds},
                                  {"wrong", attempt.reason}};
  // Breaking the line first parts it from one that was cut short.
  return appendToFile(path, formatv("\n{0}", line).str());
}

Error Journal::discard() const {
  if (std::error_code code = fs::remove(path))
    return makeInputError("cannot remove '{0}': {1}", path, code.message());
  return Error::success();
}
