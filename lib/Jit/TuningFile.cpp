//===- TuningFile.cpp - The schedules that tuning found -------------------===//

#include "qgemm/Jit/TuningFile.h"

#include "qgemm/Jit/Knobs.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Support/Json.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

#include <cmath>
#include <set>

using namespace llvm;
using namespace qgemm;
namespace fs = llvm::sys::fs;

using Entry = TuningFile::Entry;

/// Calls `visit` with the key of each field, and the field.
template <typename SomeEntry, typename Visitor>
static void visitFields(SomeEntry &entry, Visitor visit) {
  visit("card", entry.card.name);
  visit("sms", entry.card.multiprocessors);
  visit("arch", entry.arch);
  visit("m", entry.m);
  visit("n", entry.n);
  visit("k", entry.k);
  visit("kernel", entry.kernel);
  visit("fixed", entry.fixed);
  visit("schedule", entry.schedule);
  visit("ns", entry.nanoseconds);
}

static Expected<Entry> parseEntry(const json::Value &value, size_t index) {
  const json::Object *fields = value.getAsObject();
  if (!fields)
    return makeInputError("entry {0} is not an object", index);
  Entry entry;
  std::string lack;
  visitFields(entry, [&]<typename T>(StringRef key, T &field) {
    json::Path::Root ignored;
    const json::Value *given = fields->get(key);
    if (lack.empty() && !(given && json::fromJSON(*given, field, ignored)))
      lack = formatv("{0} '{1}'",
                     std::is_integral_v<T> ? "whole number" : "string", key);
  });
  if (!lack.empty())
    return makeInputError("entry {0} has no {1}", index, lack);
  if (StringRef(entry.schedule).trim().empty())
    return makeInputError("entry {0} has an empty 'schedule'", index);
  return entry;
}

Error TuningFile::parse(StringRef text) {
  if (text.size() > maxBytes)
    return makeInputError("it is larger than {0} MiB", maxBytes >> 20);
  // As `mktemp` leaves it.
  if (text.empty())
    return Error::success();
  Expected<json::Object> parsed = parseJsonObject(text, "it");
  if (!parsed)
    return parsed.takeError();
  if (parsed->getString("format") != root.getString("format"))
    return makeInputError("its 'format' is not {0}", root["format"]);
  int64_t written = parsed->getInteger("version").value_or(0);
  if (written < 1)
    return makeInputError("it has no whole number 'version' of 1 or more");
  if (written > version)
    return makeInputError("it has version {0}, but this release reads up to "
                          "version {1}",
                          written, version);
  const json::Array *list = parsed->getArray("entries");
  if (!list)
    return makeInputError("it has no list 'entries'");
  for (auto [index, value] : enumerate(*list))
    if (Error error = parseEntry(value, index).moveInto(entries.emplace_back()))
      return error;
  root = std::move(*parsed);
  return Error::success();
}

Expected<TuningFile> TuningFile::read(StringRef path) {
  Expected<std::string> text = readTextFile(path);
  if (!text)
    return text.takeError();
  TuningFile file;
  if (Error error = file.parse(*text))
    return makeInputError("cannot use the tuning file '{0}': {1}", path,
                          toString(std::move(error)));
  return file;
}

Expected<TuningFile> TuningFile::readIfAny(StringRef path) {
  if (isStream(path))
    return makeInputError(
        "tuning needs a regular file to write to, and '{0}' is not one", path);
  return fs::exists(path) ? read(path) : TuningFile();
}

Error TuningFile::checkStorable(StringRef path) {
  if (Error error = readIfAny(path).takeError())
    return error;
  return checkWritable(path);
}

/// What decides a kernel's schedules, if this release can read it.
static std::optional<
    std::tuple<std::vector<GemmSpec>, Signature, std::vector<std::string>>>
readMeaning(const std::string &kernel) {
  std::optional<KernelSummary> summary =
      expectedToOptional(summarize({"", kernel}));
  if (!summary)
    return std::nullopt;
  return std::tuple(summary->gemms, summary->signature, summary->ops);
}

