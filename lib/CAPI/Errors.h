//===- Errors.h - The compiler's side of the boundary -----------*- C++ -*-===//

#ifndef QGEMM_LIB_CAPI_ERRORS_H
#define QGEMM_LIB_CAPI_ERRORS_H

#include "Boundary.h"

#include "qgemm/Options/Option.h"
#include "qgemm/Support/Error.h"

namespace qgemm::capi {

inline Status toStatus(llvm::Error error) {
  if (!error)
    return {};
  bool isRun = error.isA<RunFailure>();
  std::string message = llvm::toString(std::move(error));
  return isRun ? fail(message) : refuse(message);
}

inline Outcome toUnsupported(llvm::Error error) {
  return error ? Outcome::unsupported(llvm::toString(std::move(error)))
               : Outcome();
}

/// `texts` is null, or ends in null.
inline Status setOptions(OptionList &list, const char *const *texts) {
  for (; texts && *texts; ++texts)
    if (llvm::Error error = list.set(*texts))
      return toStatus(std::move(error));
  return {};
}

} // namespace qgemm::capi

#endif // QGEMM_LIB_CAPI_ERRORS_H
