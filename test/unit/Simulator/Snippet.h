//===- Snippet.h - Runs a few hand-written qthread ops ----------*- C++ -*-===//

#ifndef QGEMM_TEST_UNIT_SIMULATOR_SNIPPET_H
#define QGEMM_TEST_UNIT_SIMULATOR_SNIPPET_H

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

namespace qgemm::sim {

/// The body of a kernel, which finds these values defined:
///
///   %in, %weights, %out   the addresses of three matrices of bytes; `weights`
///                         is constant, and holds the same bytes as `in`
///   %inMap, %outMap       tensor maps of them, of the type !map
///   %tid, %rank           the thread in its block, the block in its cluster
///   %first                whether %tid is zero
///   %c12, %s12            for any number: the i32, and that shared address
///   %mine                 the shared address 16 * %tid
///   %myIn, %myOut         the global addresses of byte 16 * %tid
struct Snippet {
  static constexpr int rows = 72;
  static constexpr int columns = 128;

  /// Returns the fault's message, or nothing if there is none.
  std::string run(uint64_t seed = 0);

  template <typename T>
  T getOutput(size_t byte) const {
    T value;
    std::memcpy(&value, &out.at(byte), sizeof(T));
    return value;
  }

  std::string body;
  int threads = 32;
  int clusterSize = 1;
  int boxRows = 8;
  int boxColumns = 16;
  int swizzle = 0;
  /// If not zero, the maps are 3-D, and share the rows among so many planes.
  int planes = 0;
  /// Executes `grid.wait` before the body.
  bool waitsForGrid = true;
  /// How often the run has reported its progress.
  int reports = 0;
  std::vector<uint8_t> in = std::vector<uint8_t>(size_t{rows} * columns);
  std::vector<uint8_t> out = in;
};

/// The bits that MLIR's constant folder gives to the last of `ops`, if any.
std::optional<uint64_t> fold(const std::string &ops);

} // namespace qgemm::sim

#endif // QGEMM_TEST_UNIT_SIMULATOR_SNIPPET_H
