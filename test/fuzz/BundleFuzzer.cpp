//===- BundleFuzzer.cpp - Any bundle that opens can be launched -----------===//

#include "qgemm/Bundle/Bundle.h"
#include "qgemm/Runtime/LaunchSequence.h"

#include <cstdlib>

using namespace qgemm;

static void describeLaunches(const LayerImage &image) {
  LaunchSequence sequence(image);
  Signature signature = image.computation.getPacked();
  for (int64_t m : {int64_t{1}, int64_t{300}, maxExtent}) {
    if (checkSizes(signature, m).failed())
      continue;
    LaunchArguments arguments{.m = m, .scratch = 4096};
    for (const Buffer &buffer : signature.buffers) {
      int64_t stride = buffer.getRowStride(m);
      arguments[buffer.operand] = {4096, stride, buffer.rows.get(m) * stride};
    }
    if (sequence.countWorkspaceBytes(m) < 0)
      std::abort();
    std::ignore = sequence.run(
        arguments, m, Ordering::Full,
        [&](size_t step, size_t kernel, const LaunchArguments &own, Ordering) {
          Result<Launch> launch =
              describeLaunch(image.steps[step].kernels[kernel].info, own, 30);
          if (!launch.failed() && launch->blocks <= 0)
            std::abort();
          return Status{};
        });
  }
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  constexpr size_t headerBytes = 20;
  std::string_view input(data, size);
  // Nearly every change makes the checksum wrong, so also try with a new one.
  for (const std::string &file :
       {std::string(input),
        sealBundle(input.substr(std::min(size, headerBytes)), 1),
        sealBundle(input.substr(std::min(size, headerBytes)))})
    if (Result<Bundle> bundle = Bundle::parse(file); !bundle.failed())
      for (const Bundle::Layer &layer : bundle->layers)
        describeLaunches(bundle->images[layer.image]);
  return 0;
}
