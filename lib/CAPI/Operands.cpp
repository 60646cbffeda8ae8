//===- Operands.cpp - Operands, as C numbers them -------------------------===//

#include "Operands.h"

#include "Boundary.h"
#include "Problem.h"

#include "qgemm/Layout/NamedLayouts.h"
#include "qgemm/Runtime/Launch.h"

#include <algorithm>

using namespace qgemm;
using namespace qgemm::capi;

static_assert(QGEMM_EXPERT_MAP == static_cast<int>(Operand::ExpertMap) &&
              QGEMM_OUT == static_cast<int>(Operand::Out) &&
              QGEMM_NEXT == operandStep);

/// Every name ends in a null.
static const char *toLiteral(std::string_view name) {
  return name.data(); // NOLINT(bugprone-suspicious-stringview-data-usage)
}

qgemm_operand_info capi::describe(const Buffer &buffer, int64_t m,
                                  const GemmSpec *gemm) {
  Operand operand = buffer.operand;
  auto [type, rows, columns, planes] = buffer.getStorage(m);
  int64_t rowStride = buffer.getRowStride(m);
  bool isPacked = gemm && gemm->packed && isWeight(operand) &&
                  getRole(operand) != Operand::Bias;
  Blocking blocking = isOutput(operand) ? Blocking() : buffer.blocking;
  return {.operand = static_cast<qgemm_operand>(operand),
          .alignment = buffer.alignment,
          .name = toLiteral(getName(operand)),
          .type = toLiteral(getName(type)),
          .layout = toLiteral(isPacked ? getPackedLayout(*gemm) : plainLayout),
          .planes = planes,
          .rows = rows,
          .columns = columns,
          .plane_stride = rows * rowStride,
          .row_stride = rowStride,
          .bytes = planes * rows * rowStride,
          .block_rows = blocking.rows.size,
          .block_columns = blocking.columns.size,
          .row_origin = blocking.rows.origin,
          .column_origin = blocking.columns.origin};
}

Signature capi::getLaunchSignature(const Computation &computation) {
  Signature signature = computation.getPacked();
  std::erase_if(signature.buffers, [](const Buffer &buffer) {
    return getRole(buffer.operand) == Operand::Workspace;
  });
  return signature;
}

Result<Operand> Checklist::tick(qgemm_operand number) {
  if (number < 0 || number > UINT16_MAX ||
      number % operandStep >= static_cast<int>(operandRoles))
    return refuse("there is no operand " + std::to_string(number));
  auto operand = static_cast<Operand>(number);
  auto found = std::ranges::lower_bound(listed, operand);
  size_t index = found - listed.begin();
  if (found == listed.end() || *found != operand || index >= ticked.size())
    return refuseOperand(operand, "is given, but has no place here");
  if (ticked[index])
    return refuseOperand(operand, "is given twice");
  ticked[index] = true;
  return operand;
}

/// Writes `all`, as far as the caller has room.
static Status list(const std::vector<qgemm_operand_info> &all,
                   qgemm_operand_info *operands, size_t capacity,
                   size_t *count) {
  if (!count || (!operands && capacity != 0))
    return refuse(count ? "'operands' is null" : "'count' is null");
  *count = all.size();
  std::copy_n(all.begin(), std::min(*count, capacity), operands);
  return {};
}

qgemm_status qgemm_problem_operands(const qgemm_problem *problem, int64_t m,
                                    qgemm_operand_info *operands,
                                    size_t capacity, size_t *count) {
  return guard({{"problem", problem}}, [&] {
    const Computation &computation = problem->computation;
    if (Status status = checkSizes(computation.signature, m); status.failed())
      return status;
    std::vector<qgemm_operand_info> all;
    for (const Buffer &buffer : getLaunchSignature(computation).buffers) {
      size_t index = getIndex(buffer.operand);
      GemmSpec gemm = index < computation.gemms.size()
                          ? computation.gemms[index].getPacked()
                          : GemmSpec();
      all.push_back(describe(buffer, m, &gemm));
      // With one expert, no size tells these counts from those of masked rows.
      if (getRole(buffer.operand) == Operand::Groups &&
          computation.signature.moeLayout == MoeLayout::Ragged)
        all.back().layout = "ragged";
    }
    return list(all, operands, capacity, count);
  });
}

qgemm_status qgemm_problem_plain_weight(const qgemm_problem *problem,
                                        qgemm_operand_info *operands,
                                        size_t capacity, size_t *count) {
  return guard({{"problem", problem}}, [&] {
    std::vector<qgemm_operand_info> all;
    for (Buffer buffer : problem->computation.signature.buffers) {
      buffer.planes = 0;
      if (isWeight(buffer.operand) && getRole(buffer.operand) != Operand::Bias)
        all.push_back(describe(buffer, 1));
    }
    return list(all, operands, capacity, count);
  });
}

qgemm_status qgemm_problem_arguments(const qgemm_problem *problem,
                                     const qgemm_operand **operands,
                                     size_t *arguments, size_t *results) {
  return guard({{"problem", problem},
                {"operands", operands},
                {"arguments", arguments},
                {"results", results}},
               [&]() -> Status {
                 *operands = problem->operands.data();
                 *results = std::ranges::count_if(problem->computation.operands,
                                                  isOutput);
                 *arguments = problem->operands.size() - *results;
                 return {};
               });
}

void qgemm_problem_destroy(qgemm_problem *problem) { delete problem; }
