//===- KernelCache.cpp - Compiled layers, kept on disk --------------------===//

#include "qgemm/Jit/KernelCache.h"

#include "Toolchain.h"
#include "qgemm/Bundle/Bundle.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SHA256.h"

#include <sys/time.h>

using namespace llvm;
using namespace qgemm;
namespace fs = llvm::sys::fs;

Expected<KernelCache> KernelCache::fromEnvironment() {
  uint32_t mebibytes = 1024;
  if (StringRef text = StringRef(std::getenv("QGEMM_CACHE_MB")).trim();
      !text.empty() && text.getAsInteger(10, mebibytes))
    return makeInputError("QGEMM_CACHE_MB is {0}, but must be a whole number "
                          "of MiB, or 0 for no cache",
                          quote(text));
  SmallString<128> folder(StringRef(std::getenv("QGEMM_CACHE_DIR")));
  if (folder.empty() && sys::path::cache_directory(folder) && !folder.empty())
    sys::path::append(folder, "qgemm");
  std::optional<std::string> toolchain = identifyToolchain();
  if (folder.empty() || !toolchain)
    return KernelCache();
  return KernelCache{folder.str().str(), uint64_t{mebibytes} << 20, *toolchain};
}

std::string KernelCache::getKey(const LayerRequest &request) const {
  // Taken apart whole, so that a new option cannot be forgotten.
  const auto &[arch, expectedM, schedule, twoLevelAccumulation, kernelSchedules,
               card] = request.options;
  std::vector<std::string> parts{toolchain, request.source.text, arch,
                                 schedule};
  if (card)
    parts.push_back(itostr(card->capability) + " " +
                    itostr(card->multiprocessors));
  for (const auto &[step, winners] : request.winners)
    for (const auto &[m, winner] : winners)
      parts.push_back(utostr(step) + " " + itostr(m) + " " + winner);

  SHA256 hash;
  for (const std::string &part : parts)
    hash.update(utostr(part.size()) + " " + part);
  return toHex(hash.final(), /*LowerCase=*/true);
}

static std::string locate(StringRef folder, StringRef key) {
  return (folder + "/" + key + ".qgemm").str();
}

std::optional<LayerImage> KernelCache::find(const std::string &key) const {
  if (maxBytes == 0)
    return std::nullopt;
  std::string path = locate(folder, key);
  Result<Bundle> bundle = Bundle::read(path);
  if (bundle.failed() || bundle->layers.size() != 1 ||
      bundle->layers.front().name != key)
    return std::nullopt;
  // Many file systems keep no time of access.
  utimes(path.c_str(), nullptr);
  return std::move(bundle->images[bundle->layers.front().image]);
}

/// Leaves the newest entries that fit `room`, and whatever is not ours.
static void prune(StringRef folder, uint64_t room) {
  struct Entry {
    sys::TimePoint<> used;
    uint64_t bytes;
    std::string path;
  };
  Regex isEntry("^[0-9a-f]{64}\\.qgemm$");
  // What `writeFile` leaves when it is killed.
  Regex isDraft("^\\.qgemm-[0-9]+-[0-9]+$");
  auto abandoned = std::chrono::system_clock::now() - std::chrono::minutes(10);
  std::vector<Entry> entries;
  std::error_code code;
  for (fs::directory_iterator file(folder, code), end; !code && file != end;
       file.increment(code)) {
    StringRef name = sys::path::filename(file->path());
    ErrorOr<fs::basic_file_status> status = file->status();
    if (!status)
      continue;
    sys::TimePoint<> used = status->getLastModificationTime();
    if (isEntry.match(name))
      entries.push_back({used, status->getSize(), file->path()});
    else if (isDraft.match(name) && used < abandoned)
      std::ignore = fs::remove(file->path());
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  uint64_t total = 0;
  for (const Entry &entry : entries)
    if (total += entry.bytes; total > room)
      std::ignore = fs::remove(entry.path);
}

void KernelCache::store(const std::string &key, const LayerImage &image) const {
  Result<std::string> file = Bundle{{image}, {{key}}}.serialize();
  // Whoever can write an entry can run code on the card.
  if (file.failed() || file->size() > maxBytes ||
      fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all))
    return;
  std::string path = locate(folder, key);
  // A pipe of that name would block.
  if (isStream(path))
    return;
  consumeError(writeFile(path, StringRef(*file)));
  prune(folder, maxBytes);
}

Expected<LayerImage> KernelCache::get(const LayerRequest &request) const {
  std::string key = getKey(request);
  if (std::optional<LayerImage> image = find(key))
    return std::move(*image);
  Expected<LayerImage> image = compileLayer(request);
  if (image)
    store(key, *image);
  return image;
}
