//===- Matchers.h - Tests of llvm::Error and llvm::Expected -----*- C++ -*-===//

#ifndef QGEMM_TEST_UNIT_SUPPORT_MATCHERS_H
#define QGEMM_TEST_UNIT_SUPPORT_MATCHERS_H

#include "llvm/Support/Error.h"

#include <gmock/gmock.h>

namespace qgemm::test {

/// The value. An error ends the process, since nothing can follow it.
template <typename T>
T take(llvm::Expected<T> value) {
  return llvm::ExitOnError("unexpected error: ")(std::move(value));
}

/// Empty for success.
inline std::string getMessage(llvm::Error error) {
  return llvm::toString(std::move(error));
}

template <typename T>
std::string getMessage(llvm::Expected<T> value) {
  return getMessage(value.takeError());
}

} // namespace qgemm::test

#define ASSERT_OK(result) ASSERT_EQ(::qgemm::test::getMessage(result), "")
#define EXPECT_ERROR(result, text)                                             \
  EXPECT_THAT(::qgemm::test::getMessage(result), ::testing::HasSubstr(text))

#endif // QGEMM_TEST_UNIT_SUPPORT_MATCHERS_H
