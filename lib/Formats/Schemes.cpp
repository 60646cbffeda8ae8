//===- Schemes.cpp - Named sets of formats --------------------------------===//

#include "qgemm/Formats/Schemes.h"

#include <algorithm>
#include <array>

using namespace qgemm;

static constexpr Format scaledE4M3(Blocking blocking) {
  return {ElementType::E4M3, Scale{ElementType::F32, blocking}, std::nullopt};
}

static constexpr std::array schemes{
    Scheme{"fp8-block",
           scaledE4M3({.rows = {1}, .columns = {128}, .columnMajor = true}),
           scaledE4M3({.rows = {128}, .columns = {128}})},
    Scheme{"fp8", scaledE4M3(perRow), scaledE4M3(perRow)},
};

Problem Scheme::getProblem(int64_t n, int64_t k) const {
  Problem problem;
  problem.n = n;
  problem.k = k;
  problem.a = a;
  problem.b = b;
  return problem;
}

std::span<const Scheme> qgemm::getSchemes() { return schemes; }

const Scheme *qgemm::findScheme(std::string_view name) {
  const auto *found = std::ranges::find(schemes, name, &Scheme::name);
  return found == schemes.end() ? nullptr : found;
}
