//===- HostMemory.cpp - Refusing work that will not fit -------------------===//

#include "qgemm/Support/HostMemory.h"

#include "qgemm/Support/Error.h"

#include "llvm/Support/MemoryBuffer.h"

#include <array>
#include <limits>

using namespace llvm;
using namespace qgemm;

std::string qgemm::formatBytes(uint64_t bytes) {
  static constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < units.size(); ++unit)
    value /= 1024;
  return formatv("{0:F1} {1}", value, units[unit]);
}

/// The number that follows `label` in a file, times `unit`; or no limit.
static uint64_t readLimit(StringRef path, StringRef label, uint64_t unit) {
  constexpr uint64_t unlimited = std::numeric_limits<uint64_t>::max();
  auto file = MemoryBuffer::getFileAsStream(path);
  if (!file)
    return unlimited;
  StringRef text = (*file)->getBuffer();
  text = text.substr(text.find(label)).substr(label.size()).ltrim();
  uint64_t value = 0;
  return text.consumeInteger(10, value) ? unlimited : value * unit;
}

Error qgemm::checkHostMemory(uint64_t bytes, const Twine &what) {
  uint64_t available =
      std::min(readLimit("/proc/meminfo", "MemAvailable:", 1024),
               readLimit("/sys/fs/cgroup/memory.max", "", 1));
  if (bytes <= available)
    return Error::success();
  return makeInputError("{0} would take {1} of host memory, but {2} is free",
                        what.str(), formatBytes(bytes), formatBytes(available));
}
