//===- Bands.h - Sharing a weight's rows among threads ----------*- C++ -*-===//

#ifndef QGEMM_LAYOUT_BANDS_H
#define QGEMM_LAYOUT_BANDS_H

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace qgemm {

inline constexpr int64_t bandRows = 256;

/// Calls `visit(top, bottom)` for each band of rows, in any order. A large
/// weight takes several threads.
template <typename Visit>
void forEachBand(int64_t rows, int64_t columns, Visit visit) {
  std::atomic<int64_t> nextBand = 0;
  auto work = [&] {
    for (int64_t top = 0; (top = bandRows * nextBand++) < rows;)
      visit(top, std::min(top + bandRows, rows));
  };

  constexpr size_t leastCodesPerThread = size_t{1} << 21;
  size_t threads = rows * columns / leastCodesPerThread;
  // Counting the cores is a system call.
  if (threads > 1)
    threads = std::min<size_t>(threads, std::thread::hardware_concurrency());
  std::vector<std::jthread> others;
  while (others.size() + 1 < threads)
    others.emplace_back(work);
  work();
}

} // namespace qgemm

#endif // QGEMM_LAYOUT_BANDS_H
