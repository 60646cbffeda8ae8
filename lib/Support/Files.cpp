//===- Files.cpp - Reading and writing whole files ------------------------===//

#include "qgemm/Support/Files.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Signals.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Errc.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <random>

using namespace llvm;
using namespace qgemm;
namespace fs = llvm::sys::fs;

/// A pipe or a device, which can be neither mapped nor replaced.
static bool isStream(StringRef path) {
  return path == "-" || (fs::exists(path) && !fs::is_regular_file(path));
}

static Expected<std::unique_ptr<MemoryBuffer>> readStream(StringRef path) {
  Expected<fs::file_t> file =
      path == "-" ? fs::getStdinHandle() : fs::openNativeFileForRead(path);
  if (!file)
    return file.takeError();
  // Failing to close what was only read loses nothing.
  scope_exit close([&] { std::ignore = fs::closeFile(*file); });

  constexpr size_t limit = size_t{256} << 20;
  std::string text;
  std::vector<char> chunk(size_t{1} << 16);
  while (text.size() <= limit) {
    Expected<size_t> count = fs::readNativeFile(*file, chunk);
    if (!count)
      return count.takeError();
    if (*count == 0)
      return MemoryBuffer::getMemBufferCopy(text, path);
    text.append(chunk.data(), *count);
  }
  return makeInputError("a stream may hold at most {0} MiB", limit >> 20);
}

Expected<std::unique_ptr<MemoryBuffer>> qgemm::readFile(StringRef path) {
  auto buffer = isStream(path) ? readStream(path)
                               : errorOrToExpected(MemoryBuffer::getFile(
                                     path, /*IsText=*/false,
                                     /*RequiresNullTerminator=*/false));
  if (!buffer)
    return makeInputError("cannot read '{0}': {1}", path,
                          toString(buffer.takeError()));
  return buffer;
}

Expected<std::unique_ptr<MemoryBuffer>> qgemm::mapFile(StringRef path) {
  if (isStream(path))
    return makeInputError("cannot read '{0}': it is not a file", path);
  return readFile(path);
}

static Error writePieces(raw_fd_ostream &stream, ArrayRef<StringRef> pieces,
                         bool close) {
  for (StringRef piece : pieces)
    stream << piece;
  stream.flush();
  // A network file system may not find that it is full until then.
  if (close)
    stream.close();
  // A stream that is destroyed with its error still set aborts the process.
  std::error_code code = stream.error();
  stream.clear_error();
  return errorCodeToError(code);
}

static Error writeStream(StringRef path, ArrayRef<StringRef> pieces,
                         fs::OpenFlags flags = fs::OF_None) {
  std::error_code code;
  raw_fd_ostream stream(path, code, flags);
  return code ? errorCodeToError(code)
              : writePieces(stream, pieces, /*close=*/path != "-");
}

/// Writes `pieces` to a new file beside `path`, and returns that file's name.
/// LLVM's TempFile would take each '%' in the path for a random digit.
static Expected<std::string> writeBeside(StringRef path,
                                         ArrayRef<StringRef> pieces) {
  if (path.empty())
    return errorCodeToError(make_error_code(errc::no_such_file_or_directory));
  SmallString<128> name(sys::path::parent_path(path));
  sys::path::append(name, ".qgemm-" + Twine(sys::Process::getProcessId()) +
                              "-" + Twine(std::random_device()()));
  std::error_code code;
  raw_fd_ostream stream(name, code, fs::CD_CreateNew);
  if (code)
    return errorCodeToError(code);
  removeOnSignal(name);
  if (Error error = writePieces(stream, pieces, /*close=*/true))
    return joinErrors(std::move(error), errorCodeToError(fs::remove(name)));
  return name.str().str();
}

static std::string followLinks(StringRef path) {
  SmallString<128> target;
  return (fs::real_path(path, target) ? path : target.str()).str();
}

static Error replaceFile(StringRef path, ArrayRef<StringRef> pieces) {
  std::string target = followLinks(path);
  Expected<std::string> draft = writeBeside(target, pieces);
  if (!draft)
    return draft.takeError();
  FileRemover remover(*draft);
  if (ErrorOr<fs::perms> permissions = fs::getPermissions(target))
    if (std::error_code code = fs::setPermissions(*draft, *permissions))
      return errorCodeToError(code);
  return errorCodeToError(fs::rename(*draft, target));
}

static Error explainWrite(StringRef path, Error error) {
  if (!error)
    return error;
  return makeInputError("cannot write '{0}': {1}", path,
                        toString(std::move(error)));
}

Error qgemm::writeFile(StringRef path, ArrayRef<StringRef> pieces) {
  return explainWrite(path, isStream(path) ? writeStream(path, pieces)
                                           : replaceFile(path, pieces));
}

Error qgemm::appendToFile(StringRef path, StringRef text) {
  return explainWrite(path, writeStream(path, text, fs::OF_Append));
}

/// Whether `path` still names the open file.
static bool isLinked(int descriptor, StringRef path) {
  fs::file_status open;
  fs::file_status named;
  return !fs::status(descriptor, open) && !fs::status(path, named) &&
         fs::equivalent(open, named);
}

Error qgemm::withFileLock(StringRef path, function_ref<Error()> action) {
  constexpr std::chrono::seconds patience(30);
  std::string name = followLinks(path) + ".lock";
  while (true) {
    int descriptor = -1;
    if (std::error_code code =
            fs::openFileForWrite(name, descriptor, fs::CD_OpenAlways))
      return explainWrite(name, errorCodeToError(code));
    // Closing the file releases the lock.
    raw_fd_ostream lock(descriptor, /*shouldClose=*/true);
    if (std::error_code code = fs::tryLockFile(descriptor, patience))
      return makeRunFailure("cannot lock '{0}': {1}", name, code.message());
    // Each holder removes the file, so a waiter may have locked a dead one.
    if (isLinked(descriptor, name)) {
      FileRemover remover(name);
      return action();
    }
  }
}

Error qgemm::checkWritable(StringRef path) {
  if (fs::is_directory(path))
    return explainWrite(
        path, errorCodeToError(make_error_code(errc::is_a_directory)));
  if (isStream(path))
    return Error::success();
  Expected<std::string> draft = writeBeside(path, {});
  return explainWrite(path, draft ? errorCodeToError(fs::remove(*draft))
                                  : draft.takeError());
}
