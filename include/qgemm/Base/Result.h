//===- Result.h - A value, or why there is none -----------------*- C++ -*-===//
//
// The runtime cannot use llvm::Expected: it links no LLVM.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_BASE_RESULT_H
#define QGEMM_BASE_RESULT_H

#include <cassert>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>

namespace qgemm {

struct Failure {
  enum class Kind : uint8_t {
    /// The request was refused, and nothing was written.
    BadInput,
    /// The driver or the kernel failed.
    Run,
  };

  Kind kind;
  std::string message;
};

template <typename T>
class [[nodiscard]] Result {
public:
  Result() = default;
  Result(T value) : state(std::move(value)) {}
  Result(Failure failure) : state(std::move(failure)) {}

  bool failed() const { return std::holds_alternative<Failure>(state); }
  const Failure &getFailure() const {
    assert(failed());
    return *std::get_if<Failure>(&state);
  }
  T &operator*() {
    assert(!failed());
    return *std::get_if<T>(&state);
  }
  T *operator->() { return &**this; }

private:
  std::variant<T, Failure> state;
};

/// `{}` is success.
using Status = Result<std::monostate>;

inline Failure refuse(std::string message) {
  return {Failure::Kind::BadInput, std::move(message)};
}

inline Failure fail(std::string message) {
  return {Failure::Kind::Run, std::move(message)};
}

} // namespace qgemm

#endif // QGEMM_BASE_RESULT_H
