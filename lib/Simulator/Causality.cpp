//===- Causality.cpp - Which accesses a thread is ordered after -----------===//

#include "Causality.h"

#include "llvm/ADT/STLExtras.h"

using namespace qgemm::sim;

void Times::raise(size_t agent, Time time) {
  if (agent >= times.size())
    times.resize(agent + 1);
  times[agent] = std::max(times[agent], time);
}

void Times::join(const Times &other) {
  if (other.times.size() > times.size())
    times.resize(other.times.size());
  std::ranges::transform(other.times, times, times.begin(),
                         [](Time a, Time b) { return std::max(a, b); });
}

void Frontier::join(const Frontier &other) {
  threads.join(other.threads);
  warps.join(other.warps);
  barriers.join(other.barriers);
}

void Clock::join(const Clock &other) {
  known.join(other.known);
  fenced.join(other.fenced);
}

bool Access::isBefore(const Frontier &frontier, Lanes lanes) const {
  if (frontier.barriers[barrier] >= barrierTime ||
      frontier.warps[warp] >= warpTime)
    return true;
  for (; lanes != 0; lanes &= lanes - 1)
    if (frontier.threads[warp * warpSize + llvm::countr_zero(lanes)] <
        threadTime)
      return false;
  return true;
}

void Knowledge::splitGroups(Lanes lanes) {
  llvm::SmallVector<Group, 1> splinters;
  for (Group &group : groups) {
    Lanes outside = group.lanes & ~lanes;
    if (outside == 0 || outside == group.lanes)
      continue;
    group.lanes &= lanes;
    splinters.push_back({outside, group.clock});
  }
  llvm::move(splinters, std::back_inserter(groups));
}

void Knowledge::release(Lanes lanes, Clock &clock) {
  for (const Group &group : groups)
    if (group.lanes & lanes)
      clock.join(group.clock);
  for (int lane : listLanes(lanes)) {
    clock.known.threads.raise(warp * warpSize + lane, now);
    if (fenceTimes[lane] != 0)
      clock.fenced.threads.raise(warp * warpSize + lane, fenceTimes[lane]);
  }
  clock.known.warps.raise(warp, now);
  ++now;
}

void Knowledge::acquire(Lanes lanes, const Clock &clock) {
  splitGroups(lanes);
  for (Group &group : groups)
    if (group.lanes & lanes)
      group.clock.join(clock);
}

void Knowledge::fenceAsyncProxy(Lanes lanes) {
  splitGroups(lanes);
  for (Group &group : groups)
    if (group.lanes & lanes)
      group.clock.fenced.join(group.clock.known);
  for (int lane : listLanes(lanes))
    fenceTimes[lane] = now;
  ++now;
}

bool Knowledge::isAfter(Lanes lanes, const Access &access,
                        Lanes accessLanes) const {
  if (access.warp == warp) {
    if (access.warpTime != never)
      return true;
    if (llvm::has_single_bit(lanes) && access.threadTime != never)
      accessLanes &= ~lanes;
  }
  return llvm::all_of(groups, [&](const Group &group) {
    return !(group.lanes & lanes) ||
           access.isBefore(group.clock.known, accessLanes);
  });
}

bool Knowledge::isFencedAfter(Lanes lanes, const Access &access,
                              Lanes accessLanes) const {
  if (access.warp == warp && llvm::has_single_bit(lanes) &&
      fenceTimes[llvm::countr_zero(lanes)] >= access.threadTime)
    accessLanes &= ~lanes;
  return llvm::all_of(groups, [&](const Group &group) {
    return !(group.lanes & lanes) ||
           access.isBefore(group.clock.fenced, accessLanes);
  });
}

bool Knowledge::hasSeen(Lanes lanes, BarrierId barrier, Time phases) const {
  return llvm::all_of(groups, [&](const Group &group) {
    return !(group.lanes & lanes) ||
           group.clock.known.barriers[barrier] >= phases;
  });
}

const Times &Knowledge::getPhases(int lane) const {
  return llvm::find_if(
             groups,
             [&](const Group &group) { return group.lanes & onlyLane(lane); })
      ->clock.known.barriers;
}
