//===- Kernel.h - Runs a qthread kernel on the CPU --------------*- C++ -*-===//

#ifndef QGEMM_SIMULATOR_KERNEL_H
#define QGEMM_SIMULATOR_KERNEL_H

#include "qgemm/Base/Architecture.h"
#include "qgemm/Runtime/Launch.h"
#include "qgemm/Simulator/Fault.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <memory>
#include <string>

namespace mlir {
class Operation;
} // namespace mlir

namespace qgemm::sim {

/// Matrices in global memory. A kernel may touch nothing outside its buffers.
struct HostBuffer {
  enum class Role : uint8_t {
    /// May be read before `grid.wait`.
    Constant,
    Input,
    /// May be read and written.
    Output,
    /// Likewise, and one block may read what another wrote.
    Scratch,
  };

  std::string name;
  Role role = Role::Input;
  /// Where the kernel sees `data`.
  uint64_t address = 0;
  uint8_t *data = nullptr;
  int64_t rows = 0;
  int64_t rowBytes = 0;
  int64_t rowStride = 0;
  int64_t planes = 1;
  int64_t planeStride = 0;

  /// The bytes from the first element to the end of the last.
  int64_t getPlaneSpan() const { return (rows - 1) * rowStride + rowBytes; }
  int64_t getSpan() const {
    return (planes - 1) * planeStride + getPlaneSpan();
  }
};

/// How much a launch has done.
struct Work {
  /// By the tensor cores.
  uint64_t multiplyAdds = 0;
  /// From global memory, by `qthread.load`.
  uint64_t loadedBytes = 0;
};

struct Program;

class Kernel {
public:
  /// `function` is a `func.func` with a `qthread.launch`, and must outlive the
  /// kernel. An op that the simulator does not model is a `Fault`.
  static llvm::Expected<Kernel>
  translate(mlir::Operation *function,
            const Architecture &architecture = getDefaultArchitecture());

  /// Fails with the `Fault` of the lowest-numbered cluster that has one.
  /// `seed` is that of `SimulatorOptions`. A few times a second, `onProgress`
  /// is called.
  llvm::Error run(const Launch &launch, llvm::ArrayRef<HostBuffer> buffers,
                  uint64_t seed,
                  llvm::function_ref<void(Work)> onProgress = {}) const;

private:
  explicit Kernel(std::shared_ptr<const Program> program)
      : program(std::move(program)) {}

  std::shared_ptr<const Program> program;
};

} // namespace qgemm::sim

#endif // QGEMM_SIMULATOR_KERNEL_H
