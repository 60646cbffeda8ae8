//===- TensorFiles.h - A checkpoint's tensors, in any file ------*- C++ -*-===//

#ifndef QGEMM_LIB_CHECKPOINT_TENSORFILES_H
#define QGEMM_LIB_CHECKPOINT_TENSORFILES_H

#include "qgemm/Support/Safetensors.h"

#include "llvm/Support/MemoryBuffer.h"

namespace qgemm {

struct TensorFiles {
  using Tensors = std::map<std::string, Tensor, std::less<>>;

  /// Maps model.safetensors, or else the files that its index names.
  static llvm::Expected<TensorFiles> open(llvm::StringRef folder);

  llvm::Expected<const Tensor *> get(llvm::StringRef name) const;
  /// Those whose names begin with `stem` and then `separator`.
  llvm::iterator_range<Tensors::const_iterator> findUnder(llvm::StringRef stem,
                                                          char separator) const;
  const llvm::MemoryBuffer &getFile(const Tensor &tensor) const {
    return *buffers.lower_bound(tensor.bytes.end())->second;
  }
  /// Gives back the memory of its pages. They stay readable.
  void release(const Tensor &tensor) const;

  /// They point into `buffers`.
  Tensors tensors;
  /// By the address of their end.
  std::map<const char *, std::unique_ptr<llvm::MemoryBuffer>> buffers;
  /// Of the buffers, and of the index.
  std::vector<std::string> paths;
};

} // namespace qgemm

#endif // QGEMM_LIB_CHECKPOINT_TENSORFILES_H
