//===- TensorFiles.cpp - A checkpoint's tensors, in any file --------------===//

#include "TensorFiles.h"

#include "Config.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Support/Json.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <sys/mman.h>

using namespace llvm;
using namespace qgemm;
namespace fs = llvm::sys::fs;

static Expected<Safetensors> mapTensors(StringRef path, TensorFiles &files) {
  files.paths.push_back(path.str());
  // The path may come from the index.
  Expected<std::unique_ptr<MemoryBuffer>> buffer = mapFile(path);
  if (!buffer)
    return createStringError(escapeControls(toString(buffer.takeError())));
  StringRef bytes = (*buffer)->getBuffer();
  files.buffers[bytes.end()] = std::move(*buffer);
  Expected<Safetensors> file = parseSafetensors(bytes);
  if (!file)
    return makeInputError("{0}: {1}", escapeControls(path),
                          toString(file.takeError()));
  return file;
}

/// By its spelling. A link may lead anywhere, as those of a hub's cache do.
static bool staysInFolder(StringRef name) {
  return !name.contains('\0') && !sys::path::is_absolute(name) &&
         !is_contained(make_range(sys::path::begin(name), sys::path::end(name)),
                       "..");
}

static Error readShards(StringRef folder, StringRef path, TensorFiles &files) {
  files.paths.push_back(path.str());
  Expected<json::Object> index = readJsonFile(path);
  if (!index)
    return index.takeError();
  const json::Object *places = index->getObject("weight_map");
  if (!places)
    return makeInputError("'{0}' has no 'weight_map'", path);
  std::map<StringRef, std::vector<StringRef>> shards;
  for (const auto &[name, place] : *places) {
    StringRef shard = place.getAsString().value_or("");
    if (shard.empty())
      return makeInputError("'{0}' names no file for {1}", path, quote(name));
    if (!staysInFolder(shard))
      return makeInputError("'{0}' points outside the folder, to {1}", path,
                            quote(shard));
    shards[shard].push_back(name);
  }

  for (const auto &[shard, names] : shards) {
    Expected<Safetensors> file =
        mapTensors((folder + "/" + shard).str(), files);
    if (!file)
      return file.takeError();
    for (StringRef name : names) {
      auto tensor = file->tensors.find(name);
      if (tensor == file->tensors.end())
        return makeInputError("'{0}' puts tensor {1} in {2}, which lacks it",
                              path, quote(name), quote(shard));
      files.tensors[name.str()] = tensor->second;
    }
    // A bias that the index forgot is still part of its layer.
    files.tensors.merge(file->tensors);
  }
  return Error::success();
}

/// The path of the one file, or of the index. AutoGPTQ names the first for its
/// settings, as in gptq_model-4bit-128g.safetensors.
static Expected<std::string> findEntry(StringRef folder) {
  for (StringRef name : {"model.safetensors", "model.safetensors.index.json"})
    if (std::string path = (folder + "/" + name).str();
        fs::exists(path) || fs::is_symlink_file(path))
      return path;
  std::vector<std::string> paths;
  std::error_code code;
  for (fs::directory_iterator entry(folder, code), end; entry != end && !code;
       entry.increment(code))
    if (StringRef name = sys::path::filename(entry->path());
        name.starts_with("gptq_model") && name.ends_with(".safetensors"))
      paths.push_back(entry->path());
  if (paths.size() == 1)
    return paths.front();
  return makeInputError("'{0}' has neither model.safetensors nor "
                        "model.safetensors.index.json",
                        folder);
}

Expected<TensorFiles> TensorFiles::open(StringRef folder) {
  Expected<std::string> path = findEntry(folder);
  if (!path)
    return path.takeError();
  TensorFiles files;
  if (path->ends_with(".json")) {
    if (Error error = readShards(folder, *path, files))
      return error;
    return files;
  }
  Expected<Safetensors> file = mapTensors(*path, files);
  if (!file)
    return file.takeError();
  files.tensors = std::move(file->tensors);
  return files;
}

Expected<const Tensor *> TensorFiles::get(StringRef name) const {
  auto found = tensors.find(name);
  if (found == tensors.end())
    return makeInputError("tensor {0} is missing", quote(name));
  return &found->second;
}

iterator_range<TensorFiles::Tensors::const_iterator>
TensorFiles::findUnder(StringRef stem, char separator) const {
  return {tensors.lower_bound(stem.str() + separator),
          tensors.lower_bound(stem.str() + static_cast<char>(separator + 1))};
}

void TensorFiles::release(const Tensor &tensor) const {
  // A fault maps its page's neighbours too, up to a huge page.
  constexpr size_t reach = size_t{2} << 20;
  const MemoryBuffer &file = getFile(tensor);
  if (file.getBufferKind() != MemoryBuffer::MemoryBuffer_MMap)
    return;
  size_t offset = tensor.bytes.begin() - file.getBufferStart();
  StringRef pages = file.getBuffer().slice(
      alignDown(offset, reach), alignTo(offset + tensor.bytes.size(), reach));
  // LLVM's dontNeedIfMmap calls posix_madvise, which glibc ignores.
  madvise(const_cast<char *>(pages.begin()), pages.size(), MADV_DONTNEED);
}
