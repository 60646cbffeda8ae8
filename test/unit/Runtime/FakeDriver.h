//===- FakeDriver.h - A strict CUDA driver that runs nothing ----*- C++ -*-===//
//
// It has two cards, whose memory is the host's. Like the real one, it refuses a
// call without a context, a handle of another context, code that is newer than
// itself, a cluster that does not fit, and whatever allocates or waits during a
// capture.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_TEST_UNIT_RUNTIME_FAKEDRIVER_H
#define QGEMM_TEST_UNIT_RUNTIME_FAKEDRIVER_H

#include <string>
#include <vector>

namespace qgemm::test {

struct FakeDriver {
  /// Off until a test resets the driver.
  bool isRecording = true;
  /// Each call so far, by name.
  std::vector<std::string> calls{};
  /// The call with this index fails.
  size_t failingCall = -1;
  bool hangs = false;
  int capability = 90;
  /// As `cuDriverGetVersion` gives it. FAKE_DRIVER_VERSION sets it for a tool.
  int version = 13000;
  int residentClusters = 30;
  /// Launches so far. The count stands for a capture's last node.
  size_t nodes = 0;
  /// How many nodes a capture's next one follows.
  size_t dependencies = 1;
  /// Of the last launch.
  unsigned blocks = 0;
  unsigned sharedBytes = 0;
  std::vector<unsigned> attributes{};
  int device = -1;
  std::string image{};
  unsigned clusterSize = 0;
  /// Of the last launch or copy.
  void *context = nullptr;
};

FakeDriver &getFakeDriver();

/// A green context, which shares the primary one's code.
void *makePartition(int device, int multiprocessors, int largestCluster);
/// As `cuCtxCreate` makes one, though it is not current.
void *makeContext(int device);

} // namespace qgemm::test

#endif // QGEMM_TEST_UNIT_RUNTIME_FAKEDRIVER_H
