//===- Signals.h - Cleaning up after an interrupt ---------------*- C++ -*-===//
//
// LLVM's clean-up takes over a dozen signals. A tool may let it, but the
// library must leave those of its host alone.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_SUPPORT_SIGNALS_H
#define QGEMM_SUPPORT_SIGNALS_H

#include "llvm/ADT/StringRef.h"

namespace qgemm {

void allowSignalHandlers();

/// Does nothing until signal handlers are allowed.
void removeOnSignal(llvm::StringRef path);

} // namespace qgemm

#endif // QGEMM_SUPPORT_SIGNALS_H
