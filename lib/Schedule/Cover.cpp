//===- Cover.cpp - A few schedules that serve every M ---------------------===//

#include "qgemm/Schedule/Cover.h"

#include "qgemm/Schedule/CostModel.h"
#include "qgemm/Schedule/Search.h"

#include "llvm/Support/ThreadPool.h"

#include <cmath>
#include <set>

using namespace qgemm;

/// Past this many rows, the choice no longer changes.
static constexpr int64_t mostRows = 16384;
static constexpr int hugeRows = 1 << 20;

namespace {

/// The values of M from the last batch's up to `rows`.
struct Batch {
  int64_t rows;
  double weight;
};

/// The logarithm of a schedule's time for each batch.
using Costs = std::vector<double>;

struct Candidates {
  /// The model's favourites, and then the spares: its best without a cluster.
  std::vector<Schedule> schedules;
  size_t favourites;
};

} // namespace

/// Ragged experts share the rows, so it takes so many times more to fill tiles.
static int64_t getSpread(const GemmSpec &gemm) {
  constexpr int64_t perExpert = 1024;
  if (gemm.moeLayout != MoeLayout::Ragged)
    return 1;
  return static_cast<int64_t>(
      llvm::PowerOf2Ceil(llvm::divideCeil(gemm.experts * perExpert, mostRows)));
}

// Each doubling of M matters alike. Half of that goes to the power of two, as
// servers round batches to those, or to multiples of 8 up to 512.
static std::vector<Batch> listBatches(const GemmSpec &gemm) {
  constexpr int64_t perDoubling = 16;
  constexpr int64_t mostCaptured = 512;
  std::vector<Batch> batches{{hardware::mmaColumnStep, 3}};
  for (int64_t low = hardware::mmaColumnStep; low < mostRows * getSpread(gemm);
       low *= 2) {
    int64_t step =
        low < mostCaptured ? hardware::mmaColumnStep : low / perDoubling;
    for (int64_t rows = low + step; rows <= 2 * low; rows += step)
      batches.push_back(
          {rows, 0.5 * static_cast<double>(step) / static_cast<double>(low)});
    batches.back().weight += 0.5;
  }
  return batches;
}

static bool hasNoCluster(const Schedule &schedule) {
  return schedule.getClusterSize() == 1;
}

/// The best of each of the first ways to share the work among blocks.
static std::vector<Schedule> takeShapes(llvm::ArrayRef<Schedule> ranked) {
  constexpr size_t most = 10;
  auto getShape = [](const Schedule &each) {
    return std::tuple(each.getWorkRows(), each.getWorkColumns(), each.swap,
                      each.countShares());
  };
  std::set<decltype(getShape({}))> seen;
  std::vector<Schedule> shapes;
  for (const Schedule &schedule : ranked)
    if (seen.size() < most && seen.insert(getShape(schedule)).second)
      shapes.push_back(schedule);
  return shapes;
}

/// The best for `m` rows that has as many tiles as one of `shapes` has at its
/// own M. A whole search at every batch would take seconds.
static std::optional<Schedule>
stretch(const GemmSpec &gemm, int64_t m, ScheduleAttr given,
        llvm::ArrayRef<std::pair<int64_t, Schedule>> shapes) {
  std::optional<Schedule> best;
  double least = HUGE_VAL;
  for (const auto &[rows, shape] : shapes) {
    int64_t tiles = llvm::divideCeilSigned(rows, shape.tileM);
    int64_t step = shape.swap ? hardware::mmaColumnStep : hardware::mmaRows;
    auto side =
        static_cast<int>(llvm::divideCeilSigned(m, tiles * step) * step);
    if (std::optional<TimedSchedule> found =
            searchWithTile(gemm, m, given, shape, side);
        found && found->microseconds < least)
      std::tie(least, best) = std::pair(found->microseconds, found->schedule);
  }
  return best;
}

