//===- Bundle.h - Compiled layers in a file ---------------------*- C++ -*-===//
//
// Every later release must read this format; docs/bundles.md defines it. Like
// the runtime, this uses neither LLVM nor MLIR.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_BUNDLE_BUNDLE_H
#define QGEMM_BUNDLE_BUNDLE_H

#include "qgemm/Base/Result.h"
#include "qgemm/Runtime/LayerImage.h"

namespace qgemm {

struct Bundle {
  static constexpr uint32_t version = 2;
  static constexpr size_t maxBytes = size_t{1} << 30;

  struct Layer {
    std::string name;
    /// An index into `images`.
    size_t image = 0;
  };

  /// These refuse a file that is damaged, or of a later version. What they
  /// return is safe to describe launches with.
  static Result<Bundle> read(const std::string &path);
  static Result<Bundle> parse(std::string_view file);

  /// Refuses to pass `maxBytes`.
  Result<std::string> serialize() const;

  std::vector<LayerImage> images;
  std::vector<Layer> layers;
};

/// Puts a header, with its checksum, before a bundle's fields.
std::string sealBundle(std::string_view fields,
                       uint32_t version = Bundle::version);

} // namespace qgemm

#endif // QGEMM_BUNDLE_BUNDLE_H
