//===- Speedups.cpp - Speed against peers, by regime ----------------------===//

#include "Speedups.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <array>
#include <cmath>

using namespace llvm;
using namespace qgemm::bench;

void Speedups::add(StringRef peer, int64_t m, double speedup) {
  speedups[{peer.str(), (m > 64) + (m > 256)}].push_back(speedup);
}

std::string Speedups::summarize() const {
  static constexpr std::array regimes{"M up to 64", "M from 65 to 256",
                                      "M above 256"};
  std::string text;
  for (const auto &[key, values] : speedups) {
    double logarithms = 0;
    for (double value : values)
      logarithms += std::log(value);
    text += formatv("{0}: {1:F3}x {2}, at worst {3:F3}x; shapes: {4}\n",
                    regimes[key.second],
                    std::exp(logarithms / static_cast<double>(values.size())),
                    key.first, *min_element(values), values.size());
  }
  return text;
}
