//===- Targets.cpp - Which of compressed-tensors' groups is a layer's -----===//

#include "Families.h"

using namespace llvm;
using namespace qgemm;

namespace {
/// How a target names a layer, the strongest claim first. No tensor says what
/// class a layer had, so the last three are guesses.
enum class Match : uint8_t { Name, Pattern, Embedding, Linear, Class, None };
} // namespace

static Match matchClass(StringRef target, StringRef layer) {
  if (target == "linear")
    return Match::Linear;
  if (!target.contains("embedding"))
    return Match::Class;
  StringRef last = layer.substr(layer.rfind('.') + 1);
  bool isEmbedding = (last.contains("embed") && last != "embed_out" &&
                      !last.contains("proj")) ||
                     is_contained({"wte", "wpe", "shared"}, last);
  return isEmbedding ? Match::Embedding : Match::None;
}

/// The strongest of the targets listed under `key`. As upstream, the pattern
/// that sorts first wins among several.
static Expected<std::pair<Match, StringRef>>
matchTargets(const LayerReader &reader, Settings settings, StringRef key) {
  Expected<const Targets &> targets = reader.patterns.getTargets(settings, key);
  if (!targets)
    return targets.takeError();
  if (targets->names.contains(reader.name))
    return std::pair{Match::Name, reader.name};
  for (StringRef pattern : targets->patterns) {
    Expected<bool> matches = reader.patterns.matches(pattern, reader.name);
    if (!matches)
      return matches.takeError();
    if (*matches)
      return std::pair{Match::Pattern, pattern};
  }
  Match best = Match::None;
  for (StringRef target : targets->classes)
    best = std::min(best, matchClass(target, reader.name));
  return std::pair{best, StringRef()};
}

Expected<SmallVector<Settings>> qgemm::findGroups(const LayerReader &reader) {
  Settings settings = reader.config.getQuantization();
  auto ignored = matchTargets(reader, settings, "ignore");
  if (!ignored)
    return ignored.takeError();
  if (is_contained({Match::Name, Match::Pattern}, ignored->first))
    return makeInputError("its tensors are quantised, but the config's "
                          "'ignore' names it");
  Expected<Settings> groups = settings.getSection("config_groups");
  if (!groups)
    return groups.takeError();
  std::pair<Match, StringRef> best{Match::None, ""};
  Settings found;
  SmallVector<Settings> guesses;
  for (StringRef key : reader.config.getKeysInOrder(*groups)) {
    Expected<Settings> group = groups->getSection(key);
    if (!group)
      return group.takeError();
    auto match = matchTargets(reader, *group, "targets");
    if (!match)
      return match.takeError();
    if (match->first == Match::Class && group->isSet("weights"))
      guesses.push_back(*group);
    else if (match->first < Match::Class && *match <= best)
      std::tie(best, found) = std::pair{*match, *group};
  }
  if (best.first < Match::Linear)
    return SmallVector<Settings>{found};
  if (best.first == Match::Linear)
    guesses.insert(guesses.begin(), found);
  if (guesses.empty())
    return makeInputError("its tensors are quantised, but none of the config's "
                          "'config_groups' targets it");
  return guesses;
}
