//===- Operands.cpp - Operands, as C numbers them -------------------------===//

#include "Operands.h"

#include "Boundary.h"
#include "Problem.h"

#include "qgemm/Layout/NamedLayouts.h"
#include "qgemm/Runtime/Launch.h"

#include <algorithm>

using namespace qgemm;
using namespace qgemm::capi;

/// By their numbers in qgemm.h, which never change.
static constexpr std::array numbered{
    Operand::A,         Operand::AScale,      Operand::AOuterScale,
    Operand::AZero,     Operand::ASums,       Operand::B,
    Operand::BScale,    Operand::BOuterScale, Operand::BZero,
    Operand::BOffset,   Operand::BSums,       Operand::BGroupIndex,
    Operand::Bias,      Operand::Groups,      Operand::GivenScale,
    Operand::Workspace, Operand::Out,         Operand::OutScale,
    Operand::OutSums};
static_assert(numbered.size() == operandKinds);

/// Every name is a whole string literal.
static const char *toLiteral(std::string_view name) {
  return name.data(); // NOLINT(bugprone-suspicious-stringview-data-usage)
}

qgemm_operand_info capi::describe(const Problem &problem, Operand operand,
                                  int64_t m) {
  auto [type, rows, columns, planes] = problem.getStorage(operand, m);
  int64_t rowStride = problem.getPackedStride(operand, m) * getByteWidth(type);
  bool isPacked =
      problem.packed && isWeight(operand) && operand != Operand::Bias;
  const Scale *scale = problem.getScale(operand);
  Blocking blocking = scale ? scale->blocking : Blocking();
  return {.operand = static_cast<qgemm_operand>(
              std::ranges::find(numbered, operand) - numbered.begin()),
          .alignment = problem.getAlignment(operand),
          .name = toLiteral(getName(operand)),
          .type = toLiteral(getName(type)),
          .layout =
              toLiteral(isPacked ? getPackedLayout(problem) : plainLayout),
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

Checklist::Checklist(std::span<const Operand> operands) {
  for (Operand operand : operands)
    listed[static_cast<size_t>(operand)] = true;
}

Result<Operand> Checklist::tick(qgemm_operand number) {
  if (number < 0 || number >= std::ssize(numbered))
    return refuse("there is no operand " + std::to_string(number));
  Operand operand = numbered[number];
  auto index = static_cast<size_t>(operand);
  if (!listed[index])
    return refuseOperand(operand, "is given, but has no place here");
  if (ticked[index])
    return refuseOperand(operand, "is given twice");
  ticked[index] = true;
  return operand;
}

/// Describes `listed`, as far as the caller has room.
static Status list(const Problem &problem, const std::vector<Operand> &listed,
                   int64_t m, qgemm_operand_info *operands, size_t capacity,
                   size_t *count) {
  if (!count || (!operands && capacity != 0))
    return refuse(count ? "'operands' is null" : "'count' is null");
  if (Status status = checkSizes(problem, m); status.failed())
    return status;
  *count = listed.size();
  for (size_t index = 0; index < std::min(*count, capacity); ++index)
    operands[index] = describe(problem, listed[index], m);
  return {};
}

qgemm_status qgemm_problem_operands(const qgemm_problem *problem, int64_t m,
                                    qgemm_operand_info *operands,
                                    size_t capacity, size_t *count) {
  return guard({{"problem", problem}}, [&] {
    Problem packed = problem->problem.getPacked();
    std::vector<Operand> passed = packed.getOperands();
    std::erase(passed, Operand::Workspace);
    return list(packed, passed, m, operands, capacity, count);
  });
}

qgemm_status qgemm_problem_plain_weight(const qgemm_problem *problem,
                                        qgemm_operand_info *operands,
                                        size_t capacity, size_t *count) {
  return guard({{"problem", problem}}, [&] {
    Problem expert = problem->problem;
    expert.experts = 1;
    return list(expert, getWeightOperands(expert), 1, operands, capacity,
                count);
  });
}

void qgemm_problem_destroy(qgemm_problem *problem) { delete problem; }
