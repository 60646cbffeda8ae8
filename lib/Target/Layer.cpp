//===- Layer.cpp - The kernels that serve a layer at every M --------------===//

#include "qgemm/Target/Layer.h"

#include "Session.h"
#include "qgemm/Schedule/Cover.h"

using namespace qgemm;

const std::string &LayerPlan::getSchedule(int64_t m) const {
  return schedules[findKernel(ranges, m)];
}

llvm::Expected<LayerPlan> qgemm::planLayer(const Problem &problem,
                                           const CompileOptions &options,
                                           size_t mostKernels) {
  llvm::Expected<Target> target = getTarget(options);
  if (!target)
    return target.takeError();
  if (llvm::Error error = writeSource(problem).takeError())
    return error;
  if (!problem.multiplies)
    return LayerPlan{{""}, {{maxExtent, 0}}};
  Session session;
  llvm::Expected<ScheduleAttr> given = session.parseSchedule(options.schedule);
  if (!given)
    return given.takeError();
  llvm::Expected<Cover> cover =
      coverRows(problem, *given, *target, mostKernels);
  if (!cover)
    return cover.takeError();
  LayerPlan plan{{}, cover->ranges};
  for (const Schedule &schedule : cover->schedules)
    plan.schedules.push_back(
        printSchedule(schedule.getAttribute(&session.context)));
  return plan;
}
