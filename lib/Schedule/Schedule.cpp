//===- Schedule.cpp - How a product is mapped to the GPU ------------------===//

#include "qgemm/Schedule/Schedule.h"

using namespace mlir;
using namespace qgemm;

Schedule Schedule::get(ScheduleAttr attribute, const Target &target) {
  Schedule schedule{.wgmma = target.architecture->hasWgmma, .target = target};
  if (!attribute)
    return schedule;
  if (DenseI32ArrayAttr tile = attribute.getTile()) {
    schedule.tileM = tile[0];
    schedule.tileN = tile[1];
    schedule.tileK = tile[2];
  }
  auto readFlag = [](bool &knob, BoolAttr given) {
    knob = given ? given.getValue() : knob;
  };
  readFlag(schedule.swap, attribute.getSwap());
  readFlag(schedule.stream, attribute.getStream());
  readFlag(schedule.wgmma, attribute.getWgmma());
  readFlag(schedule.deferNext, attribute.getDeferNext());

  auto read = [](auto &knob, auto given) { knob = given.value_or(knob); };
  read(schedule.warpgroups, attribute.getWarpgroups());
  read(schedule.stages, attribute.getStages());
  read(schedule.promote, attribute.getPromote());
  read(schedule.partials, attribute.getPartials());
  read(schedule.splitK, attribute.getSplitK());
  read(schedule.teams, attribute.getTeams());
  read(schedule.multicast, attribute.getMulticast());
  read(schedule.band, attribute.getBand());
  read(schedule.occupancy, attribute.getOccupancy());
  read(schedule.storeBuffers, attribute.getStoreBuffers());
  return schedule;
}

ScheduleAttr Schedule::getAttribute(MLIRContext *context) const {
  return ScheduleAttr::get(
      context, DenseI32ArrayAttr::get(context, {tileM, tileN, tileK}),
      BoolAttr::get(context, swap), warpgroups, stages, promote, partials,
      splitK, teams, multicast, band, occupancy, storeBuffers,
      BoolAttr::get(context, stream),
      getArchitecture().hasWgmma ? BoolAttr::get(context, wgmma) : nullptr,
      getArchitecture().hasDependentLaunch ? BoolAttr::get(context, deferNext)
                                           : nullptr);
}
