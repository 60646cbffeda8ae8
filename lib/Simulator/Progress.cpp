//===- Progress.cpp - Tells the user how long a launch will take ----------===//

#include "qgemm/Simulator/Progress.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace qgemm::sim;

static std::string describe(ProgressReport::Seconds time) {
  double seconds = std::ceil(time.count());
  if (seconds < 100)
    return llvm::formatv("{0:F0} s", seconds);
  if (seconds < 100 * 60)
    return llvm::formatv("{0:F0} min", seconds / 60);
  return llvm::formatv("{0:F1} h", seconds / 3600);
}

ProgressReport::~ProgressReport() {
  if (shown > 0)
    stream << '\r' << std::string(shown, ' ') << '\r';
}

void ProgressReport::update(double share, Seconds elapsed) {
  if (elapsed < nextReport || share <= 0 || share >= 1)
    return;
  std::string line = llvm::formatv("simulating: {0:F0}%, about {1} left",
                                   std::floor(100 * share),
                                   describe(elapsed / share - elapsed));
  if (stream.is_displayed()) {
    shown = std::max(shown, line.size());
    stream << '\r' << llvm::left_justify(line, shown);
  } else {
    stream << line << '\n';
    nextReport = 2 * elapsed;
  }
  stream.flush();
}
