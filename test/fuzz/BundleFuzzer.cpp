//===- BundleFuzzer.cpp - Any bundle that opens can be launched -----------===//

#include "qgemm/Bundle/Bundle.h"
#include "qgemm/Runtime/Launch.h"

#include <cstdlib>

using namespace qgemm;

static void describeLaunches(const LayerImage &image) {
  for (int64_t m : {int64_t{1}, int64_t{300}, maxExtent}) {
    const KernelInfo &info = image.kernels[findKernel(image.ranges, m)].info;
    const Problem &problem = info.problem;
    if (checkSizes(problem, m).failed())
      continue;
    LaunchArguments arguments{.m = m, .scratch = 4096};
    for (Operand operand : problem.getOperands()) {
      Storage storage = problem.getStorage(operand, m);
      int64_t stride =
          problem.getPackedStride(operand, m) * getByteWidth(storage.type);
      arguments[operand] = {4096, stride, storage.rows * stride};
    }
    Result<Launch> launch = describeLaunch(info, arguments, 30);
    if (countScratchBytes(info, m) < 0 ||
        (!launch.failed() && launch->blocks <= 0))
      std::abort();
  }
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  constexpr size_t headerBytes = 20;
  std::string_view input(data, size);
  // Nearly every change makes the checksum wrong, so also try with a new one.
  for (const std::string &file :
       {std::string(input),
        sealBundle(input.substr(std::min(size, headerBytes)))})
    if (Result<Bundle> bundle = Bundle::parse(file); !bundle.failed())
      for (const Bundle::Layer &layer : bundle->layers)
        describeLaunches(bundle->images[layer.image]);
  return 0;
}
