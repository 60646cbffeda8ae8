//===- CpAsync.h - Loads that threads make themselves -----------*- C++ -*-===//

#ifndef QGEMM_LIB_CONVERSION_TILETOTHREAD_CPASYNC_H
#define QGEMM_LIB_CONVERSION_TILETOTHREAD_CPASYNC_H

#include "Emitter.h"

namespace qgemm {

/// The threads that share a load, and which of them is executing.
struct Crew {
  Integer member;
  int size;
};

/// Both are asynchronous, unless their pieces are under 4 bytes.
void emitCopy(Emitter &emit, qtile::CopyOp copy, Crew crew);
void emitGather(Emitter &emit, qtile::GatherOp gather, Crew crew);

int64_t countValues(qtile::GatherOp gather);
bool isAsync(qtile::CopyOp copy);
bool isTooNarrowForAsync(qtile::GatherOp gather);

} // namespace qgemm

#endif // QGEMM_LIB_CONVERSION_TILETOTHREAD_CPASYNC_H
