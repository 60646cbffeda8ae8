//===- VariedSample.cpp - Schedules that differ in kind -------------------===//

#include "VariedSample.h"

#include "qgemm/Compiler/Session.h"
#include "qgemm/Schedule/CostModel.h"
#include "qgemm/Schedule/Search.h"
#include "qgemm/Support/Error.h"

#include "llvm/Support/xxhash.h"

#include <random>
#include <set>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

/// How many of the best are taken, whatever their family.
static constexpr size_t leaders = 4;
/// No family's estimate is more than this many times the best.
static constexpr double reach = 1.5;

static auto getFamily(const Schedule &schedule) {
  return std::tuple(schedule.tileM, schedule.tileN, schedule.swap,
                    schedule.warpgroups, schedule.splitK, schedule.teams,
                    schedule.multicast, schedule.wgmma, schedule.occupancy,
                    schedule.promote);
}

/// The indices in `ranked` of the leaders, and of each family's best.
static std::vector<size_t> findEligible(const GemmSpec &gemm, int64_t m,
                                        ArrayRef<Schedule> ranked) {
  double limit = reach * estimateMicroseconds(gemm, m, ranked.front());
  std::set<decltype(getFamily({}))> families;
  std::vector<size_t> eligible;
  for (auto [index, schedule] : enumerate(ranked)) {
    bool isNew = families.insert(getFamily(schedule)).second;
    if (index < leaders ||
        (isNew && estimateMicroseconds(gemm, m, schedule) <= limit))
      eligible.push_back(index);
  }
  return eligible;
}

/// Keeps the leaders, and draws the rest. The nth has a weight of 1/n, since
/// most families are slow and the winner is seldom among those.
static std::vector<size_t> draw(ArrayRef<size_t> eligible, size_t count,
                                uint64_t seed) {
  std::mt19937_64 random(seed);
  std::exponential_distribution<double> wait;
  std::vector<std::pair<double, size_t>> arrivals;
  for (auto [place, index] : enumerate(eligible))
    arrivals.emplace_back(place < leaders ? 0 : place * wait(random), index);
  sort(arrivals);
  std::vector<size_t> drawn;
  append_range(drawn, make_second_range(ArrayRef(arrivals).take_front(count)));
  sort(drawn);
  return drawn;
}

Expected<std::vector<RankedSchedule>>
bench::sampleSchedules(const Source &source, const CompileOptions &options,
                       size_t count, uint64_t seed) {
  Expected<Target> target = getTarget(options);
  if (!target)
    return target.takeError();
  Session session;
  Expected<GemmSpec> gemm = session.parseGemm(source);
  if (!gemm)
    return gemm.takeError();
  int64_t m = options.expectedM;
  Expected<std::vector<Schedule>> ranked =
      searchSchedules(*gemm, m, getOpenSchedule(&session.context), *target);
  if (!ranked)
    return ranked.takeError();

  // Each shape draws for itself, so that like shapes try different families.
  uint64_t ownSeed =
      xxh3_64bits(formatv("{0} {1} {2}", seed, m, source.text).str());
  std::vector<RankedSchedule> sample;
  for (size_t index :
       draw(findEligible(gemm->getPacked(), m, *ranked), count, ownSeed))
    sample.push_back(
        {static_cast<int>(index + 1),
         printSchedule((*ranked)[index].getAttribute(&session.context))});
  return sample;
}
