//===- Gpu.h - A card and a stream on it ------------------------*- C++ -*-===//

#ifndef QGEMM_RUNTIME_GPU_H
#define QGEMM_RUNTIME_GPU_H

#include "qgemm/Runtime/Driver.h"

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace qgemm {

/// What the driver says of a card.
struct GpuProperties {
  std::string name;
  /// The compute capability: 90 for 9.0.
  int capability = 0;
  int multiprocessors = 0;
  int sharedBytesPerSm = 0;
  double clockHertz = 0;
  double memoryBytesPerSecond = 0;
  /// The CUDA release of its driver: 122 for 12.2.
  int driverRelease = 0;
};

class Gpu {
public:
  /// A driver object that is destroyed with its owner.
  using Owned = std::unique_ptr<void, std::function<void(cuda::Handle)>>;

  /// The first visible card, without opening it.
  static Result<GpuProperties> probe();
  /// Opens the first visible card and makes it current on this thread.
  static Result<std::unique_ptr<Gpu>> open();
  /// The card with that ordinal, for a library in another's process. It has no
  /// stream, is not made current, and is never closed.
  static Result<Gpu *> share(int ordinal);
  static Result<int> count();
  /// The ordinal of the card whose memory `address` is; nothing if it is the
  /// host's. `stream` is where it will be used. This does not start the driver.
  static Result<std::optional<int>> findOwner(uint64_t address,
                                              cuda::Handle stream);

  const GpuProperties &getProperties() const { return properties; }
  cuda::Handle getStream() const { return stream.get(); }
  /// Runs `body`, which returns a `Status`, in the context of `stream`. For a
  /// default stream that is the thread's own if it is on this card, and
  /// otherwise the primary one. Then the thread has what it had before.
  template <typename Body>
  Status whileCurrent(cuda::Handle stream, const Body &body) const;

  /// Waits for the stream. A fault, or work that outlasts the patience, loses
  /// the card: every later wait fails in the same way.
  Status synchronize();
  static constexpr std::chrono::seconds defaultPatience{120};
  void setPatience(std::chrono::seconds limit) { patience = limit; }

  /// Whether a fault or a hang has made the card useless to this process.
  bool isLost() { return getHealth().failed(); }

  Owned own(cuda::Handle handle, const cuda::EntryPoint<cuda::Handle> &destroy);
  /// Runs `call` unless the card is lost, where it might block for ever. If it
  /// fails, the next wait reports that.
  void release(const std::function<Status()> &call);

private:
  Gpu() = default;
  static Result<std::unique_ptr<Gpu>> attach(int ordinal);
  template <typename Body>
  static Status within(cuda::Handle context, const Body &body);
  static Result<int> findCard(cuda::Handle context);
  Result<cuda::Handle> findContext(cuda::Handle stream) const;
  Status getHealth();
  Status lose(const Status &reason);

  GpuProperties properties;
  std::chrono::seconds patience = defaultPatience;
  std::mutex healthMutex;
  Status health;
  int device = 0;
  cuda::Handle primary = nullptr;
  Owned stream;
};

template <typename Body>
Status Gpu::within(cuda::Handle context, const Body &body) {
  const cuda::Driver &driver = cuda::getDriver();
  cuda::Handle current = nullptr;
  if (Status status = driver.getContext(&current); status.failed())
    return status;
  if (current == context)
    return body();
  if (Status status = driver.pushContext(context); status.failed())
    return status;
  Status status = body();
  Status restored = driver.popContext(&current);
  return status.failed() ? status : restored;
}

template <typename Body>
Status Gpu::whileCurrent(cuda::Handle stream, const Body &body) const {
  Result<cuda::Handle> context = findContext(stream);
  return context.failed() ? context.getFailure() : within(*context, body);
}

} // namespace qgemm

#endif // QGEMM_RUNTIME_GPU_H
