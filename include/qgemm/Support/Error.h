//===- Error.h - Bad input and failed runs ----------------------*- C++ -*-===//
//
// An error means that the input was bad, unless it is a RunFailure.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_SUPPORT_ERROR_H
#define QGEMM_SUPPORT_ERROR_H

#include "qgemm/Base/Result.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

namespace qgemm {

/// The input was good, but a device, a kernel or an outside tool failed.
class RunFailure : public llvm::ErrorInfo<RunFailure, llvm::StringError> {
public:
  static inline char ID = 0; // NOLINT(readability-identifier-naming)

  explicit RunFailure(const llvm::Twine &message)
      : ErrorInfo(message, llvm::inconvertibleErrorCode()) {}
};

template <typename... Values>
llvm::Error makeInputError(const char *format, Values &&...values) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Values>(values)...));
}

template <typename... Values>
llvm::Error makeRunFailure(const char *format, Values &&...values) {
  return llvm::make_error<RunFailure>(
      llvm::formatv(format, std::forward<Values>(values)...));
}

template <typename T>
llvm::Error toError(const Result<T> &result) {
  if (!result.failed())
    return llvm::Error::success();
  const Failure &failure = result.getFailure();
  return failure.kind == Failure::Kind::Run
             ? makeRunFailure("{0}", failure.message)
             : makeInputError("{0}", failure.message);
}

template <typename T>
llvm::Expected<T> toExpected(Result<T> result) {
  if (result.failed())
    return toError(result);
  return std::move(*result);
}

} // namespace qgemm

#endif // QGEMM_SUPPORT_ERROR_H
