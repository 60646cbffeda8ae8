//===- Version1.h - The first format of a bundle ----------------*- C++ -*-===//

#ifndef QGEMM_LIB_BUNDLE_VERSION1_H
#define QGEMM_LIB_BUNDLE_VERSION1_H

#include "qgemm/Bundle/Bundle.h"
#include "qgemm/Frontend/Problem.h"

namespace qgemm {

/// A layer was one launch, and was stored as a `Problem`.
struct BundleVersion1 {
  struct Image {
    std::string arch;
    Problem problem;
    std::string layout;
    std::vector<KernelImage> kernels;
    RowRanges ranges;
  };

  /// The same layers. Nothing if a problem is impossible.
  std::optional<Bundle> convert() &&;

  std::vector<Image> images;
  std::vector<Bundle::Layer> layers;
};

} // namespace qgemm

#endif // QGEMM_LIB_BUNDLE_VERSION1_H
