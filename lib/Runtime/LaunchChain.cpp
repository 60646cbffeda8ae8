//===- LaunchChain.cpp - Our launches in a row, in a capture --------------===//

#include "qgemm/Runtime/LaunchChain.h"

#include <algorithm>

using namespace qgemm;

std::optional<LaunchChain::End> LaunchChain::findEnd(cuda::Handle stream) {
  constexpr int active = 1;
  int status = 0;
  uint64_t capture = 0;
  const cuda::Handle *nodes = nullptr;
  size_t count = 0;
  // This fails for edges of a special kind, which our launches do not leave.
  if (cuda::getDriver().describeCapture.getCode(stream, &status, &capture,
                                                nullptr, &nodes, &count) != 0 ||
      status != active)
    return std::nullopt;
  return End{capture, count == 1 ? *nodes : nullptr};
}

LaunchChain::Range LaunchChain::getRange(const Buffer &buffer,
                                         const LaunchArguments &arguments) {
  OperandView view = arguments[buffer.operand];
  Storage storage = buffer.getStorage(arguments.m);
  // Unsigned, since the launch has yet to refuse strides that overflow.
  uint64_t lastRow =
      static_cast<uint64_t>(storage.planes - 1) * view.planeStride +
      static_cast<uint64_t>(storage.rows - 1) * view.rowStride;
  return {view.address, view.address + lastRow +
                            storage.columns * getByteWidth(storage.type)};
}

bool LaunchChain::writes(Range range) const {
  return std::ranges::any_of(written, [&](Range other) {
    return other.first < range.second && range.first < other.second;
  });
}

Status LaunchChain::extend(cuda::Handle stream, const Signature &signature,
                           const LaunchArguments &arguments,
                           const std::function<int64_t()> &countWorkspaceBytes,
                           const std::function<Status(Ordering)> &launch) {
  std::optional<End> found = findEnd(stream);
  if (!found)
    return launch(Ordering::Guarded);

  bool isSafe =
      std::exchange(end, std::nullopt) == found && found->node &&
      std::ranges::none_of(signature.buffers, [&](const Buffer &buffer) {
        return buffer.isConstant && writes(getRange(buffer, arguments));
      });
  if (!isSafe)
    written.clear();
  if (Status status = launch(isSafe ? Ordering::Bridging : Ordering::Guarded);
      status.failed())
    return status;

  for (Operand operand : signature.getOutputs())
    written.insert(getRange(signature[operand], arguments));
  written.emplace(arguments.scratch, arguments.scratch + countWorkspaceBytes());
  end = findEnd(stream);
  return {};
}
