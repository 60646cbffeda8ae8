//===- LaunchSequence.cpp - A layer's steps and their buffers -------------===//

#include "qgemm/Runtime/LaunchSequence.h"

using namespace qgemm;

LaunchSequence::LaunchSequence(const LayerImage &image)
    : signature(image.computation.getPacked()) {
  std::erase_if(signature.buffers, [](const Buffer &buffer) {
    return getRole(buffer.operand) == Operand::Workspace;
  });
  for (const Buffer &buffer : image.temporaries)
    temporaries.push_back({buffer});
  for (const auto &[bindings, kernels, ranges, rowsPerToken] : image.steps) {
    Step &step = steps.emplace_back(Step{bindings, ranges, rowsPerToken, {}});
    for (const KernelImage &kernel : kernels)
      step.kernels.push_back(kernel.info);
    for (auto [own, outer] : bindings) {
      if (getRole(outer) != Operand::Workspace)
        continue;
      int64_t &most = temporaries[getIndex(outer) - 1].mostRows;
      for (auto [rows, kernel] : ranges)
        most = std::max(most, kernel == noKernel ? 0 : rows / rowsPerToken);
    }
  }
}

static constexpr int64_t line = 256;

int64_t LaunchSequence::Temporary::countBytes(int64_t m) const {
  // The workspace itself is aligned only to 16 bytes.
  int64_t slack = buffer.alignment > 16 ? buffer.alignment : 0;
  return (buffer.countBytes(std::min(m, mostRows)) + slack + line - 1) & -line;
}

int64_t LaunchSequence::countScratchBytes(int64_t tokens) const {
  int64_t most = 0;
  for (const Step &step : steps) {
    int64_t m = tokens * step.rowsPerToken;
    for (auto [rows, index] : step.ranges) {
      if (index < step.kernels.size()) {
        const KernelInfo &info = step.kernels[index];
        // A masked layer may take any of these kernels for all of its rows.
        bool isMasked = info.signature.moeLayout == MoeLayout::Masked;
        most = std::max(most, qgemm::countScratchBytes(
                                  info, isMasked ? m : std::min(m, rows)));
      }
      if (rows >= m)
        break;
    }
  }
  return most;
}

int64_t LaunchSequence::locateTemporaries(int64_t m) const {
  return std::max<int64_t>(scratchCounterBytes,
                           (countScratchBytes(m) + line - 1) & -line);
}

int64_t LaunchSequence::countWorkspaceBytes(int64_t m) const {
  if (temporaries.empty() || m == 0)
    return countScratchBytes(m);
  int64_t bytes = locateTemporaries(m);
  for (const Temporary &temporary : temporaries)
    bytes += temporary.countBytes(m);
  return bytes;
}

Status LaunchSequence::addTemporaries(LaunchArguments &arguments) const {
  int64_t m = arguments.m;
  if (arguments.scratch == 0 || arguments.scratch % 16 != 0)
    return refuseOperand(Operand::Workspace, arguments.scratch
                                                 ? "must be aligned to 16 bytes"
                                                 : "has a null address");
  uint64_t next = arguments.scratch + locateTemporaries(m);
  for (const Temporary &temporary : temporaries) {
    const Buffer &buffer = temporary.buffer;
    uint64_t mask = buffer.alignment - 1;
    int64_t stride = buffer.getRowStride(m);
    arguments.operands.emplace_back(buffer.operand,
                                    OperandView{(next + mask) & ~mask, stride,
                                                stride * buffer.rows.get(m)});
    next += temporary.countBytes(m);
  }
  return {};
}

Status LaunchSequence::run(const LaunchArguments &arguments, int64_t expectedM,
                           Ordering ordering, const Launcher &launch) const {
  if (arguments.m == 0)
    return {};
  if (steps.size() > 1)
    for (const Buffer &buffer : signature.buffers)
      if (auto view = checkView(buffer, arguments.m, arguments[buffer.operand]);
          view.failed())
        return view.getFailure();
  LaunchArguments placed;
  if (!temporaries.empty())
    if (Status status = addTemporaries(placed = arguments); status.failed())
      return status;
  const LaunchArguments &all = temporaries.empty() ? arguments : placed;

  for (size_t index = 0; index < steps.size(); ++index) {
    const Step &step = steps[index];
    LaunchArguments own{.m = all.m * step.rowsPerToken, .scratch = all.scratch};
    // Steps stand in for each other only by the true M, as temporaries do.
    if (findKernel(step.ranges, own.m) == noKernel)
      continue;
    size_t kernel = findKernel(step.ranges, expectedM * step.rowsPerToken);
    own.operands.reserve(step.bindings.size());
    for (auto [inner, outer] : step.bindings)
      own.operands.emplace_back(inner, all[outer]);
    if (Status status = launch(
            index, kernel == noKernel ? findKernel(step.ranges, own.m) : kernel,
            own, ordering);
        status.failed())
      return status;
    // No step writes what is declared constant.
    ordering = Ordering::Dependent;
  }
  return {};
}
