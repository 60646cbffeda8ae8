//===- InFolder.h - Tests with a folder of their own ------------*- C++ -*-===//

#ifndef QGEMM_TEST_UNIT_SUPPORT_INFOLDER_H
#define QGEMM_TEST_UNIT_SUPPORT_INFOLDER_H

#include "Matchers.h"

#include "qgemm/Support/Files.h"

#include "llvm/Support/FileSystem.h"

namespace qgemm::test {

class InFolder : public testing::Test {
protected:
  void SetUp() override {
    ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("qgemm-test", folder));
  }
  void TearDown() override {
    EXPECT_FALSE(llvm::sys::fs::remove_directories(folder));
  }

  std::string locate(llvm::StringRef name) const {
    return (folder + "/" + name).str();
  }
  std::string read(llvm::StringRef name) const {
    return take(readFile(locate(name)))->getBuffer().str();
  }
  int countFiles() const {
    int count = 0;
    std::error_code code;
    for (llvm::sys::fs::directory_iterator entry(folder, code), end;
         entry != end; entry.increment(code))
      ++count;
    return count;
  }

  llvm::SmallString<128> folder;
};

} // namespace qgemm::test

#endif // QGEMM_TEST_UNIT_SUPPORT_INFOLDER_H
