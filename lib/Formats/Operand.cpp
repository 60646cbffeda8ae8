//===- Operand.cpp - The roles of a function's buffers --------------------===//

#include "qgemm/Formats/Operand.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <mutex>

using namespace qgemm;

static constexpr std::array<std::string_view, operandRoles> roleNames{
    "a",
    "a_scale",
    "a_outer_scale",
    "a_zero",
    "a_sums",
    "b",
    "b_scale",
    "b_outer_scale",
    "b_zero",
    "b_offset",
    "b_sums",
    "b_group_index",
    "bias",
    "groups",
    "given_scale",
    "workspace",
    "out",
    "out_scale",
    "out_sums",
    "in",
    "ids",
    "router_weights",
    "expert_map",
    "out_zero"};

std::string_view qgemm::getName(Operand operand) {
  std::string_view role = roleNames[static_cast<size_t>(getRole(operand))];
  if (getIndex(operand) == 0)
    return role;
  static std::mutex mutex;
  static auto &names = *new std::map<Operand, std::string>;
  std::scoped_lock lock(mutex);
  return names
      .try_emplace(operand,
                   std::string(role) + "." + std::to_string(getIndex(operand)))
      .first->second;
}

std::optional<Operand> qgemm::findOperand(std::string_view name) {
  size_t dot = std::min(name.find('.'), name.size());
  const auto *role = std::ranges::find(roleNames, name.substr(0, dot));
  int index = 0;
  if (dot < name.size())
    std::from_chars(&name[dot] + 1, std::to_address(name.end()), index);
  if (role == roleNames.end() || index < 0 || index > maxOperandIndex)
    return std::nullopt;
  Operand operand =
      withIndex(static_cast<Operand>(role - roleNames.begin()), index);
  return getName(operand) == name ? std::optional(operand) : std::nullopt;
}

Failure qgemm::refuseOperand(Operand operand, const std::string &reason) {
  return refuse("operand '" + std::string(getName(operand)) + "' " + reason);
}
