//===- Files.h - Reading and writing whole files ----------------*- C++ -*-===//

#ifndef QGEMM_SUPPORT_FILES_H
#define QGEMM_SUPPORT_FILES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <memory>

namespace qgemm {

/// Whether `path` is "-", a pipe, a device or an open descriptor such as
/// /dev/stdout. Those can be neither mapped nor replaced.
bool isStream(llvm::StringRef path);

/// Maps a file. "-" is standard input; it and other streams may hold 256 MiB.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readFile(llvm::StringRef path);

/// Maps a regular file, and refuses anything that a read could wait on.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
mapFile(llvm::StringRef path);

/// Text in UTF-8, without a byte-order mark. One of UTF-16 or UTF-32 has the
/// text converted.
llvm::Expected<std::string> decodeText(llvm::StringRef bytes);

/// Reads and decodes any text file, or a stream, of up to 256 MiB.
llvm::Expected<std::string> readTextFile(llvm::StringRef path);

/// Whether `contents` are what Git leaves in place of a file it has not
/// fetched.
inline bool isGitLfsPointer(llvm::StringRef contents) {
  return contents.starts_with("version https://git-lfs");
}

/// Writes `pieces` in turn. A file is replaced whole or left as it was, and a
/// stream is added to. "-" is standard output.
llvm::Error writeFile(llvm::StringRef path,
                      llvm::ArrayRef<llvm::StringRef> pieces);

/// Makes the file if it is missing.
llvm::Error appendToFile(llvm::StringRef path, llvm::StringRef text);

/// Runs `action` while no other process does so for the same file. The lock is
/// a second file beside it, and a process that dies lets go.
llvm::Error withFileLock(llvm::StringRef path,
                         llvm::function_ref<llvm::Error()> action);

/// Fails as `writeFile` would for want of a folder or of permission, so that a
/// long run can find out before it starts.
llvm::Error checkWritable(llvm::StringRef path);

} // namespace qgemm

#endif // QGEMM_SUPPORT_FILES_H
