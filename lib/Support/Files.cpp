//===- Files.cpp - Reading and writing whole files ------------------------===//

#include "qgemm/Support/Files.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Signals.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Errc.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <filesystem>
#include <random>
#include <unistd.h>

using namespace llvm;
using namespace qgemm;
namespace fs = llvm::sys::fs;

static constexpr size_t maxTextBytes = size_t{256} << 20;

/// Whether `path` is one of the links that /proc has for open descriptors.
static bool isDescriptor(StringRef path) {
  SmallString<128> folder;
  return !fs::real_path(sys::path::parent_path(path), folder) &&
         folder.starts_with("/proc/") && folder.ends_with("/fd");
}

/// Where the links at the end of `path` lead, even if nothing is there yet. A
/// descriptor is not followed to the file that it has open.
static std::string followLinks(StringRef path) {
  constexpr int mostLinks = 40;
  std::filesystem::path place(path.str());
  for (int link = 0; link < mostLinks && !isDescriptor(place.native());
       ++link) {
    std::error_code code;
    std::filesystem::path target = std::filesystem::read_symlink(place, code);
    if (code)
      break;
    place = place.parent_path() / target;
  }
  return place;
}

bool qgemm::isStream(StringRef path) {
  return path == "-" || (fs::exists(path) && !fs::is_regular_file(path)) ||
         isDescriptor(followLinks(path));
}

static Expected<std::unique_ptr<MemoryBuffer>> readStream(StringRef path) {
  Expected<fs::file_t> file =
      path == "-" ? fs::getStdinHandle() : fs::openNativeFileForRead(path);
  if (!file)
    return file.takeError();
  // Failing to close what was only read loses nothing.
  scope_exit close([&] {
    if (path != "-")
      std::ignore = fs::closeFile(*file);
  });

  std::string text;
  std::vector<char> chunk(size_t{1} << 16);
  while (text.size() <= maxTextBytes) {
    Expected<size_t> count = fs::readNativeFile(*file, chunk);
    if (!count)
      return count.takeError();
    if (*count == 0)
      return MemoryBuffer::getMemBufferCopy(text, path);
    text.append(chunk.data(), *count);
  }
  return makeInputError("a stream may hold at most {0} MiB",
                        maxTextBytes >> 20);
}

Expected<std::unique_ptr<MemoryBuffer>> qgemm::readFile(StringRef path) {
  bool isMappable = path != "-" && fs::is_regular_file(path);
  auto buffer = !isMappable ? readStream(path)
                            : errorOrToExpected(MemoryBuffer::getFile(
                                  path, /*IsText=*/false,
                                  /*RequiresNullTerminator=*/false));
  if (!buffer)
    return makeInputError("cannot read '{0}': {1}", path,
                          toString(buffer.takeError()));
  return buffer;
}

Expected<std::unique_ptr<MemoryBuffer>> qgemm::mapFile(StringRef path) {
  if (path == "-" || (fs::exists(path) && !fs::is_regular_file(path)))
    return makeInputError("cannot read '{0}': it is not a file", path);
  return readFile(path);
}

Expected<std::string> qgemm::decodeText(StringRef bytes) {
  ArrayRef<char> units(bytes.data(), bytes.size());
  std::string text;
  if (bytes.starts_with(StringRef("\xFF\xFE\0\0", 4)) ||
      bytes.starts_with(StringRef("\0\0\xFE\xFF", 4))) {
    if (!convertUTF32ToUTF8String(units, text))
      return makeInputError("it begins as UTF-32, but is not");
  } else if (hasUTF16ByteOrderMark(units)) {
    if (!convertUTF16ToUTF8String(units, text))
      return makeInputError("it begins as UTF-16, but is not");
  } else {
    bytes.consume_front("\xEF\xBB\xBF");
    text = bytes;
  }
  return text;
}

Expected<std::string> qgemm::readTextFile(StringRef path) {
  Expected<std::unique_ptr<MemoryBuffer>> file = readFile(path);
  if (!file)
    return file.takeError();
  if ((*file)->getBufferSize() > maxTextBytes)
    return makeInputError("'{0}' is larger than {1} MiB", path,
                          maxTextBytes >> 20);
  Expected<std::string> text = decodeText((*file)->getBuffer());
  if (!text)
    return makeInputError("cannot read '{0}': {1}", path,
                          toString(text.takeError()));
  return text;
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

/// The number of the descriptor that `path` names, if this process has it.
static std::optional<int> findOwnDescriptor(StringRef path) {
  if (path == "-")
    return STDOUT_FILENO;
  std::string target = followLinks(path);
  StringRef folder = sys::path::parent_path(target);
  int number = 0;
  if ((fs::equivalent(folder, "/proc/self/fd") ||
       fs::equivalent(folder, "/proc/thread-self/fd")) &&
      !sys::path::filename(target).getAsInteger(10, number))
    return number;
  return std::nullopt;
}

static Error append(StringRef path, ArrayRef<StringRef> pieces) {
  // Opened anew, it would not share its position with the shell's copy.
  if (std::optional<int> descriptor = findOwnDescriptor(path)) {
    raw_fd_ostream stream(*descriptor, /*shouldClose=*/false);
    return writePieces(stream, pieces, /*close=*/false);
  }
  std::error_code code;
  raw_fd_ostream stream(path, code, fs::OF_Append);
  return code ? errorCodeToError(code)
              : writePieces(stream, pieces, /*close=*/true);
}

/// Writes `pieces` to a new file beside `path`, and returns that file's name.
/// LLVM's TempFile would take each '%' in the path for a random digit.
static Expected<std::string> writeBeside(StringRef path,
                                         ArrayRef<StringRef> pieces) {
  if (path.empty())
    return errorCodeToError(make_error_code(errc::no_such_file_or_directory));
  // Renaming would replace a read-only file, or a loop of links.
  if (std::error_code code = fs::access(path, fs::AccessMode::Write);
      code && code != errc::no_such_file_or_directory)
    return errorCodeToError(code);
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
  return explainWrite(path, isStream(path) ? append(path, pieces)
                                           : replaceFile(path, pieces));
}

Error qgemm::appendToFile(StringRef path, StringRef text) {
  return explainWrite(path, append(path, text));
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
  Expected<std::string> draft = writeBeside(followLinks(path), {});
  return explainWrite(path, draft ? errorCodeToError(fs::remove(*draft))
                                  : draft.takeError());
}
