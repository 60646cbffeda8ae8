//===- TensorFiles.h - A checkpoint's tensors, in any file ------*- C++ -*-===//

#ifndef QGEMM_LIB_CHECKPOINT_TENSORFILES_H
#define QGEMM_LIB_CHECKPOINT_TENSORFILES_H

#include "qgemm/Support/Safetensors.h"

#include "llvm/Support/MemoryBuffer.h"

namespace qgemm {

struct TensorFiles {
  /// Maps model.safetensors, or else the files that its index names.
  static llvm::Expected<TensorFiles> open(llvm::StringRef folder);

  llvm::Expected<const Tensor *> get(llvm::StringRef name) const;

  /// They point into `buffers`.
  std::map<std::string, Tensor, std::less<>> tensors;
  std::vector<std::unique_ptr<llvm::MemoryBuffer>> buffers;
  /// Of the buffers, and of the index.
  std::vector<std::string> paths;
};

} // namespace qgemm

#endif // QGEMM_LIB_CHECKPOINT_TENSORFILES_H
