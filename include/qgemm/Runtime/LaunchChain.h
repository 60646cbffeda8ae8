//===- LaunchChain.h - Our launches in a row, in a capture ------*- C++ -*-===//
//
// A stream does not say what it holds, so any kernel may be writing a weight.
// A graph under capture does. Where its last nodes are all ours, it is known
// what they write.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_RUNTIME_LAUNCHCHAIN_H
#define QGEMM_RUNTIME_LAUNCHCHAIN_H

#include "qgemm/Runtime/Driver.h"
#include "qgemm/Runtime/Launch.h"

#include <functional>
#include <optional>
#include <set>

namespace qgemm {

/// The launches since one that waited for all earlier work.
class LaunchChain {
public:
  /// Has `launch` queue a layer on `stream`. It gets `Ordering::Bridging` if no
  /// kernel that may still run writes a constant, and else `Ordering::Guarded`.
  /// Only a capture asks for the workspace's bytes.
  Status extend(cuda::Handle stream, const Signature &signature,
                const LaunchArguments &arguments,
                const std::function<int64_t()> &countWorkspaceBytes,
                const std::function<Status(Ordering)> &launch);

private:
  /// What a capture's next node will follow.
  struct End {
    uint64_t capture = 0;
    /// Null unless there is just one.
    cuda::Handle node = nullptr;

    bool operator==(const End &) const = default;
  };
  /// An address, and the one past the last byte.
  using Range = std::pair<uint64_t, uint64_t>;

  /// Nothing outside a capture.
  static std::optional<End> findEnd(cuda::Handle stream);
  static Range getRange(const Buffer &buffer, const LaunchArguments &arguments);
  bool writes(Range range) const;

  std::optional<End> end;
  std::set<Range> written;
};

} // namespace qgemm

#endif // QGEMM_RUNTIME_LAUNCHCHAIN_H
