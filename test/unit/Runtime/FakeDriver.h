//===- FakeDriver.h - A CUDA driver that fails on demand --------*- C++ -*-===//

#ifndef QGEMM_TEST_UNIT_RUNTIME_FAKEDRIVER_H
#define QGEMM_TEST_UNIT_RUNTIME_FAKEDRIVER_H

#include <string>
#include <vector>

namespace qgemm::test {

struct FakeDriver {
  /// Each call so far, by name.
  std::vector<std::string> calls;
  /// The call with this index fails.
  size_t failingCall = -1;
  bool hangs = false;
  int residentClusters = 30;
  /// Of the last launch.
  unsigned blocks = 0;
  std::vector<unsigned> attributes;
};

FakeDriver &getFakeDriver();

} // namespace qgemm::test

#endif // QGEMM_TEST_UNIT_RUNTIME_FAKEDRIVER_H
