//===- Layer.cpp - From a caller's views to a launch ----------------------===//

#include "Layer.h"

#include "Boundary.h"

#include <algorithm>

using namespace qgemm;
using namespace qgemm::capi;

qgemm_layer::qgemm_layer(const Computation &computation)
    : signature(getLaunchSignature(computation)),
      operands(signature.getOperands()) {
  operands.insert(std::ranges::lower_bound(operands, Operand::Workspace),
                  Operand::Workspace);
}

qgemm_status qgemm_layer_workspace_size(const qgemm_layer *layer, int64_t m,
                                        size_t *bytes) {
  return guard({{"layer", layer}, {"bytes", bytes}}, [&]() -> Status {
    if (Status status = checkSizes(layer->signature, m); status.failed())
      return status;
    *bytes = layer->countWorkspaceBytes(m);
    return {};
  });
}

qgemm_status qgemm_layer_zeroed_size(const qgemm_layer *layer, int64_t m,
                                     size_t *bytes) {
  return guard({{"layer", layer}, {"bytes", bytes}}, [&]() -> Status {
    if (Status status = checkSizes(layer->signature, m); status.failed())
      return status;
    *bytes = layer->countZeroedBytes(m);
    return {};
  });
}

/// Gives `view` the smallest of any stride that it leaves out.
static OperandView complete(const Buffer &buffer, int64_t m, OperandView view) {
  if (view.rowStride == 0)
    view.rowStride = buffer.getRowStride(m);
  // A stride that overflows is refused later.
  if (view.planeStride == 0 && buffer.isStack() &&
      __builtin_mul_overflow(buffer.rows.get(m), view.rowStride,
                             &view.planeStride))
    view.planeStride = INT64_MAX;
  return view;
}

static Status readViews(const qgemm_layer &layer,
                        std::span<const qgemm_view> views,
                        LaunchArguments &arguments) {
  Checklist checklist(layer.operands);
  arguments.operands.reserve(views.size());
  for (const auto &[number, data, planeStride, rowStride] : views) {
    Result<Operand> operand = checklist.tick(number);
    if (operand.failed())
      return operand.getFailure();
    auto address = reinterpret_cast<uint64_t>(data);
    if (*operand == Operand::Workspace)
      arguments.scratch = address;
    else
      arguments.operands.emplace_back(
          *operand, complete(layer.signature[*operand], arguments.m,
                             {address, rowStride, planeStride}));
  }
  return {};
}

/// No kernel runs, but a route's counts and a tensor's scale are still results.
static Status finishWithoutRows(const Signature &signature,
                                const LaunchArguments &arguments,
                                void *stream) {
  Memory memory(stream);
  for (const auto &[operand, view] : arguments.operands) {
    auto [type, rows, columns, planes] = signature[operand].getStorage(0);
    if (!isOutput(operand) || rows * columns == 0)
      continue;
    if (view.address == 0)
      return refuseOperand(operand, "has a null address");
    if (Status status = memory.add(operand, view.address); status.failed())
      return status;
    for (int64_t row = 0; row < planes * rows; ++row)
      if (Status status =
              memory.zero(view.address + row / rows * view.planeStride +
                              row % rows * view.rowStride,
                          columns * getByteWidth(type));
          status.failed())
        return status;
  }
  return {};
}

static Ordering getOrdering(uint32_t flags) {
  if (flags & QGEMM_LAUNCH_AUTO)
    return Ordering::Guarded;
  if (flags & QGEMM_LAUNCH_BRIDGING)
    return Ordering::Bridging;
  return flags ? Ordering::Dependent : Ordering::Full;
}

qgemm_status qgemm_layer_launch(const qgemm_layer *layer, int64_t m,
                                int64_t expected_m, const qgemm_view *views,
                                size_t view_count, uint32_t flags,
                                void *stream) {
  return guard(
      {{"layer", layer}, {"views", views, view_count}}, [&]() -> Status {
        if (Status status = checkSizes(layer->signature, m); status.failed())
          return status;
        if (expected_m < 0)
          return refuse("the expected M is negative");
        if ((flags & ~uint32_t{QGEMM_LAUNCH_DEPENDENT | QGEMM_LAUNCH_BRIDGING |
                               QGEMM_LAUNCH_AUTO}) != 0)
          return refuse("the flags have a bit that this release does not know");
        if (view_count > std::max(operandRoles, layer->operands.size()))
          return refuse("there are more views than operands");
        LaunchArguments arguments{.m = m};
        if (Status status = readViews(*layer, {views, view_count}, arguments);
            status.failed())
          return status;
        if (m == 0)
          return finishWithoutRows(layer->signature, arguments, stream);

        Memory memory(stream);
        if (Status status = memory.add(arguments); status.failed())
          return status;
        if (memory.isEmpty())
          return refuseOperand(Operand::A, "has a null address");
        bool isExpected =
            layer->signature.moeLayout == MoeLayout::Masked && expected_m != 0;
        return layer->launch(arguments,
                             isExpected ? std::min(expected_m, m) : m, memory,
                             getOrdering(flags), stream);
      });
}

void qgemm_layer_destroy(qgemm_layer *layer) { delete layer; }
