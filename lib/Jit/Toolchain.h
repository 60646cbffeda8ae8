//===- Toolchain.h - Which compiler and assembler these are -----*- C++ -*-===//

#ifndef QGEMM_LIB_JIT_TOOLCHAIN_H
#define QGEMM_LIB_JIT_TOOLCHAIN_H

#include <optional>
#include <string>

namespace qgemm {

/// The linker's hash of the file that holds this code and LLVM, and the place,
/// size and date of ptxas. Nothing if the linker left no hash.
std::optional<std::string> identifyToolchain();

} // namespace qgemm

#endif // QGEMM_LIB_JIT_TOOLCHAIN_H
