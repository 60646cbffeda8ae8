//===- Patterns.cpp - A config's regular expressions ----------------------===//
//
// ECMAScript's syntax is close to Python's. llvm::Regex has neither \d nor
// lookahead, and configs use both.
//
//===----------------------------------------------------------------------===//

#include "Patterns.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <map>
#include <mutex>
#include <regex>

using namespace llvm;
using namespace qgemm;

struct Patterns::Cache {
  std::mutex mutex;
  StringMap<std::regex> compiled;
  std::map<const json::Value *, Targets> lists;
  std::map<const void *, std::vector<StringRef>> keys;
};

Patterns::Patterns() : cache(std::make_unique<Cache>()) {}
Patterns::~Patterns() = default;

#ifdef __GLIBCXX__
/// It never backtracks, so no pattern can take exponential time.
static constexpr auto syntax =
    std::regex::ECMAScript | std::regex_constants::__polynomial;
#else
static constexpr auto syntax = std::regex::ECMAScript;
#endif

/// Escapes such as \A and \Z, which std::regex would take for letters.
static bool hasForeignEscape(StringRef pattern) {
  for (size_t at = pattern.find('\\'); at < pattern.size() - 1;
       at = pattern.find('\\', at + 2))
    if (char next = pattern[at + 1];
        isAlpha(next) && !StringRef("bBdDsSwW").contains(next))
      return true;
  return false;
}

Expected<bool> Patterns::matches(StringRef pattern, StringRef name) const {
  // std::regex recurses for each character of either.
  constexpr size_t longestPattern = 4096;
  constexpr size_t longestName = 1024;
  if (pattern.size() > longestPattern || name.size() > longestName)
    return makeInputError("a pattern may have {0} characters, and a name {1}",
                          longestPattern, longestName);
  auto refusePattern = [&] {
    return makeInputError("the config's pattern {0} is not a regular "
                          "expression that we support",
                          quote(pattern));
  };
  if (hasForeignEscape(pattern))
    return refusePattern();

  std::scoped_lock lock(cache->mutex);
  try {
    if (!cache->compiled.contains(pattern))
      cache->compiled[pattern] =
          std::regex(pattern.begin(), pattern.end(), syntax);
    return std::regex_search(name.begin(), name.end(), cache->compiled[pattern],
                             std::regex_constants::match_continuous);
  } catch (const std::regex_error &) {
    return refusePattern();
  }
}

Expected<const Targets &> Patterns::getTargets(Settings settings,
                                               StringRef key) const {
  std::scoped_lock lock(cache->mutex);
  const json::Value *list = settings.find(key);
  if (auto known = cache->lists.find(list); known != cache->lists.end())
    return known->second;
  Expected<std::vector<StringRef>> texts = settings.getTexts(key);
  if (!texts)
    return texts.takeError();
  Targets &targets = cache->lists[list];
  for (StringRef text : *texts) {
    if (text.consume_front("re:")) {
      targets.patterns.push_back(text);
      continue;
    }
    targets.names.insert(text);
    if (text.equals_insensitive("Linear") ||
        (!text.contains('.') && any_of(text, isUpper)))
      targets.classes.push_back(text.lower());
  }
  sort(targets.patterns);
  return targets;
}

ArrayRef<StringRef> Patterns::getPatternKeys(const Config &config,
                                             Settings settings) const {
  std::scoped_lock lock(cache->mutex);
  auto [known, isNew] = cache->keys.try_emplace(settings.getIdentity());
  if (isNew)
    copy_if(config.getKeysInOrder(settings), std::back_inserter(known->second),
            [](StringRef key) {
              return key.find_first_of("\\^$|([*+?") != StringRef::npos;
            });
  return known->second;
}
