//===- Weights.cpp - Packing into a caller's buffers ----------------------===//

#include "Weights.h"

#include "Boundary.h"
#include "Memory.h"
#include "Operands.h"
#include "Problem.h"

#include "qgemm/Layout/NamedLayouts.h"
#include "qgemm/Runtime/Gpu.h"

#include <algorithm>

using namespace qgemm;
using namespace qgemm::capi;
using std::to_string;

namespace {
/// A buffer for each operand of a weight, all in one memory.
struct Buffers {
  static Result<Buffers> gather(const Problem &problem,
                                std::span<const qgemm_buffer> given,
                                bool withBias = false);
  /// The same, in the host's.
  static Result<Buffers> gatherOnHost(const Problem &problem,
                                      std::span<const qgemm_buffer> given);

  /// Narrows each to one expert's plane. Refuses a buffer that does not have
  /// the layout and the size that `problem` gives it.
  Status select(const Problem &problem, int64_t expert);

  struct Buffer {
    std::string_view layout;
    std::span<uint8_t> bytes;
  };
  std::map<Operand, Buffer> parts;
  Memory memory;
};
} // namespace

static uint64_t getAddress(const void *pointer) {
  return reinterpret_cast<uint64_t>(pointer);
}

Result<Buffers> Buffers::gather(const Problem &problem,
                                std::span<const qgemm_buffer> given,
                                bool withBias) {
  std::vector<Operand> operands = getWeightOperands(problem);
  if (withBias)
    operands.push_back(Operand::Bias);
  Checklist checklist(operands);
  Buffers buffers;
  for (const auto &[number, layout, data, bytes] : given) {
    Result<Operand> operand = checklist.tick(number);
    if (operand.failed())
      return operand.getFailure();
    if (!data)
      return refuseOperand(*operand, "has a null address");
    // The repacker counts bits.
    if (bytes > INT64_MAX / 8)
      return refuseOperand(*operand, "has more bytes than any memory");
    if (Status status = buffers.memory.add(*operand, getAddress(data));
        status.failed())
      return status.getFailure();
    buffers.parts[*operand] = {layout ? layout : "",
                               {static_cast<uint8_t *>(data), bytes}};
  }
  for (Operand operand : operands)
    if (!buffers.parts.contains(operand))
      return refuseOperand(operand, "is missing");
  return buffers;
}

Result<Buffers> Buffers::gatherOnHost(const Problem &problem,
                                      std::span<const qgemm_buffer> given) {
  Result<Buffers> buffers = gather(problem, given);
  if (!buffers.failed() && buffers->memory.getCard())
    return buffers->memory.refuse("must be in host memory");
  return buffers;
}

Status Buffers::select(const Problem &problem, int64_t expert) {
  for (auto &[operand, part] : parts) {
    qgemm_operand_info info = describe(problem, operand, 1);
    if (!part.layout.empty() && part.layout != info.layout)
      return refuseOperand(operand,
                           "has the layout '" + std::string(part.layout) +
                               "', but must have '" + info.layout + "'");
    // The last row needs no padding.
    int64_t padding =
        info.row_stride -
        info.columns * getByteWidth(problem.getStorage(operand, 1).type);
    if (std::ssize(part.bytes) < info.bytes - padding)
      return refuseOperand(operand, "has " + to_string(part.bytes.size()) +
                                        " bytes, but needs " +
                                        to_string(info.bytes));
    part.bytes = part.bytes.subspan(expert * info.plane_stride,
                                    info.plane_stride - padding);
  }
  return {};
}

static Status checkExpert(const Problem &problem, int64_t expert) {
  if (!problem.multiplies)
    return refuse("the problem has no product, and so no weight");
  if (expert < 0 || expert >= problem.experts)
    return refuse("the expert is " + to_string(expert) +
                  ", but must be from 0 to " + to_string(problem.experts - 1));
  return {};
}

static Problem getOneExpert(Problem problem) {
  problem.experts = 1;
  return problem;
}

