//===- StrayBytes.h - Writes to dead rows and padding -----------*- C++ -*-===//

#ifndef QGEMM_REFERENCE_STRAYBYTES_H
#define QGEMM_REFERENCE_STRAYBYTES_H

#include "qgemm/Reference/Reference.h"

namespace qgemm {

/// The held bytes that are no part of a live row, and have lost their poison.
int64_t countStrayBytes(const Reference &reference, const Outputs &outputs);

} // namespace qgemm

#endif // QGEMM_REFERENCE_STRAYBYTES_H
