//===- Safetensors.h - The safetensors file format --------------*- C++ -*-===//
//
// A little-endian 64-bit length, a JSON header of that length, then the
// tensors' bytes. The reader trusts nothing in the header.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_SUPPORT_SAFETENSORS_H
#define QGEMM_SUPPORT_SAFETENSORS_H

#include "qgemm/Base/ElementType.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <map>
#include <string>

namespace qgemm {

struct Tensor {
  /// As the format spells it: "F32", "BF16", "F8_E4M3" and so on.
  std::string dtype;
  llvm::SmallVector<int64_t, 4> shape;
  /// Not owned, and not aligned. Its size fits the shape if the type is known.
  llvm::StringRef bytes;
};

struct Safetensors {
  std::map<std::string, Tensor, std::less<>> tensors;
  std::map<std::string, std::string, std::less<>> metadata;
};

/// The result points into `file`.
llvm::Expected<Safetensors> parseSafetensors(llvm::StringRef file);

llvm::Error writeSafetensors(llvm::StringRef path, const Safetensors &contents);

/// As the format spells it.
std::string getDtype(ElementType type);

/// The one of `allowed` that `tensor` has. `name` is quoted already.
llvm::Expected<ElementType> findType(const Tensor &tensor, llvm::StringRef name,
                                     llvm::ArrayRef<ElementType> allowed);

std::string formatShape(llvm::ArrayRef<int64_t> shape);

/// Text from a file, quoted, shortened and made safe for a terminal.
std::string quote(llvm::StringRef text);

} // namespace qgemm

#endif // QGEMM_SUPPORT_SAFETENSORS_H
