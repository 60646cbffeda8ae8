//===- Schemes.h - Named sets of formats ------------------------*- C++ -*-===//

#ifndef QGEMM_FORMATS_SCHEMES_H
#define QGEMM_FORMATS_SCHEMES_H

#include "qgemm/Formats/Problem.h"

#include <span>
#include <string_view>

namespace qgemm {

struct Scheme {
  std::string_view name;
  Format a;
  Format b;

  Problem getProblem(int64_t n, int64_t k) const;
};

std::span<const Scheme> getSchemes();

/// Null if no scheme has that name.
const Scheme *findScheme(std::string_view name);

/// One scale for a whole matrix.
inline constexpr Blocking perTensor{};
/// One scale for each token of A, or for each channel of B.
inline constexpr Blocking perRow{.rows = {1}, .columns = {}};

} // namespace qgemm

#endif // QGEMM_FORMATS_SCHEMES_H
