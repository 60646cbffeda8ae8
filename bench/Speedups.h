//===- Speedups.h - Speed against peers, by regime --------------*- C++ -*-===//

#ifndef QGEMM_BENCH_SPEEDUPS_H
#define QGEMM_BENCH_SPEEDUPS_H

#include "llvm/ADT/StringRef.h"

#include <map>
#include <string>
#include <vector>

namespace qgemm::bench {

class Speedups {
public:
  /// `speedup` is the peer's time over ours, on a shape with `m` rows.
  void add(llvm::StringRef peer, int64_t m, double speedup);

  /// A line for each peer and regime of M: the geometric mean and the worst.
  std::string summarize() const;

private:
  /// By peer and regime.
  std::map<std::pair<std::string, int>, std::vector<double>> speedups;
};

} // namespace qgemm::bench

#endif // QGEMM_BENCH_SPEEDUPS_H
