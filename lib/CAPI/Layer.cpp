//===- Layer.cpp - From a caller's views to a launch ----------------------===//
//
// A workspace is the kernels' scratch space, and then the room that act-order
// gathers A into. Layers share workspaces, so it begins with the counters of
// scratch space even where no kernel has any.
//
//===----------------------------------------------------------------------===//

#include "Layer.h"

#include "Boundary.h"

using namespace qgemm;
using namespace qgemm::capi;

static Checklist listOperands(const Problem &problem) {
  std::vector<Operand> operands = problem.getOperands();
  operands.push_back(Operand::Workspace);
  return Checklist(operands);
}

qgemm_layer::qgemm_layer(const Problem &problem)
    : problem(problem.getPacked()), operands(listOperands(this->problem)) {
  for (Operand operand : this->problem.getOperands())
    if (int64_t stride = describe(this->problem, operand, 1).row_stride;
        stride == describe(this->problem, operand, maxExtent).row_stride)
      rowStrides[static_cast<size_t>(operand)] = stride;
}

static int64_t locateGatheredA(const qgemm_layer &layer, int64_t m) {
  constexpr int64_t step = 256;
  return std::max<int64_t>(scratchCounterBytes,
                           (layer.countScratchBytes(m) + step - 1) / step *
                               step);
}

qgemm_status qgemm_layer_workspace_size(const qgemm_layer *layer, int64_t m,
                                        size_t *bytes) {
  return guard({{"layer", layer}, {"bytes", bytes}}, [&]() -> Status {
    const Problem &problem = layer->problem;
    if (Status status = checkSizes(problem, m); status.failed())
      return status;
    *bytes = problem.reordersA() && m > 0
                 ? locateGatheredA(*layer, m) +
                       describe(problem, Operand::Workspace, m).bytes
                 : layer->countScratchBytes(m);
    return {};
  });
}

/// Gives `view` the smallest of any stride that it leaves out.
static OperandView complete(const qgemm_layer &layer, Operand operand,
                            int64_t m, OperandView view) {
  const Problem &problem = layer.problem;
  if (view.rowStride == 0)
    view.rowStride = layer.rowStrides[static_cast<size_t>(operand)];
  bool lacksPlanes = view.planeStride == 0 && problem.hasPlanes(operand);
  if (view.rowStride != 0 && !lacksPlanes)
    return view;
  Storage storage = problem.getStorage(operand, m);
  if (view.rowStride == 0)
    view.rowStride =
        problem.getPackedStride(operand, m) * getByteWidth(storage.type);
  // A stride that overflows is refused later.
  if (lacksPlanes &&
      __builtin_mul_overflow(storage.rows, view.rowStride, &view.planeStride))
    view.planeStride = INT64_MAX;
  return view;
}

static Status readViews(const qgemm_layer &layer,
                        std::span<const qgemm_view> views,
                        LaunchArguments &arguments) {
  const Problem &problem = layer.problem;
  Checklist checklist = layer.operands;
  for (const auto &[number, data, planeStride, rowStride] : views) {
    Result<Operand> operand = checklist.tick(number);
    if (operand.failed())
      return operand.getFailure();
    auto address = reinterpret_cast<uint64_t>(data);
    if (*operand == Operand::Workspace)
      arguments.scratch = address;
    else
      arguments[*operand] = complete(layer, *operand, arguments.m,
                                     {address, rowStride, planeStride});
  }
  if (problem.reordersA() && arguments.scratch != 0)
    arguments[Operand::Workspace] =
        complete(layer, Operand::Workspace, arguments.m,
                 {arguments.scratch + locateGatheredA(layer, arguments.m)});
  return {};
}

qgemm_status qgemm_layer_launch(const qgemm_layer *layer, int64_t m,
                                int64_t expected_m, const qgemm_view *views,
                                size_t view_count, uint32_t flags,
                                void *stream) {
  return guard(
      {{"layer", layer}, {"views", views, view_count}}, [&]() -> Status {
        if (Status status = checkSizes(layer->problem, m); status.failed())
          return status;
        if (expected_m < 0)
          return refuse("the expected M is negative");
        if ((flags & ~uint32_t{QGEMM_LAUNCH_DEPENDENT}) != 0)
          return refuse("the flags have a bit that this release does not know");
        if (view_count > operandKinds)
          return refuse("there are more views than operands");
        LaunchArguments arguments{.m = m};
        if (Status status = readViews(*layer, {views, view_count}, arguments);
            status.failed() || m == 0)
          return status;

        Memory memory(stream);
        if (Status status = memory.add(arguments); status.failed())
          return status;
        if (memory.isEmpty())
          return refuseOperand(Operand::A, "has a null address");
        bool isExpected =
            layer->problem.grouping == Grouping::Masked && expected_m != 0;
        return layer->launch(
            arguments, isExpected ? std::min(expected_m, m) : m, memory,
            flags ? Ordering::Dependent : Ordering::Full, stream);
      });
}

void qgemm_layer_destroy(qgemm_layer *layer) { delete layer; }
