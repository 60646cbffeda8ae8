//===- GlobalMemory.h - The buffers of a launch, checked --------*- C++ -*-===//

#ifndef QGEMM_LIB_SIMULATOR_GLOBALMEMORY_H
#define QGEMM_LIB_SIMULATOR_GLOBALMEMORY_H

#include "SharedMemory.h"
#include "qgemm/Simulator/Kernel.h"

namespace qgemm::sim {

/// Shared by the clusters, which may run on different host threads.
class GlobalMemory {
public:
  explicit GlobalMemory(llvm::ArrayRef<HostBuffer> buffers)
      : buffers(buffers) {}

  llvm::Error read(const Accessor &accessor, uint64_t address,
                   llvm::MutableArrayRef<uint8_t> into) const;
  llvm::Error write(const Accessor &accessor, uint64_t address,
                    llvm::ArrayRef<uint8_t> from) const;

  bool isScratch(uint64_t address) const;

private:
  llvm::Expected<uint8_t *> locate(const Accessor &accessor, uint64_t address,
                                   int64_t size, bool writes) const;

  llvm::ArrayRef<HostBuffer> buffers;
};

} // namespace qgemm::sim

#endif // QGEMM_LIB_SIMULATOR_GLOBALMEMORY_H
