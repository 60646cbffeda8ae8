//===- Toolchain.cpp - Which compiler and assembler these are -------------===//

#include "Toolchain.h"

#include "qgemm/Compiler/Assembler.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

#include <link.h>

using namespace llvm;
using namespace qgemm;

/// This file's own ELF header, which the linker defines.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) __ehdr_start;

static StringRef findBuildId(StringRef notes, uint64_t alignment) {
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(notes.data());
    size_t start = alignTo(sizeof(*note) + note->n_namesz, alignment);
    if (note->n_type == NT_GNU_BUILD_ID &&
        notes.substr(sizeof(*note)).starts_with(ELF_NOTE_GNU))
      return notes.substr(start, note->n_descsz);
    notes = notes.substr(alignTo(start + note->n_descsz, alignment));
  }
  return {};
}

static StringRef getBuildId() {
  const auto *file = reinterpret_cast<const char *>(&__ehdr_start);
  ArrayRef segments(
      reinterpret_cast<const ElfW(Phdr) *>(file + __ehdr_start.e_phoff),
      __ehdr_start.e_phnum);
  const auto *first = find_if(segments, [](const auto &segment) {
    return segment.p_type == PT_LOAD && segment.p_offset == 0;
  });
  for (const auto &segment : segments)
    if (first != segments.end() && segment.p_type == PT_NOTE)
      if (StringRef id = findBuildId(
              {file + (segment.p_vaddr - first->p_vaddr), segment.p_memsz},
              std::max<uint64_t>(segment.p_align, 4));
          !id.empty())
        return id;
  return {};
}

static std::string identifyAssembler() {
  std::optional<std::string> ptxas = findPtxas();
  SmallString<128> path;
  sys::fs::file_status status;
  if (!ptxas || sys::fs::real_path(*ptxas, path) ||
      sys::fs::status(path, status))
    return "none";
  return formatv("{0} {1} {2}", path, status.getSize(),
                 status.getLastModificationTime().time_since_epoch().count());
}

std::optional<std::string> qgemm::identifyToolchain() {
  StringRef id = getBuildId();
  if (id.empty())
    return std::nullopt;
  return toHex(id) + " " + identifyAssembler();
}
