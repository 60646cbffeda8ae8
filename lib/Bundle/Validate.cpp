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

static bool isAxis(BlockAxis axis) {
  return isWithin(axis.size, 0, maxExtent) &&
         isWithin(axis.origin, 0, std::max<int64_t>(axis.size - 1, 0));
}

static bool isAlignment(int bytes) {
  constexpr int mostAligned = 4096;
  return bytes <= mostAligned &&
         std::has_single_bit(static_cast<unsigned>(bytes)) && bytes > 0;
}

bool qgemm::isSound(const std::optional<Scale> &scale) {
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
static bool hasSoundIntegers(const GemmSpec &gemm) {
  const Format &b = gemm.b;
  auto isWide = [](const std::optional<Scale> &factor) {
    return factor && isInteger(factor->type) && getBitWidth(factor->type) > 8;
  };
  bool decodes = gemm.a.zero || (b.scale && isInteger(b.scale->type));
  return !isWide(b.scale) && !isWide(b.zero) && !isWide(b.offset) && !b.sums &&
         (!decodes || isInteger(b.codes));
}

static bool hasSoundGroups(const GemmSpec &gemm) {
  const Format &b = gemm.b;
  return b.groupCount == 0 ||
         (isWithin(b.groupCount, 1, maxGroupCount) && b.hasGroupIndex &&
          gemm.hasNarrowWeights() && getBitWidth(gemm.a.codes) == 16 &&
          !gemm.a.zero && b.scale && !isInteger(b.scale->type) &&
          !b.scale->blocking.columns.isWhole());
}

bool qgemm::isSound(const GemmSpec &gemm) {
  return !checkSizes(0, gemm.n, gemm.k).failed() &&
         isWithin(gemm.experts, 1, maxExperts) &&
         isWithin(gemm.topK, 0, maxTopK) && ::isSound(gemm.a) &&
         ::isSound(gemm.b) && getBitWidth(gemm.a.codes) >= 8 &&
         hasSoundIntegers(gemm) && hasSoundGroups(gemm) &&
         (gemm.moeLayout != MoeLayout::None || gemm.experts == 1) &&
         all_of(gemm.alignments,
                [](int bytes) { return bytes == 0 || isAlignment(bytes); });
}

static bool isSound(const Buffer &buffer, int topK) {
  // Swizzled scales have the longest rows. Only one side can follow M.
  auto isExtent = [](Extent extent) {
    return isWithin(extent.count, 0,
                    extent.followsM() ? maxTopK : 128 * maxExtent) &&
           isAxis(extent.ofRows);
  };
  Storage most = isExtent(buffer.rows) && isExtent(buffer.columns)
                     ? buffer.getStorage(maxExtent / topK)
                     : Storage{buffer.type, -1, 1};
  return isWithin(most.rows, 0, 2 * maxExtent) &&
         most.rows * most.columns <= 4 * maxExtent * maxExtent &&
         isWithin(buffer.planes, 0, maxExperts) &&
         isAlignment(buffer.alignment);
}

static bool isSound(const Signature &signature) {
  return isWithin(signature.topK, 1, maxTopK) &&
         !checkSizes(signature, 0).failed() &&
         all_of(signature.buffers,
                [&](const Buffer &buffer) {
                  return isSound(buffer, signature.topK);
                }) &&
         std::ranges::adjacent_find(signature.buffers, std::greater_equal(),
                                    &Buffer::operand) ==
             signature.buffers.end();
}

static bool isSound(const KernelInfo &info) {
  if (!isSound(info.signature) || !isWithin(info.columns, 1, 2 * maxExtent))
    return false;
  std::vector<Operand> operands = info.signature.getOperands();
  size_t maps = 0;
  for (const KernelParameter &parameter : info.parameters) {
    maps += parameter.kind == KernelParameter::Kind::TensorMap ||
            parameter.kind == KernelParameter::Kind::ClippedMap ||
            parameter.kind == KernelParameter::Kind::TailMap;
    if (parameter.kind == KernelParameter::Kind::TailMap &&
        parameter.boxRows < 1)
      return false;
    if (std::ranges::count(operands, parameter.operand) == 0)
      return false;
  }
  constexpr int most = 1024;
  constexpr int mostScratchBytes = 1 << 24;
  int64_t mostSplits = info.scratchBytes > 0 ? most : maxExtent;
  return maps <= 2 * maxKernelOperands && isWithin(info.threads, 32, most) &&
         info.sharedBytes >= 0 && isWithin(info.clusterSize, 1, 16) &&
         info.workRows > 0 && info.workColumns > 0 && info.band > 0 &&
         isWithin(info.blocksPerSm, 1, most) &&
         isWithin(info.splits, 1, info.persistent ? 1 : mostSplits) &&
         isWithin(info.scratchBytes, 0, mostScratchBytes) &&
         (!info.prologue ||
          (!info.prologue->prologue && isSound(*info.prologue)));
}

static bool coversEveryM(const LayerStep &step) {
  int64_t last = 0;
  for (auto [rows, kernel] : step.ranges) {
    if (rows <= last || (kernel >= step.kernels.size() && kernel != noKernel))
      return false;
    last = rows;
  }
  return last == maxExtent;
}

static std::string findFlawIn(const LayerImage &image) {
  const Computation &computation = image.computation;
  if (!all_of(computation.gemms,
              [](const GemmSpec &gemm) { return isSound(gemm); }) ||
      computation.gemms.size() > maxOperandIndex ||
      !isSound(computation.signature) ||
      !all_of(image.temporaries, [&](const Buffer &buffer) {
        return isSound(buffer, computation.signature.topK);
      }))
    return "a problem has an impossible size, type or alignment";
  if (!std::ranges::equal(image.layouts, computation.gemms, {}, {},
                          getPackedLayout))
    return "a layer's weight has a layout that this release cannot pack";
  for (const LayerStep &step : image.steps) {
    if (!isWithin(step.rowsPerToken, 1, computation.signature.topK))
      return "a step has more rows than its layer";
    for (const auto &[info, cubin, capability, ptx] : step.kernels)
      if (!isSound(info) || (cubin.empty() && ptx.empty()))
        return "a kernel has no code, or an impossible launch";
    for (auto [own, outer] : step.bindings)
      if (getRole(outer) == Operand::Workspace &&
          !isWithin(getIndex(outer), 1, std::ssize(image.temporaries)))
        return "a step takes a temporary that its layer lacks";
  }
  return !image.steps.empty() && all_of(image.steps, coversEveryM)
             ? ""
             : "a layer lacks a kernel for some M";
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
