//===- LayerNames.h - The layers that a name stands for ---------*- C++ -*-===//

#ifndef QGEMM_LIB_CHECKPOINT_LAYERNAMES_H
#define QGEMM_LIB_CHECKPOINT_LAYERNAMES_H

#include "TensorFiles.h"

#include "llvm/ADT/StringMap.h"

namespace qgemm {

/// Experts that are stored one by one form a stack, whose name is theirs
/// without the number: "experts.w1" for "experts.0.w1" and the others.
class LayerNames {
public:
  LayerNames() = default;
  explicit LayerNames(const TensorFiles &files);

  /// The layers or stacks that `name` joins; mostly just itself.
  llvm::Expected<std::vector<std::string>> split(llvm::StringRef name) const;
  /// The layers of such a stack by number, or else null.
  const std::map<int64_t, std::string> *findExperts(llvm::StringRef name) const;
  /// The stored layers behind `name`, if it is valid.
  std::vector<std::string> expand(llvm::StringRef name) const;
  bool isQuantized(llvm::StringRef layer) const {
    return quantized.lookup(layer);
  }

  /// Each is sorted, with numbers in order.
  std::vector<std::string> layers;
  std::vector<std::string> stacks;
  /// The stacks, and the layers that are in none.
  std::vector<std::string> stacked;

private:
  bool contains(llvm::StringRef name) const {
    return quantized.contains(name) || experts.contains(name);
  }

  llvm::StringMap<bool> quantized;
  llvm::StringMap<std::map<int64_t, std::string>> experts;
};

} // namespace qgemm

#endif // QGEMM_LIB_CHECKPOINT_LAYERNAMES_H
