//===- KernelCache.h - Compiled layers, kept on disk ------------*- C++ -*-===//
//
// An entry is a bundle of one layer, and both are named by a hash of all that
// went into it. Entries appear whole, by renaming, so processes need no lock. A
// cache that cannot be read or written only costs time.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_JIT_KERNELCACHE_H
#define QGEMM_JIT_KERNELCACHE_H

#include "qgemm/Jit/LayerCompiler.h"

namespace qgemm {

struct KernelCache {
  /// Reads QGEMM_CACHE_DIR and QGEMM_CACHE_MB. Fails if that is no number.
  static llvm::Expected<KernelCache> fromEnvironment();

  /// The entry for `request`, which is compiled and kept if there is none.
  llvm::Expected<LayerImage> get(const LayerRequest &request) const;

  std::string getKey(const LayerRequest &request) const;
  std::optional<LayerImage> find(const std::string &key) const;
  /// Drops the entries that were used longest ago, to stay within `maxBytes`.
  void store(const std::string &key, const LayerImage &image) const;

  std::string folder;
  /// Zero turns the cache off.
  uint64_t maxBytes = 0;
  /// Changes whenever the compiler or the assembler does.
  std::string toolchain;
};

} // namespace qgemm

#endif // QGEMM_JIT_KERNELCACHE_H
