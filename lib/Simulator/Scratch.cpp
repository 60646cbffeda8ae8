//===- Scratch.cpp - The order among blocks that share memory -------------===//

#include "Scratch.h"

using namespace qgemm::sim;
using llvm::Error;

Error Scratch::write(ScratchHistory &warp, const Accessor &accessor,
                     uint64_t address) {
  std::scoped_lock lock(mutex);
  if (!writes.try_emplace(address).second)
    return accessor.getSite().fault(
        FaultKind::Race, "this scratch space has been written already");
  warp.unreleased.push_back({accessor.access, accessor.lanes, address});
  return Error::success();
}

Error Scratch::read(const ScratchHistory &warp, const Accessor &accessor,
                    uint64_t address) {
  std::scoped_lock lock(mutex);
  Ticket release = writes.lookup(address);
  if (warp.count && release.counter == warp.ticket.counter &&
      release.time <= warp.ticket.time &&
      accessor.knowledge.isAfter(accessor.lanes, *warp.count,
                                 warp.count->site.lanes))
    return Error::success();
  return accessor.getSite().fault(
      FaultKind::Race,
      "no counter orders this read of scratch space after a write");
}

void Scratch::count(ScratchHistory &warp, const Accessor &accessor,
                    uint64_t counter) {
  warp.count = accessor.access;
  warp.ticket = {counter, counts++};
  std::erase_if(warp.unreleased, [&](const ScratchHistory::Write &write) {
    if (!accessor.knowledge.isAfter(accessor.lanes, *write.access, write.lanes))
      return false;
    writes[write.address] = warp.ticket;
    return true;
  });
}
