//===- Layer.cpp - The kernels that serve a layer at every M --------------===//

#include "qgemm/Target/Layer.h"

#include "Session.h"
#include "qgemm/Schedule/Cover.h"

using namespace qgemm;

const std::string &LayerPlan::getSchedule(int64_t m) const {
  auto range = llvm::partition_point(
      ranges, [&](auto each) { return each.first < std::min(m, maxExtent); });
  return schedules[range->second];
}

llvm::Expected<LayerPlan> qgemm::planLayer(const Problem &problem,
                                           const CompileOptions &options) {
  if (llvm::Error error = checkOptions(options))
    return error;
  if (llvm::Error error = writeSource(problem).takeError())
    return error;
  if (!problem.multiplies)
    return LayerPlan{{""}, {{maxExtent, 0}}};
  Session session;
  llvm::Expected<ScheduleAttr> given = session.parseSchedule(options.schedule);
  if (!given)
    return given.takeError();
  llvm::Expected<Cover> cover = coverRows(problem, *given, maxLayerKernels);
  if (!cover)
    return cover.takeError();
  LayerPlan plan{{}, cover->ranges};
  for (const Schedule &schedule : cover->schedules)
    plan.schedules.push_back(
        printSchedule(schedule.getAttribute(&session.context)));
  return plan;
}
