//===- CheckpointFlags.h - The flags that name a stored layer ---*- C++ -*-===//

#ifndef QGEMM_LIB_TOOLS_CHECKPOINTFLAGS_H
#define QGEMM_LIB_TOOLS_CHECKPOINTFLAGS_H

#include "Listing.h"
#include "OptionFlags.h"

#include "qgemm/Checkpoint/CheckpointOptions.h"
#include "qgemm/Reference/Operands.h"
#include "qgemm/Tools/Tool.h"

namespace qgemm {

/// A checkpoint's layer, and what the flags give it to multiply.
struct StoredLayer {
  CheckpointLayer layer;
  std::optional<Matrix> input;
  /// For the report.
  std::string description;
};

class CheckpointFlags {
public:
  explicit CheckpointFlags(const ProblemOptions &changes);

  bool isGiven() const { return folder.isGiven(); }
  bool namesLayer() const { return layer.isGiven(); }
  const std::string &getLayerName() const { return layer; }
  /// A given flag that needs --checkpoint, as it is spelled; or nothing.
  std::string findDependent() const;
  /// The checkpoint's files, once it has been opened.
  llvm::ArrayRef<std::string> getPaths() const { return paths; }

  /// `inputs` is the file of activations, if there is one.
  llvm::Expected<StoredLayer>
  resolve(llvm::StringRef arch, std::optional<llvm::StringRef> inputs) const;
  /// Stacks of experts come whole, unless the flags name one. Experts that are
  /// stored one by one form stacks only if the flags choose among experts.
  llvm::Expected<std::vector<ListedLayer>> list(llvm::StringRef arch) const;

private:
  llvm::Expected<std::pair<Checkpoint, LayerOptions>>
  open(llvm::StringRef arch, LayerOptions defaults) const;

  Flag<std::string> folder;
  Flag<std::string> layer;
  OptionList optionList;
  CheckpointOptions options;
  OptionFlags optionFlags = makeFlags(optionList);
  mutable std::vector<std::string> paths;
};

} // namespace qgemm

#endif // QGEMM_LIB_TOOLS_CHECKPOINTFLAGS_H
