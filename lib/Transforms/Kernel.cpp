//===- Kernel.cpp - What a kernel's attributes say ------------------------===//

#include "qgemm/Transforms/Kernel.h"

#include "QThread/QThread.h"
#include "QTile/QTile.h"

using namespace mlir;
using namespace qgemm;

static constexpr StringLiteral launchName =
    qthread::QThreadDialect::LaunchAttrHelper::getNameStr();
static constexpr StringLiteral chunkStepsName = "qtile.chunk_steps";

LaunchShape LaunchShape::get(func::FuncOp kernel) {
  auto launch = kernel->getAttrOfType<qthread::LaunchAttr>(launchName);
  if (!launch)
    return {};
  return {
      launch.getThreads(),    launch.getSharedBytes(), launch.getClusterSize(),
      launch.getOccupancy(),  launch.getWorkRows(),    launch.getWorkColumns(),
      launch.getPersistent(), launch.getSplits(),      launch.getScratchBytes(),
      launch.getOverlaps(),   launch.getHalves(),      launch.getBand()};
}

void LaunchShape::attachTo(func::FuncOp kernel) const {
  kernel->setAttr(launchName,
                  qthread::LaunchAttr::get(
                      kernel.getContext(), threads, sharedBytes, clusterSize,
                      occupancy, workRows, workColumns, persistent, splits,
                      scratchBytes, overlaps, halves, band));
}

const Architecture &qgemm::getArchitecture(func::FuncOp function) {
  auto name =
      function->getAttrOfType<StringAttr>(QGemmDialect::architectureName);
  return name ? **findArchitecture(name.getValue()) : getDefaultArchitecture();
}

FailureOr<Target> qgemm::chooseTarget(func::FuncOp function, StringRef arch,
                                      int capability, int multiprocessors) {
  Result<const Architecture *> found =
      arch.empty() ? &getArchitecture(function) : findArchitecture(arch);
  if (found.failed())
    return emitError(function.getLoc(), found.getFailure().message);
  Target target{*found};
  if (capability != 0)
    target.card.capability = capability;
  if (multiprocessors != 0)
    target.card.multiprocessors = multiprocessors;
  if (!target.architecture->runsOn(target.card.capability) ||
      target.card.multiprocessors < 1)
    return emitError(function.getLoc(), "that card cannot run ")
           << target.architecture->name;
  return target;
}

void qgemm::guardConstants(ImplicitLocOpBuilder &builder) {
  if (llvm::any_of(builder.getBlock()->getArgumentTypes(), [](Type type) {
        auto matrix = dyn_cast<qtile::GlobalType>(type);
        return matrix && matrix.getConstant();
      }))
    qtile::GuardOp::create(builder);
}

void qgemm::joinGrid(ImplicitLocOpBuilder &builder,
                     const Architecture &architecture) {
  if (!architecture.hasDependentLaunch)
    return;
  guardConstants(builder);
  qthread::GridWaitOp::create(builder);
  qthread::GridLaunchNextOp::create(builder);
}

Schedule qgemm::getSchedule(func::FuncOp kernel) {
  return Schedule::get(
      kernel->getAttrOfType<ScheduleAttr>(QGemmDialect::scheduleName),
      {&getArchitecture(kernel)});
}

bool qgemm::isSumFromZero(scf::ForOp loop) {
  return loop.getNumResults() > 0 && isZeroInteger(loop.getLowerBound()) &&
         isOneInteger(loop.getStep()) &&
         getConstantIntValue(loop.getUpperBound()) &&
         llvm::all_equal(loop.getResultTypes()) &&
         llvm::all_of(loop.getInits(), [](Value init) {
           return init.getDefiningOp<qtile::ZeroOp>();
         });
}

void qgemm::setChunkSteps(scf::ForOp loop, int steps) {
  loop->setDiscardableAttr(chunkStepsName,
                           Builder(loop).getI32IntegerAttr(steps));
}

std::optional<int64_t> qgemm::takeChunkSteps(scf::ForOp loop) {
  auto steps = dyn_cast_if_present<IntegerAttr>(
      loop->removeDiscardableAttr(chunkStepsName));
  if (!steps || !steps.getValue().isStrictlyPositive())
    return std::nullopt;
  return steps.getValue().getLimitedValue(maxExtent);
}
