//===- Driver.cpp - The CUDA driver, opened at run time -------------------===//

#include "qgemm/Runtime/Driver.h"

#include <dlfcn.h>

#include <string>

using namespace qgemm;
using namespace qgemm::cuda;

static_assert(sizeof(LaunchAttribute) == 72 && sizeof(LaunchConfig) == 56,
              "these must match CUlaunchAttribute and CUlaunchConfig");
static_assert(sizeof(SmResource) == 144, "this must match CUdevResource");

static void *getLibrary() {
  static void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  return library;
}

EntryPointBase::EntryPointBase(const char *name)
    : name(name), address(getLibrary() ? dlsym(getLibrary(), name) : nullptr) {}

Failure EntryPointBase::explain(int code) const {
  constexpr int outOfMemory = 2;
  if (!getLibrary())
    return fail("the NVIDIA driver (libcuda.so.1) cannot be loaded");
  if (!address)
    return fail("the NVIDIA driver is too old to have " + std::string(name));

  const char *reason = nullptr;
  if (getDriver().getErrorString.getCode(code, &reason) != 0)
    reason = "unknown error";
  std::string message = std::string(name) + " failed: " + reason +
                        " (CUDA error " + std::to_string(code) + ")";
  return code == outOfMemory ? refuse(message) : fail(message);
}

const Driver &cuda::getDriver() {
  static const Driver driver;
  return driver;
}
