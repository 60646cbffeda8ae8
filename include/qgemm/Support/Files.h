//===- Files.h - Reading and writing whole files ----------------*- C++ -*-===//

#ifndef QGEMM_SUPPORT_FILES_H
#define QGEMM_SUPPORT_FILES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <memory>

namespace qgemm {

/// Maps a file. "-" is standard input; it and other streams may hold 256 MiB.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readFile(llvm::StringRef path);

/// Writes `pieces` in turn. A file is replaced whole or left as it was. "-" is
/// standard output.
llvm::Error writeFile(llvm::StringRef path,
                      llvm::ArrayRef<llvm::StringRef> pieces);

/// Fails as `writeFile` would for want of a folder or of permission, so that a
/// long run can find out before it starts.
llvm::Error checkWritable(llvm::StringRef path);

} // namespace qgemm

#endif // QGEMM_SUPPORT_FILES_H
