//===- Validate.cpp - Whether a bundle makes sense ------------------------===//
//
// Only the compiler knows which problems have kernels. These rules are just
// those that keep the host's arithmetic and indexing in range.
//
//===----------------------------------------------------------------------===//

#include "Validate.h"

#include "qgemm/Layout/NamedLayouts.h"
#include "qgemm/Runtime/Launch.h"

#include <bit>
#include <set>

using namespace qgemm;
using std::ranges::all_of;

static bool isWithin(int64_t value, int64_t least, int64_t most) {
  return value >= least && value <= most;
}

static bool isSound(const std::optional<Scale> &scale) {
  auto isAxis = [](BlockAxis axis) {
    return isWithin(axis.size, 0, maxExtent) &&
           isWithin(axis.origin, 0, std::max<int64_t>(axis.size - 1, 0));
  };
  return !scale ||
         (getBitWidth(scale->type) <= 32 && isAxis(scale->blocking.rows) &&
          isAxis(scale->blocking.columns));
}

static bool isSound(const Format &format) {
  return getBitWidth(format.codes) <= 16 && isSound(format.scale) &&
         isSound(format.outerScale) && isSound(format.zero) &&
         isSound(format.offset) && isSound(format.sums);
}

/// Packing reads such a weight as bytes, and multiplies it out in 32 bits.
static bool hasSoundIntegers(const Problem &problem) {
  const Format &b = problem.b;
  auto isWide = [](const std::optional<Scale> &factor) {
    return factor && isInteger(factor->type) && getBitWidth(factor->type) > 8;
  };
  bool decodes = problem.a.zero || (b.scale && isInteger(b.scale->type));
  return !isWide(b.scale) && !isWide(b.zero) && !isWide(b.offset) && !b.sums &&
         (!decodes || (problem.multiplies && isInteger(b.codes)));
}

static bool hasSoundGroups(const Problem &problem) {
  const Format &b = problem.b;
  return b.groupCount == 0 ||
         (isWithin(b.groupCount, 1, maxGroupCount) && b.hasGroupIndex &&
          problem.hasNarrowWeights() && getBitWidth(problem.a.codes) == 16 &&
          !problem.a.zero && b.scale && !isInteger(b.scale->type) &&
          !b.scale->blocking.columns.isWhole());
}

static bool isSound(const Problem &problem) {
  constexpr int mostAligned = 4096;
  const std::optional<Quantization> &how = problem.quantization;
  return !checkSizes(problem, 0).failed() && isSound(problem.a) &&
         isSound(problem.b) && getBitWidth(problem.a.codes) >= 8 &&
         hasSoundIntegers(problem) && hasSoundGroups(problem) &&
         (!how || isSound(how->scale)) &&
         (problem.grouping != Grouping::None || problem.experts == 1) &&
         problem.n % problem.countParts() == 0 &&
         all_of(problem.alignments, [](int bytes) {
           return isWithin(bytes, 0, mostAligned) &&
                  std::popcount(static_cast<unsigned>(bytes)) <= 1;
         });
}

static bool isSound(const KernelInfo &info) {
  std::vector<Operand> operands = info.problem.getOperands();
  size_t maps = 0;
  for (const KernelParameter &parameter : info.parameters) {
    maps += parameter.kind == KernelParameter::Kind::TensorMap;
    if (std::ranges::count(operands, parameter.operand) == 0)
      return false;
  }
  constexpr int most = 1024;
  constexpr int mostScratchBytes = 1 << 24;
  int64_t mostSplits = info.scratchBytes > 0 ? most : maxExtent;
  return maps <= 2 * operandKinds && isWithin(info.threads, 32, most) &&
         info.sharedBytes >= 0 && isWithin(info.clusterSize, 1, 16) &&
         info.workRows > 0 && info.workColumns > 0 &&
         isWithin(info.blocksPerSm, 1, most) &&
         isWithin(info.splits, 1, info.persistent ? 1 : mostSplits) &&
         isWithin(info.scratchBytes, 0, mostScratchBytes) &&
         (!info.prologue ||
          (!info.prologue->prologue && isSound(*info.prologue)));
}

static bool coversEveryM(const LayerImage &image) {
  int64_t last = 0;
  for (auto [rows, kernel] : image.ranges) {
    if (rows <= last || kernel >= image.kernels.size())
      return false;
    last = rows;
  }
  return last == maxExtent;
}

static std::string findFlawIn(const LayerImage &image) {
  if (!isSound(image.problem))
    return "a problem has an impossible size, type or alignment";
  if (image.layout != getPackedLayout(image.problem))
    return "a layer's weight has a layout that this release cannot pack";
  for (const auto &[info, cubin, capability, ptx] : image.kernels)
    if (!isSound(info) || (cubin.empty() && ptx.empty()))
      return "a kernel has no code, or an impossible launch";
  return coversEveryM(image) ? "" : "a layer lacks a kernel for some M";
}

std::string qgemm::findFlaw(const Bundle &bundle) {
  for (const LayerImage &image : bundle.images)
    if (std::string flaw = findFlawIn(image); !flaw.empty())
      return flaw;
  std::set<std::string_view> names;
  for (const auto &[name, image] : bundle.layers) {
    if (name.find('\0') != std::string::npos || !names.insert(name).second)
      return "a layer's name is repeated, or is not text";
    if (image >= bundle.images.size())
      return "a layer has no kernels";
  }
  return {};
}
