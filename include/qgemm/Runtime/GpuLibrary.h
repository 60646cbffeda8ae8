//===- GpuLibrary.h - Code that the driver has taken ------------*- C++ -*-===//
//
// Unlike a module, a library belongs to no context. The driver compiles it
// once, and puts it in each context that asks for one of its functions.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_RUNTIME_GPULIBRARY_H
#define QGEMM_RUNTIME_GPULIBRARY_H

#include "qgemm/Runtime/Gpu.h"
#include "qgemm/Runtime/LayerImage.h"

namespace qgemm {

class GpuLibrary {
public:
  /// Takes the cubin if the card and the driver do, and otherwise the PTX. The
  /// card is current.
  static Result<std::unique_ptr<GpuLibrary>> load(Gpu &gpu,
                                                  const KernelImage &image);

  /// In the current context.
  Result<cuda::Handle> getFunction(const std::string &name) const;

  /// What the driver said while it compiled PTX. Empty for a cubin.
  std::string getLog() const { return notes.data(); }

private:
  GpuLibrary() = default;
  static Result<std::unique_ptr<GpuLibrary>>
  loadCode(Gpu &gpu, const std::string &code, const std::string &name);

  // The driver may compile late, so these last as long as the library.
  static constexpr size_t longestLog = 4095;
  std::array<char, longestLog + 1> notes{};
  std::array<char, longestLog + 1> errors{};
  std::array<int, 5> options{};
  std::array<void *, 5> values{};
  Gpu::Owned library;
};

} // namespace qgemm

#endif // QGEMM_RUNTIME_GPULIBRARY_H
