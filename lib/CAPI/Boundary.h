//===- Boundary.h - Where C calls C++ ---------------------------*- C++ -*-===//
//
// Every entry point is `return guard([&] { ... });`. Nothing here uses LLVM.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_CAPI_BOUNDARY_H
#define QGEMM_LIB_CAPI_BOUNDARY_H

#include "qgemm/Base/Result.h"
#include "qgemm/qgemm.h"

#include <exception>
#include <initializer_list>

namespace qgemm::capi {

/// A `Status`, or the answer that there is no kernel.
struct [[nodiscard]] Outcome {
  Outcome() = default;
  Outcome(const Failure &failure)
      : code(failure.kind == Failure::Kind::Run ? QGEMM_FAILED
                                                : QGEMM_BAD_INPUT),
        message(failure.message) {}
  Outcome(const Status &status) {
    if (status.failed())
      *this = status.getFailure();
  }
  static Outcome unsupported(std::string reason) {
    Outcome outcome;
    outcome.code = QGEMM_UNSUPPORTED;
    outcome.message = std::move(reason);
    return outcome;
  }

  bool failed() const { return code != QGEMM_OK; }

  qgemm_status code = QGEMM_OK;
  std::string message;
};

/// These keep the message for `qgemm_last_error`.
qgemm_status report(Outcome outcome) noexcept;
qgemm_status report(const std::exception &exception) noexcept;

/// Runs `body`, which returns a `Status` or an `Outcome`. Only the standard
/// library throws, and only for want of memory or threads.
template <typename Body>
qgemm_status guard(Body body) noexcept {
  try {
    return report(body());
  } catch (const std::exception &exception) {
    return report(exception);
  }
}

/// A parameter that must not be null.
struct Required {
  /// An empty list needs no address.
  template <typename T>
  Required(const char *name, T *pointer, size_t count = 1)
      : name(name), isMissing(!pointer && count != 0) {}

  const char *name;
  bool isMissing;
};

/// The same, once no pointer is null.
template <typename Body>
qgemm_status guard(std::initializer_list<Required> pointers,
                   Body body) noexcept {
  return guard([&]() -> Outcome {
    for (auto [name, isMissing] : pointers)
      if (isMissing)
        return refuse("'" + std::string(name) + "' is null");
    return body();
  });
}

} // namespace qgemm::capi

#endif // QGEMM_LIB_CAPI_BOUNDARY_H