static Status write(const WeightBuffers &weight, const Buffers &targets,
                    void *stream) {
  if (!targets.memory.getCard()) {
    for (const auto &[operand, bytes] : weight)
      std::ranges::copy(bytes, targets.parts.at(operand).bytes.begin());
    return {};
  }
  Result<Gpu *> gpu = Gpu::share(*targets.memory.getCard());
  if (gpu.failed())
    return gpu.getFailure();
  const cuda::Driver &driver = cuda::getDriver();
  return (*gpu)->whileCurrent(stream, [&]() -> Status {
    int capture = 0;
    if (Status status = driver.queryCapture(stream, &capture); status.failed())
      return status;
    if (capture != 0)
      return refuse("a weight cannot be packed on a stream that is being "
                    "captured");
    Status copied;
    for (const auto &[operand, bytes] : weight)
      if (!copied.failed())
        copied = driver.copyToDevice(
            getAddress(targets.parts.at(operand).bytes.data()), bytes.data(),
            bytes.size(), stream);
    // Kernels read constant weights early, so none may start before this ends.
    Status finished = driver.waitForStream(stream);
    return copied.failed() ? copied : finished;
  });
}

Status capi::packInto(const Problem &problem, int64_t expert,
                      const StoredWeight &weight,
                      std::span<const qgemm_buffer> targets, void *stream) {
  if (Status status = checkExpert(problem, expert); status.failed())
    return status;
  bool withBias = weight.contains(Operand::Bias);
  Result<Buffers> buffers =
      Buffers::gather(problem.getPacked(), targets, withBias);
  if (buffers.failed())
    return buffers.getFailure();
  if (Status status = buffers->select(problem.getPacked(), expert);
      status.failed())
    return status;
  Result<PackedWeight> packed = packWeight(problem, weight);
  if (packed.failed())
    return packed.getFailure();
  if (Status status = checkValues(problem, weight, /*bothWays=*/true);
      status.failed())
    return status;
  if (withBias) {
    std::vector<uint8_t> &bias = packed->buffers[Operand::Bias];
    bias.resize(buffers->parts.at(Operand::Bias).bytes.size());
    weight.at(Operand::Bias).copyTo(bias, 0, 1, problem.n);
  }
  return write(packed->buffers, *buffers, stream);
}

/// Such a source has other types, groups or experts than its problem.
static Failure refuseExcess(Operand operand, size_t bytes) {
  return refuseOperand(operand, "has " + to_string(bytes) +
                                    " bytes, more than the problem's type and "
                                    "shape give it");
}

/// Whether `matrix` has more bytes than its elements and their padding.
static bool hasExcess(const Problem &problem, Operand operand,
                      std::string_view layout, StoredMatrix matrix) {
  qgemm_operand_info info = describe(problem, operand, 1);
  if (layout == plainLayout)
    return std::ssize(matrix.bytes) > info.plane_stride;
  // Libraries pad to at most a word.
  constexpr size_t word = sizeof(uint32_t);
  if (matrix.bytes.size() <= word)
    return false;
  matrix.bytes = matrix.bytes.first(matrix.bytes.size() - word);
  if (const Scale *scale = problem.getScale(operand);
      scale && scale->blocking.columnMajor)
    std::swap(info.rows, info.columns);
  return matrix.holds(info.rows, info.columns);
}

static Result<WeightBuffers> unpack(const Problem &problem, int64_t expert,
                                    std::span<const qgemm_buffer> sources) {
  Result<Buffers> buffers = Buffers::gatherOnHost(problem.getPacked(), sources);
  if (buffers.failed())
    return buffers.getFailure();
  for (const auto &[operand, part] : buffers->parts) {
    if (part.layout.empty())
      return refuseOperand(operand, "does not name its layout");
    qgemm_operand_info info = describe(problem.getPacked(), operand, 1);
    if (part.layout == info.layout && std::ssize(part.bytes) > info.bytes)
      return refuseExcess(operand, part.bytes.size());
  }
  if (Status status = buffers->select(problem.getPacked(), expert);
      status.failed())
    return status.getFailure();
  PackedWeight packed{std::string(getPackedLayout(problem)), {}};
  for (const auto &[operand, part] : buffers->parts)
    packed.buffers[operand].assign(part.bytes.begin(), part.bytes.end());
  return unpackWeight(problem, packed);
}

