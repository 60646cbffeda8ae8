//===- VariantFlags.h - The flags that change a scheme ----------*- C++ -*-===//

#ifndef QGEMM_TOOLS_VARIANTFLAGS_H
#define QGEMM_TOOLS_VARIANTFLAGS_H

#include "qgemm/Formats/Schemes.h"
#include "qgemm/Tools/Tool.h"

namespace qgemm {

class VariantFlags {
public:
  VariantFlags();

  /// One of these flags that was given, or null.
  const llvm::cl::Option *findGiven() const;
  /// Refuses a flag that means nothing for `scheme`.
  llvm::Expected<Variant> resolve(const Scheme &scheme) const;

private:
  enum class Granularity : uint8_t { Tensor, Row, Block };

  llvm::Error checkFitWithoutProduct(const Scheme &scheme) const;
  llvm::Error checkFit(const Scheme &scheme) const;
  llvm::Expected<std::optional<Blocking>> resolveBlocking() const;

  Flag<ElementType> actDtype;
  Flag<ElementType> weightDtype;
  Flag<Granularity> actGranularity;
  Flag<bool> actZeroPoint;
  Flag<ElementType> scaleDtype;
  NumberFlag<int64_t> groupSize;
  Flag<Granularity> granularity;
  Flag<ZeroPoint> zeroPoint;
  Flag<bool> actOrder;
  Flag<bool> transposed;
};

} // namespace qgemm

#endif // QGEMM_TOOLS_VARIANTFLAGS_H
