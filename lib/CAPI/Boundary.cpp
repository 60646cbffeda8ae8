//===- Boundary.cpp - Where C calls C++ -----------------------------------===//

#include "Boundary.h"

#include <new>

using namespace qgemm;

static thread_local std::string lastMessage;
/// Apart from the string, which cannot be set when memory has run out.
static thread_local const char *lastError = "";

qgemm_status capi::report(Outcome outcome) noexcept {
  if (outcome.failed()) {
    lastMessage = std::move(outcome.message);
    lastError = lastMessage.c_str();
  }
  return outcome.code;
}

qgemm_status capi::report(const std::exception &exception) noexcept {
  lastError = dynamic_cast<const std::bad_alloc *>(&exception)
                  ? "out of host memory"
                  : "the host ran out of threads, or of another resource";
  return QGEMM_FAILED;
}

const char *qgemm_last_error() { return lastError; }

const char *qgemm_version() { return QGEMM_VERSION; }