/// Side by side, as these searches are most of a layer's planning.
static llvm::Expected<std::vector<std::vector<Schedule>>>
searchEach(const GemmSpec &gemm, llvm::ArrayRef<int64_t> sizes,
           ScheduleAttr given, const Target &target) {
  std::vector<std::vector<Schedule>> rankings(sizes.size());
  std::vector<std::string> refusals(sizes.size());
  llvm::DefaultThreadPool pool;
  for (size_t index : llvm::seq(sizes.size()))
    pool.async([&, index] {
      refusals[index] =
          llvm::toString(searchSchedules(gemm, sizes[index], given, target)
                             .moveInto(rankings[index]));
    });
  pool.wait();
  for (auto [ranked, refusal] : llvm::zip_equal(rankings, refusals))
    if (ranked.empty())
      return llvm::createStringError(refusal);
  return rankings;
}

static llvm::Expected<Candidates> listCandidates(const GemmSpec &gemm,
                                                 llvm::ArrayRef<Batch> batches,
                                                 ScheduleAttr given,
                                                 const Target &target) {
  constexpr size_t perSearch = 8;
  std::vector<Schedule> candidates;
  std::vector<Schedule> spares;
  std::vector<int64_t> sizes{8,   16,  32,  48,   64,   96,   128,  192, 256,
                             384, 512, 768, 1024, 1536, 2048, 4096, 8192};
  while (sizes.back() < mostRows * getSpread(gemm) / 2)
    sizes.push_back(2 * sizes.back());
  if (!target.architecture->hasClusters)
    sizes.push_back(hugeRows);
  // Ragged rows fit no tile better than another.
  bool stretches = !given.getTile() && gemm.moeLayout != MoeLayout::Ragged;
  llvm::Expected<std::vector<std::vector<Schedule>>> rankings =
      searchEach(gemm, sizes, given, target);
  if (!rankings)
    return rankings.takeError();
  std::vector<std::pair<int64_t, Schedule>> shapes;
  int64_t last = 0;
  for (auto [m, ranked] : llvm::zip_equal(sizes, *rankings)) {
    llvm::append_range(candidates,
                       llvm::ArrayRef(ranked).take_front(perSearch));
    for (const Schedule &shape : takeShapes(ranked))
      shapes.emplace_back(m, shape);
    for (Batch batch : batches)
      if (stretches && batch.rows > last && batch.rows < m)
        if (std::optional<Schedule> best =
                stretch(gemm, batch.rows, given, shapes))
          candidates.push_back(*best);
    llvm::erase_if(shapes, [&](const auto &each) { return each.first < m; });
    last = m;
    llvm::erase_if(ranked, std::not_fn(hasNoCluster));
    llvm::append_range(spares, llvm::ArrayRef(ranked).take_front(perSearch));
  }
  size_t favourites = candidates.size();
  llvm::append_range(candidates, spares);
  return Candidates{std::move(candidates), favourites};
}

static double weigh(llvm::ArrayRef<Batch> batches, const Costs &best,
                    const Costs &added) {
  double sum = 0;
  for (auto [batch, before, cost] : llvm::zip_equal(batches, best, added))
    sum += batch.weight * std::min(before, cost);
  return sum;
}

static Costs findLeast(llvm::ArrayRef<Costs> costs,
                       llvm::ArrayRef<size_t> chosen) {
  Costs best(costs.front().size(), HUGE_VAL);
  for (size_t index : chosen)
    for (auto [least, cost] : llvm::zip_equal(best, costs[index]))
      least = std::min(least, cost);
  return best;
}

/// Adds the best candidate in turn, until no batch has much to gain. Early
/// choices are compromises, so it then tries to replace each.
static std::vector<size_t> chooseFew(llvm::ArrayRef<Batch> batches,
                                     llvm::ArrayRef<Costs> costs, size_t count,
                                     double tolerance) {
  constexpr size_t rounds = 2;
  Costs ideal = findLeast(costs, llvm::to_vector(llvm::seq(costs.size())));
  std::vector<size_t> chosen;
  auto add = [&] {
    Costs best = findLeast(costs, chosen);
    auto sums = llvm::map_to_vector(
        costs, [&](const Costs &added) { return weigh(batches, best, added); });
    chosen.push_back(llvm::min_element(sums) - sums.begin());
  };
  auto isNear = [&](double cost, double least) {
    return cost < least + tolerance;
  };
  while (chosen.size() < count &&
         !std::ranges::equal(findLeast(costs, chosen), ideal, isNear))
    add();
  for (size_t turn = 0; turn < rounds * chosen.size(); ++turn) {
    chosen.erase(chosen.begin());
    add();
  }
  return chosen;
}

