//===- Candidates.cpp - The schedules that are worth timing ---------------===//

#include "Candidates.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace llvm;
using namespace qgemm;

/// More of one list than any round can time.
static constexpr size_t longestList = 64;

static bool isDerived(StringRef knob) {
  return is_contained({"stages", "band", "stream", "defer_next"}, knob);
}

/// M, N and K.
static SmallVector<StringRef, 3> getSides(const Knobs &schedule) {
  return to_vector<3>(split(schedule.get("tile").trim("[]"), ", "));
}

/// Schedules that agree in `knobs` and in the tile's first `sides` are a kind.
static std::string getKind(const Knobs &schedule, size_t sides,
                           ArrayRef<StringRef> knobs) {
  SmallVector<StringRef> values(ArrayRef(getSides(schedule)).take_front(sides));
  for (StringRef knob : knobs)
    values.push_back(schedule.get(knob));
  return join(values, " ");
}

/// The first schedule of each kind.
static std::vector<std::string> pickKinds(ArrayRef<Knobs> ranking, size_t sides,
                                          ArrayRef<StringRef> knobs) {
  std::vector<std::string> picked;
  StringSet<> kinds;
  for (const Knobs &schedule : ranking)
    if (picked.size() < longestList &&
        kinds.insert(getKind(schedule, sides, knobs)).second)
      picked.push_back(schedule.getText().str());
  return picked;
}

Candidates::Candidates(const TuningSubject &subject,
                       ArrayRef<std::string> ranking)
    : subject(subject), ranking(ranking.begin(), ranking.end()) {}

std::vector<std::string> Candidates::spread() const {
  return takeInTurns(
      {pickKinds(ranking, 3,
                 {"swap", "warpgroups", "promote", "split_k", "teams",
                  "multicast", "occupancy", "wgmma"}),
       pickKinds(ranking, 2,
                 {"swap", "split_k", "multicast", "occupancy", "wgmma"}),
       pickKinds(ranking, 2, {"swap"}),
       pickKinds(ranking, 0, {"swap", "split_k", "multicast", "occupancy"})});
}

/// The one choice in which the schedules differ, or nothing.
static StringRef findOnlyChange(const Knobs &from, const Knobs &to) {
  SmallVector<StringRef> changes;
  for (auto [name, value] : from)
    if (name != "tile" && !isDerived(name) && to.get(name) != value)
      changes.push_back(name);
  if (changes.size() > 1)
    return {};
  for (auto [name, side, other] :
       zip_equal(std::array{"M", "N", "K"}, getSides(from), getSides(to)))
    if (side != other)
      changes.push_back(name);
  return changes.size() == 1 ? changes.front() : StringRef();
}

std::vector<std::string> Candidates::findNeighbours(const Knobs &leader) const {
  // A side of the tile has so many values that it would crowd out the rest.
  constexpr size_t mostOfOneChange = 4;
  MapVector<StringRef, std::vector<std::string>> byChange;
  for (const Knobs &schedule : ranking)
    if (StringRef change = findOnlyChange(leader, schedule);
        !change.empty() && byChange[change].size() < mostOfOneChange)
      byChange[change].push_back(schedule.getText().str());
  return takeInTurns(to_vector(make_second_range(byChange)));
}

std::vector<std::string> Candidates::varyDerived(const Knobs &leader) const {
  Knobs fixed(subject.fixed);
  std::vector<std::string> variants;
  auto vary = [&](StringRef knob, StringRef value) {
    std::string text = leader.replace(knob, value);
    if (fixed.get(knob).empty() && text != leader.getText() &&
        expectedToOptional(subject.complete(text)) == text)
      variants.push_back(std::move(text));
  };
  auto getNumber = [](StringRef text) { return std::stoi(text.str()); };

  for (StringRef flag : {"stream", "defer_next"})
    vary(flag, leader.get(flag) == "true" ? "false" : "true");
  int stages = getNumber(leader.get("stages"));
  for (int count : {stages - 1, stages * 3 / 4, stages / 2, stages + 1})
    vary("stages", itostr(count));
  // Bands that hold every tile of M are all alike.
  int64_t down = divideCeilSigned(subject.m, getNumber(getSides(leader)[0]));
  int64_t band = std::min<int64_t>(getNumber(leader.get("band")), down);
  for (int64_t tiles : {band / 2, band * 2, band / 4, int64_t{1}})
    if (std::min(tiles, down) != band)
      vary("band", itostr(tiles));
  return variants;
}

std::vector<std::string>
qgemm::takeInTurns(ArrayRef<std::vector<std::string>> lists) {
  SetVector<StringRef> merged;
  for (size_t place = 0; place < longestList; ++place)
    for (const std::vector<std::string> &list : lists)
      if (place < list.size())
        merged.insert(list[place]);
  return {merged.begin(), merged.end()};
}
