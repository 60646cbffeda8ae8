//===- KernelPlan.cpp - The kernels that serve a layer at every M ---------===//

#include "qgemm/Compiler/KernelPlan.h"

#include "qgemm/Compiler/Session.h"
#include "qgemm/Schedule/CostModel.h"
#include "qgemm/Schedule/Cover.h"

using namespace qgemm;

const std::string &KernelPlan::getSchedule(int64_t m) const {
  return schedules[findKernel(ranges, m)];
}

llvm::Expected<KernelPlan> qgemm::planKernels(const Source &source,
                                              const CompileOptions &options,
                                              size_t mostKernels) {
  llvm::Expected<Target> target = getTarget(options);
  if (!target)
    return target.takeError();
  Session session;
  llvm::Expected<FusionGroup> group = session.parseKernel(source);
  if (!group)
    return group.takeError();
  if (!group->gemm)
    return KernelPlan{{""}, {{maxExtent, 0}}};

  llvm::Expected<ScheduleAttr> given = session.parseSchedule(options.schedule);
  if (!given)
    return given.takeError();
  llvm::Expected<Cover> cover =
      coverRows(*group->gemm, *given, *target, mostKernels);
  if (!cover)
    return cover.takeError();
  KernelPlan plan{{}, cover->ranges};
  for (const Schedule &schedule : cover->schedules)
    plan.schedules.push_back(
        printSchedule(schedule.getAttribute(&session.context)));
  return plan;
}

llvm::Expected<std::map<int64_t, bool>>
qgemm::findRowsApart(const Source &source, const CompileOptions &options,
                     const KernelPlan &fused, const KernelPlan &bare) {
  llvm::Expected<Target> target = getTarget(options);
  if (!target)
    return target.takeError();
  Session session;
  llvm::Expected<GemmSpec> gemm = session.parseGemm(source);
  if (!gemm)
    return gemm.takeError();
  auto read = [&](const KernelPlan &plan, int64_t m) {
    return Schedule::get(
        llvm::cantFail(session.parseSchedule(plan.getSchedule(m))), *target);
  };

  // Past this, tiles are many, and only the bytes differ.
  int64_t mostRows = std::max<int64_t>(8192, 512 * gemm->experts);
  std::map<int64_t, bool> choices;
  for (int64_t m = 8; m <= mostRows;
       m += std::max<int64_t>(8, llvm::bit_floor<uint64_t>(m) / 8))
    choices[m] = isFasterApart(*gemm, m, read(fused, m), read(bare, m));
  choices[maxExtent] = false;
  return choices;
}
