//===- FakeDriver.cpp - A CUDA driver that fails on demand ----------------===//

#include "FakeDriver.h"

#include "qgemm/Runtime/Driver.h"

using namespace qgemm;
using cuda::Handle;
using test::getFakeDriver;

test::FakeDriver &test::getFakeDriver() {
  static FakeDriver driver;
  return driver;
}

static int record(const char *name) {
  constexpr int unknownError = 999;
  test::FakeDriver &driver = getFakeDriver();
  driver.calls.emplace_back(name);
  return driver.calls.size() - 1 == driver.failingCall ? unknownError : 0;
}

#define SUCCEEDS(name)                                                         \
  int name() { return record(#name); }
#define CREATES(name)                                                          \
  int name(Handle *handle) {                                                   \
    *handle = &getFakeDriver();                                                \
    return record(#name);                                                      \
  }

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
extern "C" {
SUCCEEDS(cuInit)
SUCCEEDS(cuDeviceGet)
SUCCEEDS(cuDeviceGetName)
CREATES(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuCtxSetCurrent)
CREATES(cuStreamCreate)
SUCCEEDS(cuStreamDestroy_v2)
CREATES(cuModuleLoadDataEx)
SUCCEEDS(cuModuleUnload)
CREATES(cuModuleGetFunction)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuTensorMapEncodeTiled)
CREATES(cuEventCreate)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventElapsedTime)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuStreamBeginCapture_v2)
SUCCEEDS(cuGraphDestroy)
CREATES(cuGraphInstantiateWithFlags)
SUCCEEDS(cuGraphLaunch)
SUCCEEDS(cuGraphExecDestroy)

int cuGetErrorString(int, const char **text) {
  *text = "injected";
  return 0;
}

int cuDeviceGetAttribute(int *value) {
  *value = 132;
  return record(__func__);
}

int cuOccupancyMaxActiveClusters(int *count) {
  *count = getFakeDriver().residentClusters;
  return record(__func__);
}

int cuStreamEndCapture(Handle, Handle *graph) {
  *graph = &getFakeDriver();
  return record(__func__);
}

int cuStreamQuery() {
  constexpr int notReady = 600;
  return getFakeDriver().hangs ? notReady : record(__func__);
}

int cuLaunchKernelEx(const cuda::LaunchConfig *config) {
  test::FakeDriver &driver = getFakeDriver();
  driver.blocks = config->grid[0];
  driver.attributes.clear();
  for (unsigned index = 0; index < config->attributeCount; ++index)
    driver.attributes.push_back(config->attributes[index].id);
  return record(__func__);
}
}
// NOLINTEND(readability-identifier-naming)
