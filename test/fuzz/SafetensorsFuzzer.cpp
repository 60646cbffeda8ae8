//===- SafetensorsFuzzer.cpp - The reader survives any file ---------------===//

#include "qgemm/Support/Safetensors.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Endian.h"

#include <vector>

using namespace llvm;
using namespace qgemm;

static void require(bool condition, const char *what) {
  if (!condition)
    report_fatal_error(what);
}

static void check(StringRef file) {
  Expected<Safetensors> contents = parseSafetensors(file);
  if (!contents) {
    require(!toString(contents.takeError()).empty(), "an error has no message");
    return;
  }
  for (const auto &[name, tensor] : contents->tensors) {
    require(tensor.bytes.begin() >= file.begin() &&
                tensor.bytes.end() <= file.end(),
            "a tensor lies outside the file");
    require(all_of(tensor.shape, [](int64_t size) { return size >= 0; }),
            "a size is negative");
    if (tensor.dtype != "F32")
      continue;
    long double bytes = sizeof(float);
    for (int64_t size : tensor.shape)
      bytes = size == 0 ? 0 : bytes * size;
    require(bytes == tensor.bytes.size(), "a tensor does not fill its shape");
  }
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  StringRef input(data, size);
  check(input);

  // Nearly every change to a header makes its length wrong. So also try the
  // input behind a length that takes its first line as the header.
  std::vector<char> file(sizeof(uint64_t) + size);
  support::endian::write64le(file.data(), input.split('\n').first.size());
  copy(input, file.begin() + sizeof(uint64_t));
  check({file.data(), file.size()});
  return 0;
}
