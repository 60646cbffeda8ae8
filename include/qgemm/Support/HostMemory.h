//===- HostMemory.h - Refusing work that will not fit -----------*- C++ -*-===//

#ifndef QGEMM_SUPPORT_HOSTMEMORY_H
#define QGEMM_SUPPORT_HOSTMEMORY_H

#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <string>

namespace qgemm {

/// As in "1.5 GiB".
std::string formatBytes(uint64_t bytes);

/// Fails unless `bytes` more can be held for `what`. Linux would grant the
/// allocation, and kill the process when it was used.
llvm::Error checkHostMemory(uint64_t bytes, const llvm::Twine &what);

} // namespace qgemm

#endif // QGEMM_SUPPORT_HOSTMEMORY_H