/// A stored weight is unpacked and packed again, which checks its values.
static Status packStored(const Problem &problem, int64_t expert,
                         std::span<const qgemm_buffer> sources,
                         std::span<const qgemm_buffer> targets, void *stream) {
  Result<WeightBuffers> plain = unpack(getOneExpert(problem), 0, sources);
  if (plain.failed())
    return plain.getFailure();
  StoredWeight weight;
  for (const auto &[operand, bytes] : *plain)
    weight[operand] = viewPlain(problem, operand, bytes);
  return packInto(problem, expert, weight, targets, stream);
}

static Status pack(const Problem &problem, int64_t expert,
                   std::span<const qgemm_buffer> sources,
                   std::span<const qgemm_buffer> targets, void *stream) {
  if (Status status = checkExpert(problem, expert); status.failed())
    return status;
  if (problem.needsPacking() &&
      std::ranges::any_of(sources, [&](const qgemm_buffer &source) {
        return source.layout && source.layout == getPackedLayout(problem);
      }))
    return packStored(problem, expert, sources, targets, stream);

  Result<Buffers> buffers = Buffers::gatherOnHost(problem, sources);
  if (buffers.failed())
    return buffers.getFailure();
  StoredWeight weight;
  for (const auto &[operand, part] : buffers->parts) {
    Result<StoredMatrix> matrix =
        viewNamed(problem, operand, part.layout, part.bytes);
    if (matrix.failed())
      return matrix.getFailure();
    if (hasExcess(problem, operand, part.layout, *matrix))
      return refuseExcess(operand, part.bytes.size());
    weight[operand] = *matrix;
  }
  return packInto(problem, expert, weight, targets, stream);
}

static Status unpackInto(const Problem &problem, int64_t expert,
                         std::span<const qgemm_buffer> sources,
                         std::span<const qgemm_buffer> targets) {
  if (Status status = checkExpert(problem, expert); status.failed())
    return status;
  Result<Buffers> buffers = Buffers::gatherOnHost(problem, targets);
  if (buffers.failed())
    return buffers.getFailure();
  if (Status status = buffers->select(getOneExpert(problem), 0);
      status.failed())
    return status;
  Result<WeightBuffers> plain = unpack(problem, expert, sources);
  if (plain.failed())
    return plain.getFailure();
  return write(*plain, *buffers, nullptr);
}

/// Runs `convert` on the caller's two lists.
template <typename Convert>
static qgemm_status withLists(const qgemm_problem *problem,
                              const qgemm_buffer *sources, size_t sourceCount,
                              const qgemm_buffer *targets, size_t targetCount,
                              Convert convert) {
  return guard({{"problem", problem},
                {"sources", sources, sourceCount},
                {"targets", targets, targetCount}},
               [&]() -> Status {
                 if (std::max(sourceCount, targetCount) > operandKinds)
                   return refuse("there are more buffers than operands");
                 return convert(std::span(sources, sourceCount),
                                std::span(targets, targetCount));
               });
}

qgemm_status qgemm_weight_pack(const qgemm_problem *problem, int64_t expert,
                               const qgemm_buffer *sources, size_t source_count,
                               const qgemm_buffer *targets, size_t target_count,
                               void *stream) {
  return withLists(problem, sources, source_count, targets, target_count,
                   [&](auto from, auto to) {
                     return pack(problem->problem, expert, from, to, stream);
                   });
}

qgemm_status qgemm_weight_unpack(const qgemm_problem *problem, int64_t expert,
                                 const qgemm_buffer *sources,
                                 size_t source_count,
                                 const qgemm_buffer *targets,
                                 size_t target_count) {
  return withLists(problem, sources, source_count, targets, target_count,
                   [&](auto from, auto to) {
                     return unpackInto(problem->problem, expert, from, to);
                   });
}
