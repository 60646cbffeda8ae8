//===- CudaLibrary.h - A toolkit library, opened at run time ----*- C++ -*-===//

#ifndef QGEMM_BENCH_CUDALIBRARY_H
#define QGEMM_BENCH_CUDALIBRARY_H

#include "qgemm/Base/Result.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/DynamicLibrary.h"

namespace qgemm::bench {

/// The workspace that PyTorch gives cuBLAS on Hopper.
inline constexpr size_t cublasWorkspaceBytes = size_t{32} << 20;

/// Values of the toolkit's enums, which are passed as `int`.
namespace toolkit {
inline constexpr int plain = 0;
inline constexpr int transposed = 1;
inline constexpr int bf16 = 14;
inline constexpr int computeInF32 = 68;
} // namespace toolkit

class CudaLibrary {
public:
  /// Opens version 13 or 12 of `stem`, such as "libcublas". If neither is
  /// there, each call fails.
  explicit CudaLibrary(llvm::StringRef stem);

  /// The arguments' types must be exactly those of the function's parameters.
  template <typename... Arguments>
  Status call(const char *name, Arguments... arguments) const {
    Result<void *> function = find(name);
    if (function.failed())
      return function.getFailure();
    return check(
        name, reinterpret_cast<int (*)(Arguments...)>(*function)(arguments...));
  }

private:
  Result<void *> find(const char *name) const;
  static Status check(const char *name, int code);

  std::string stem;
  mutable llvm::sys::DynamicLibrary library;
};

} // namespace qgemm::bench

#endif // QGEMM_BENCH_CUDALIBRARY_H
