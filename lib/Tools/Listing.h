//===- Listing.h - A checkpoint's layers and their schemes ------*- C++ -*-===//

#ifndef QGEMM_LIB_TOOLS_LISTING_H
#define QGEMM_LIB_TOOLS_LISTING_H

#include "qgemm/Checkpoint/Checkpoint.h"

namespace qgemm {

struct ListedLayer {
  std::string name;
  /// Absent if it cannot run, for the reason in `refusal`.
  std::optional<CheckpointLayer> layer;
  std::string refusal;
};

/// Prints a line or a JSON object for each layer, and then fails if none of
/// them can run.
llvm::Error printListing(llvm::ArrayRef<ListedLayer> layers, bool asJson);

} // namespace qgemm

#endif // QGEMM_LIB_TOOLS_LISTING_H