std::vector<size_t>
TuningFile::findEntries(const TuningSubject &subject) const {
  // Kernels are compared by meaning, as another release may print them anew.
  auto meaning = readMeaning(subject.kernel.text);
  std::vector<size_t> found;
  for (auto [index, entry] : enumerate(entries))
    if (meaning && entry.arch == subject.arch &&
        (entry.m == subject.m || subject.m == everyM) &&
        entry.n == subject.getGemm().getWeightRows() &&
        entry.k == subject.getGemm().getWeightColumns() &&
        readMeaning(entry.kernel) == meaning)
      found.push_back(index);
  return found;
}

std::vector<TunedCard>
TuningFile::findCards(const TuningSubject &subject) const {
  std::vector<TunedCard> cards;
  for (size_t index : findEntries(subject))
    if (!is_contained(cards, entries[index].card))
      cards.push_back(entries[index].card);
  return cards;
}

TuningFile::Choice TuningFile::choose(const TunedCard &card,
                                      const TuningSubject &subject) const {
  std::vector<size_t> found = findEntries(subject);
  erase_if(found, [&](size_t index) { return entries[index].card != card; });
  sort(found, [&](size_t left, size_t right) {
    return std::pair(entries[left].nanoseconds, left) <
           std::pair(entries[right].nanoseconds, right);
  });
  Choice choice;
  for (size_t index : found) {
    Expected<std::string> schedule = subject.complete(entries[index].schedule);
    if (!schedule) {
      choice.warnings.push_back(formatv("entry {0} is no longer legal: {1}",
                                        index, toString(schedule.takeError())));
    } else if (Knobs(*schedule).includes(Knobs(subject.fixed))) {
      choice.schedule = std::move(*schedule);
      break;
    }
  }
  return choice;
}

std::map<int64_t, std::string>
TuningFile::chooseAll(const TunedCard &card, TuningSubject subject) const {
  subject.m = everyM;
  std::set<int64_t> tuned;
  for (size_t index : findEntries(subject))
    if (entries[index].card == card && entries[index].m > 0)
      tuned.insert(entries[index].m);
  std::map<int64_t, std::string> winners;
  for (int64_t m : tuned) {
    subject.m = m;
    if (Choice choice = choose(card, subject); !choice.schedule.empty())
      winners[m] = std::move(choice.schedule);
  }
  return winners;
}

static std::string joinLines(StringRef text) {
  SmallVector<StringRef> words;
  SplitString(text, words);
  return join(words, " ");
}

Error TuningFile::store(StringRef path, const TunedCard &card,
                        const TuningSubject &subject, StringRef schedule,
                        double microseconds) {
  Expected<Source> source = reprint(subject.kernel);
  if (!source)
    return source.takeError();
  Entry entry{card,
              subject.arch,
              subject.getGemm().getWeightRows(),
              subject.getGemm().getWeightColumns(),
              subject.m,
              joinLines(source->text),
              subject.fixed,
              schedule.str(),
              std::llround(1e3 * microseconds)};

  return withFileLock(path, [&]() -> Error {
    Expected<TuningFile> file = readIfAny(path);
    if (!file)
      return file.takeError();
    std::vector<size_t> found = file->findEntries(subject);
    erase_if(found, [&](size_t index) {
      const Entry &other = file->entries[index];
      return other.card != card || other.fixed != subject.fixed;
    });
    json::Array &list = *file->root.getArray("entries");
    // Files that were merged by hand may repeat an entry.
    while (found.size() > 1) {
      list.erase(list.begin() + static_cast<ptrdiff_t>(found.back()));
      found.pop_back();
    }
    if (found.empty())
      list.push_back(json::Object());
    json::Object &fields =
        *(found.empty() ? list.back() : list[found.front()]).getAsObject();
    visitFields(entry,
                [&](StringRef key, const auto &field) { fields[key] = field; });

    std::string text = formatv("{0:2}\n", json::Value(std::move(file->root)));
    if (text.size() > maxBytes)
      return makeInputError(
          "the tuning file '{0}' is full: it may hold {1} MiB", path,
          maxBytes >> 20);
    return writeFile(path, StringRef(text));
  });
}
