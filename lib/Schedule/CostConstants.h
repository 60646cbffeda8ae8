//===- CostConstants.h - The cost model's numbers ---------------*- C++ -*-===//

#ifndef QGEMM_LIB_SCHEDULE_COSTCONSTANTS_H
#define QGEMM_LIB_SCHEDULE_COSTCONSTANTS_H

namespace qgemm {

/// Each estimator has its own, so that fitting one leaves the other alone.
struct WorkConstants {
#define BOTH(name, specialized, skewed) double name;
#include "CostConstants.def"
};

struct SpecializedConstants {
  WorkConstants work{
#define BOTH(name, specialized, skewed) specialized,
#include "CostConstants.def"
  };
#define SPECIALIZED(name, value) double name = value;
#include "CostConstants.def"
};

struct SkewedConstants {
  WorkConstants work{
#define BOTH(name, specialized, skewed) skewed,
#include "CostConstants.def"
  };
#define SKEWED(name, value) double name = value;
#include "CostConstants.def"
};

/// All that a fit may change.
struct CostConstants {
  SpecializedConstants specialized;
  SkewedConstants skewed;
};

inline constexpr CostConstants fittedConstants;

namespace held {
#define HELD(type, name, value) inline constexpr type name = value;
#include "CostConstants.def"
} // namespace held

} // namespace qgemm

#endif // QGEMM_LIB_SCHEDULE_COSTCONSTANTS_H
