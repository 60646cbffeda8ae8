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
  static Result<Buffers> gather(std::span<const Operand> operands,
                                std::span<const qgemm_buffer> given);
  /// The same, in the host's.
  static Result<Buffers> gatherOnHost(std::span<const Operand> operands,
                                      std::span<const qgemm_buffer> given);

  /// Narrows each to one expert's plane. Refuses a buffer that does not have
  /// the layout and the size that `gemm` gives it.
  Status select(const GemmSpec &gemm, int64_t expert);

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

Result<Buffers> Buffers::gather(std::span<const Operand> operands,
                                std::span<const qgemm_buffer> given) {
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

Result<Buffers> Buffers::gatherOnHost(std::span<const Operand> operands,
                                      std::span<const qgemm_buffer> given) {
  Result<Buffers> buffers = gather(operands, given);
  if (!buffers.failed() && buffers->memory.getCard())
    return buffers->memory.refuse("must be in host memory");
  return buffers;
}

Status Buffers::select(const GemmSpec &gemm, int64_t expert) {
  for (auto &[operand, part] : parts) {
    qgemm_operand_info info = describe(gemm, operand, 1);
    if (!part.layout.empty() && part.layout != info.layout)
      return refuseOperand(operand,
                           "has the layout '" + std::string(part.layout) +
                               "', but must have '" + info.layout + "'");
    // The last row needs no padding.
    int64_t padding =
        info.row_stride -
        info.columns * getByteWidth(gemm.getStorage(operand, 1).type);
    if (std::ssize(part.bytes) < info.bytes - padding)
      return refuseOperand(operand, "has " + to_string(part.bytes.size()) +
                                        " bytes, but needs " +
                                        to_string(info.bytes));
    part.bytes = part.bytes.subspan(expert * info.plane_stride,
                                    info.plane_stride - padding);
  }
  return {};
}

static Status checkExpert(const GemmSpec &gemm, int64_t expert) {
  if (expert < 0 || expert >= gemm.experts)
    return refuse("the expert is " + to_string(expert) +
                  ", but must be from 0 to " + to_string(gemm.experts - 1));
  return {};
}

static GemmSpec getOneExpert(GemmSpec gemm) {
  gemm.experts = 1;
  return gemm;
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

Status capi::packInto(const GemmSpec &gemm, int64_t expert,
                      const StoredWeight &weight,
                      std::span<const qgemm_buffer> targets, void *stream) {
  if (Status status = checkExpert(gemm, expert); status.failed())
    return status;
  bool withBias = weight.contains(Operand::Bias);
  std::vector<Operand> operands = getWeightOperands(gemm.getPacked());
  if (withBias)
    operands.push_back(Operand::Bias);
  if (!weight.contains(Operand::B))
    std::erase(operands, Operand::B);
  Result<Buffers> buffers = Buffers::gather(operands, targets);
  if (buffers.failed())
    return buffers.getFailure();
  if (Status status = buffers->select(gemm.getPacked(), expert);
      status.failed())
    return status;
  Result<PackedWeight> packed = packWeight(gemm, weight);
  if (packed.failed())
    return packed.getFailure();
  if (Status status = checkValues(gemm, weight, /*bothWays=*/true);
      status.failed())
    return status;
  if (withBias) {
    std::vector<uint8_t> &bias = packed->buffers[Operand::Bias];
    bias.resize(buffers->parts.at(Operand::Bias).bytes.size());
    weight.at(Operand::Bias).copyTo(bias, 0, 1, gemm.n);
  }
  return write(packed->buffers, *buffers, stream);
}

/// Such a source has other types, groups or experts than its GEMM.
static Failure refuseExcess(Operand operand, size_t bytes) {
  return refuseOperand(operand, "has " + to_string(bytes) +
                                    " bytes, more than the problem's type and "
                                    "shape give it");
}

/// Whether `matrix` has more bytes than its elements and their padding.
static bool hasExcess(const GemmSpec &gemm, Operand operand,
                      std::string_view layout, StoredMatrix matrix) {
  qgemm_operand_info info = describe(gemm, operand, 1);
  if (layout == plainLayout)
    return std::ssize(matrix.bytes) > info.plane_stride;
  // Libraries pad to at most a word.
  constexpr size_t word = sizeof(uint32_t);
  if (matrix.bytes.size() <= word)
    return false;
  matrix.bytes = matrix.bytes.first(matrix.bytes.size() - word);
  if (const Scale *scale = gemm.getScale(operand);
      scale && scale->blocking.columnMajor)
    std::swap(info.rows, info.columns);
  return matrix.holds(info.rows, info.columns);
}

static Result<WeightBuffers> unpack(const GemmSpec &gemm, int64_t expert,
                                    std::span<const qgemm_buffer> sources) {
  Result<Buffers> buffers =
      Buffers::gatherOnHost(getWeightOperands(gemm.getPacked()), sources);
  if (buffers.failed())
    return buffers.getFailure();
  for (const auto &[operand, part] : buffers->parts) {
    if (part.layout.empty())
      return refuseOperand(operand, "does not name its layout");
    qgemm_operand_info info = describe(gemm.getPacked(), operand, 1);
    if (part.layout == info.layout && std::ssize(part.bytes) > info.bytes)
      return refuseExcess(operand, part.bytes.size());
  }
  if (Status status = buffers->select(gemm.getPacked(), expert);
      status.failed())
    return status.getFailure();
  PackedWeight packed{std::string(getPackedLayout(gemm)), {}};
  for (const auto &[operand, part] : buffers->parts)
    packed.buffers[operand].assign(part.bytes.begin(), part.bytes.end());
  return unpackWeight(gemm, packed);
}

/// A stored weight is unpacked and packed again, which checks its values.
static Status packStored(const GemmSpec &gemm, int64_t expert,
                         std::span<const qgemm_buffer> sources,
                         std::span<const qgemm_buffer> targets, void *stream) {
  Result<WeightBuffers> plain = unpack(getOneExpert(gemm), 0, sources);
  if (plain.failed())
    return plain.getFailure();
  StoredWeight weight;
  for (const auto &[operand, bytes] : *plain)
    weight[operand] = viewPlain(gemm, operand, bytes);
  return packInto(gemm, expert, weight, targets, stream);
}

static bool lacksCodes(std::span<const qgemm_buffer> buffers) {
  return !buffers.empty() &&
         std::ranges::count(buffers, QGEMM_B, &qgemm_buffer::operand) == 0;
}

static Status pack(const GemmSpec &gemm, int64_t expert,
                   std::span<const qgemm_buffer> sources,
                   std::span<const qgemm_buffer> targets, void *stream) {
  if (Status status = checkExpert(gemm, expert); status.failed())
    return status;
  if (gemm.needsPacking() &&
      std::ranges::any_of(sources, [&](const qgemm_buffer &source) {
        return source.layout && source.layout == getPackedLayout(gemm);
      }))
    return packStored(gemm, expert, sources, targets, stream);

  std::vector<Operand> operands = getWeightOperands(gemm);
  if (onlyMovesCodes(gemm) && lacksCodes(sources) && lacksCodes(targets))
    std::erase(operands, Operand::B);
  Result<Buffers> buffers = Buffers::gatherOnHost(operands, sources);
  if (buffers.failed())
    return buffers.getFailure();
  StoredWeight weight;
  for (const auto &[operand, part] : buffers->parts) {
    Result<StoredMatrix> matrix =
        viewNamed(gemm, operand, part.layout, part.bytes);
    if (matrix.failed())
      return matrix.getFailure();
    if (hasExcess(gemm, operand, part.layout, *matrix))
      return refuseExcess(operand, part.bytes.size());
    weight[operand] = *matrix;
  }
  return packInto(gemm, expert, weight, targets, stream);
}

static Status unpackInto(const GemmSpec &gemm, int64_t expert,
                         std::span<const qgemm_buffer> sources,
                         std::span<const qgemm_buffer> targets) {
  if (Status status = checkExpert(gemm, expert); status.failed())
    return status;
  Result<Buffers> buffers =
      Buffers::gatherOnHost(getWeightOperands(gemm), targets);
  if (buffers.failed())
    return buffers.getFailure();
  if (Status status = buffers->select(getOneExpert(gemm), 0); status.failed())
    return status;
  Result<WeightBuffers> plain = unpack(gemm, expert, sources);
  if (plain.failed())
    return plain.getFailure();
  return write(*plain, *buffers, nullptr);
}

/// Runs `convert` on the GEMM that the caller's two lists are for, and on them
/// as that GEMM alone would number them.
template <typename Convert>
static qgemm_status withLists(const qgemm_problem *problem,
                              const qgemm_buffer *sources, size_t sourceCount,
                              const qgemm_buffer *targets, size_t targetCount,
                              Convert convert) {
  return guard(
      {{"problem", problem},
       {"sources", sources, sourceCount},
       {"targets", targets, targetCount}},
      [&]() -> Status {
        if (std::max(sourceCount, targetCount) > operandRoles)
          return refuse("there are more buffers than operands");
        const std::vector<GemmSpec> &gemms = problem->computation.gemms;
        if (gemms.empty())
          return refuse("the problem has no GEMM, and so no weight");
        size_t index = targetCount == 0 ? 0 : targets->operand / operandStep;
        index = index < gemms.size() ? index : 0;
        std::vector from(sources, sources + sourceCount);
        std::vector to(targets, targets + targetCount);
        for (std::vector<qgemm_buffer> *list : {&from, &to})
          for (qgemm_buffer &buffer : *list)
            buffer.operand = static_cast<qgemm_operand>(buffer.operand -
                                                        index * operandStep);
        return convert(gemms[index], from, to);
      });
}

qgemm_status qgemm_weight_pack(const qgemm_problem *problem, int64_t expert,
                               const qgemm_buffer *sources, size_t source_count,
                               const qgemm_buffer *targets, size_t target_count,
                               void *stream) {
  return withLists(problem, sources, source_count, targets, target_count,
                   [&](const GemmSpec &gemm, auto &from, auto &to) {
                     return pack(gemm, expert, from, to, stream);
                   });
}

static Result<BitLayout> findCodes(const GemmSpec &gemm,
                                   std::string_view layout) {
  if (layout == getPackedLayout(gemm))
    return getPackedCodes(gemm);
  Result<StoredMatrix> codes = viewNamed(gemm, Operand::B, layout, {});
  if (codes.failed())
    return codes.getFailure();
  return codes->layout;
}

qgemm_status qgemm_weight_locate(const qgemm_problem *problem,
                                 const char *layout, int64_t *rows,
                                 int64_t *columns, int32_t *flip) {
  return guard(
      {{"problem", problem},
       {"layout", layout},
       {"rows", rows},
       {"columns", columns},
       {"flip", flip}},
      [&]() -> Outcome {
        const std::vector<GemmSpec> &gemms = problem->computation.gemms;
        if (gemms.size() != 1)
          return refuse("the problem must have one GEMM, but has " +
                        to_string(gemms.size()));
        const GemmSpec &gemm = gemms.front();
        if (!onlyMovesCodes(gemm))
          return Outcome::unsupported(
              "packing this weight does more than move its codes");
        Result<BitLayout> codes = findCodes(gemm, layout);
        if (codes.failed())
          return codes.getFailure();
        std::vector<int64_t> bits =
            codes->columns.tabulate(gemm.getWeightColumns());
        int64_t least = std::ranges::min(bits);
        std::ranges::transform(bits, columns,
                               [=](int64_t bit) { return bit - least; });
        for (int64_t row = 0; row < gemm.getWeightRows(); ++row)
          rows[row] = codes->firstBit + least + codes->rows.locate(row);
        *flip = codes->offsetBinary ? 1 << (codes->bits - 1) : 0;
        return {};
      });
}

qgemm_status qgemm_weight_unpack(const qgemm_problem *problem, int64_t expert,
                                 const qgemm_buffer *sources,
                                 size_t source_count,
                                 const qgemm_buffer *targets,
                                 size_t target_count) {
  return withLists(problem, sources, source_count, targets, target_count,
                   [&](const GemmSpec &gemm, auto &from, auto &to) {
                     return unpackInto(gemm, expert, from, to);
                   });
}
