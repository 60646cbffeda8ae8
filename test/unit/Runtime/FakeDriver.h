//===- FakeDriver.h - A strict CUDA driver that runs nothing ----*- C++ -*-===//
//
// It has two cards, whose memory is the host's. Like the real one, it refuses a
// call without a context, a handle of another context, and whatever allocates
// or waits during a capture.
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
  int residentClusters = 30;
  /// Of the last launch.
  unsigned blocks = 0;
  std::vector<unsigned> attributes{};
  int device = -1;
  std::string image{};
};

FakeDriver &getFakeDriver();

} // namespace qgemm::test

#endif // QGEMM_TEST_UNIT_RUNTIME_FAKEDRIVER_H
