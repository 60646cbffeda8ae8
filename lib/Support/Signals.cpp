//===- Signals.cpp - Cleaning up after an interrupt -----------------------===//

#include "qgemm/Support/Signals.h"

#include "llvm/Support/Signals.h"

#include <atomic>

static std::atomic<bool> isAllowed = false;

void qgemm::allowSignalHandlers() { isAllowed = true; }

void qgemm::removeOnSignal(llvm::StringRef path) {
  if (isAllowed)
    llvm::sys::RemoveFileOnSignal(path);
}
