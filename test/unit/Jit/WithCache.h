//===- WithCache.h - Tests that count what is compiled ----------*- C++ -*-===//

#ifndef QGEMM_TEST_UNIT_SERVING_WITHCACHE_H
#define QGEMM_TEST_UNIT_SERVING_WITHCACHE_H

#include "InFolder.h"

namespace qgemm::test {

/// Has an empty cache, and a stand-in for ptxas whose cubin is a checksum.
class WithCache : public InFolder {
protected:
  void SetUp() override {
    InFolder::SetUp();
    ASSERT_OK(writeFile(locate("runs"), {}));
    ASSERT_OK(writeFile(locate("ptxas"),
                        {"#!/bin/sh\n"
                         "echo >> \"${0%/*}/runs\"\n"
                         "{ printf '\\177ELF'; cksum; } < \"$6\" > \"$5\"\n"}));
    ASSERT_FALSE(llvm::sys::fs::setPermissions(locate("ptxas"),
                                               llvm::sys::fs::owner_all));
    setenv("PATH", (folder + ":" + path).str().c_str(), 1);
    setenv("QGEMM_CACHE_DIR", locate("cache").c_str(), 1);
    unsetenv("QGEMM_CACHE_MB");
  }
  void TearDown() override {
    setenv("PATH", path.c_str(), 1);
    InFolder::TearDown();
  }

  size_t countCompiled() const { return read("runs").size(); }

private:
  std::string path = llvm::StringRef(std::getenv("PATH")).str();
};

} // namespace qgemm::test

#endif // QGEMM_TEST_UNIT_SERVING_WITHCACHE_H