/// Puts a spare in place of one choice, where that loses least, and returns it.
static size_t admitSpare(llvm::ArrayRef<Batch> batches,
                         llvm::ArrayRef<Costs> costs, size_t firstSpare,
                         std::vector<size_t> &chosen) {
  std::tuple<double, size_t, size_t> best{HUGE_VAL, 0, firstSpare};
  for (size_t place = 0; place < chosen.size(); ++place) {
    std::vector<size_t> others = chosen;
    others.erase(others.begin() + static_cast<ptrdiff_t>(place));
    Costs rest = findLeast(costs, others);
    for (size_t spare = firstSpare; spare < costs.size(); ++spare)
      best = std::min(best, {weigh(batches, rest, costs[spare]), place, spare});
  }
  auto [sum, place, spare] = best;
  return chosen[place] = spare;
}

/// Gives each batch the fastest of those chosen.
static Cover assign(llvm::ArrayRef<Batch> batches,
                    llvm::ArrayRef<Schedule> candidates,
                    llvm::ArrayRef<Costs> costs,
                    llvm::ArrayRef<size_t> chosen) {
  Cover cover;
  std::vector<size_t> used;
  for (auto [index, batch] : llvm::enumerate(batches)) {
    size_t best = *llvm::min_element(chosen, [&](size_t left, size_t right) {
      return std::pair(costs[left][index], left) <
             std::pair(costs[right][index], right);
    });
    size_t place = llvm::find(used, best) - used.begin();
    if (place == used.size()) {
      used.push_back(best);
      cover.schedules.push_back(candidates[best]);
    }
    if (!cover.ranges.empty() && cover.ranges.back().second == place)
      cover.ranges.pop_back();
    cover.ranges.emplace_back(batch.rows, place);
  }
  cover.ranges.back().first = maxExtent;
  return cover;
}

llvm::Expected<Cover> qgemm::coverRows(const GemmSpec &gemm, ScheduleAttr given,
                                       const Target &target, size_t count) {
  GemmSpec packed = gemm.getPacked();
  std::vector<Batch> batches = listBatches(gemm);
  llvm::Expected<Candidates> listed =
      listCandidates(gemm, batches, given, target);
  if (!listed)
    return listed.takeError();
  auto &[candidates, favourites] = *listed;
  // Splitting K through memory takes room for each tile, so it must end
  // somewhere.
  if (!target.architecture->hasClusters && batches.back().rows < hugeRows)
    batches.push_back({hugeRows, 1});
  std::vector<Costs> costs(candidates.size());
  for (auto [schedule, own] : llvm::zip_equal(candidates, costs)) {
    for (Batch batch : batches)
      own.push_back(
          std::log(estimateMicroseconds(packed, batch.rows, schedule)));
    schedule = trimRing(gemm, given, schedule);
  }

  // The model must guess the rows of experts.
  double tolerance = gemm.moeLayout == MoeLayout::None ? 0.005 : 0.025;
  std::vector<size_t> chosen = chooseFew(
      batches, llvm::ArrayRef(costs).take_front(favourites), count, tolerance);
  Cover cover = assign(batches, candidates, costs, chosen);
  // A partition of the card may have room for no cluster.
  if (llvm::any_of(cover.schedules, hasNoCluster) ||
      favourites == candidates.size())
    return cover;
  size_t spare = admitSpare(batches, costs, favourites, chosen);
  cover = assign(batches, candidates, costs, chosen);
  if (llvm::none_of(cover.schedules, hasNoCluster))
    cover.schedules.push_back(candidates[spare]);
  return cover;
}
