//===- Boundary.h - Where C calls C++ ---------------------------*- C++ -*-===//
//
// Every entry point is `return guard([&] { ... });`. Nothing here uses LLVM.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_CAPI_BOUNDARY_H
#define QGEMM_LIB_CAPI_BOUNDARY_H

#include "qgemm/Runtime/Result.h"
#include "qgemm/qgemm.h"

#include <exception>
#include <initializer_list>

namespace qgemm::capi {

/// Keeps the message for `qgemm_last_error`.
qgemm_status report(const Failure &failure) noexcept;
qgemm_status report(const std::exception &exception) noexcept;

/// Runs `body`, which returns a `Status`. Only the standard library throws, and
/// only for want of memory or threads.
template <typename Body>
qgemm_status guard(Body body) noexcept {
  try {
    Status status = body();
    return status.failed() ? report(status.getFailure()) : QGEMM_OK;
  } catch (const std::exception &exception) {
    return report(exception);
  }
}

/// A parameter that must not be null.
struct Required {
  const char *name;
  const void *pointer;
  /// An empty list needs no address.
  size_t count = 1;
};

/// The same, once no pointer is null.
template <typename Body>
qgemm_status guard(std::initializer_list<Required> pointers,
                   Body body) noexcept {
  return guard([&]() -> Status {
    for (auto [name, pointer, count] : pointers)
      if (!pointer && count != 0)
        return refuse("'" + std::string(name) + "' is null");
    return body();
  });
}

} // namespace qgemm::capi

#endif // QGEMM_LIB_CAPI_BOUNDARY_H
