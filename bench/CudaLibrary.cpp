//===- CudaLibrary.cpp - A toolkit library, opened at run time ------------===//

#include "CudaLibrary.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

CudaLibrary::CudaLibrary(StringRef stem) : stem(stem) {
  for (StringRef folder : {"", "/usr/local/cuda/lib64/"})
    for (StringRef suffix : {".so.13", ".so.12"})
      if (!library.isValid())
        library = sys::DynamicLibrary::getPermanentLibrary(
            (folder + stem + suffix).str().c_str());
}

Result<void *> CudaLibrary::find(const char *name) const {
  if (!library.isValid())
    return fail(formatv("{0} 12 or 13 cannot be loaded; add its folder to "
                        "LD_LIBRARY_PATH",
                        stem));
  void *function = library.getAddressOfSymbol(name);
  if (!function)
    return fail(formatv("{0} has no {1}", stem, name));
  return function;
}

Status CudaLibrary::check(const char *name, int code) {
  if (code != 0)
    return fail(formatv("{0} failed with status {1}", name, code));
  return {};
}
