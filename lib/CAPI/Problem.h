//===- Problem.h - The handle of a problem ----------------------*- C++ -*-===//

#ifndef QGEMM_LIB_CAPI_PROBLEM_H
#define QGEMM_LIB_CAPI_PROBLEM_H

#include "qgemm/Formats/Problem.h"
#include "qgemm/qgemm.h"

#include <mutex>
#include <string>

struct qgemm_problem {
  explicit qgemm_problem(const qgemm::Problem &problem, std::string arch = {})
      : problem(problem), arch(std::move(arch)) {}

  /// Not `packed`.
  const qgemm::Problem problem;
  /// The `qgemm.arch` of the text that it came from, or nothing.
  const std::string arch;
  /// Written when it is first asked for.
  mutable std::string text;
  mutable std::mutex textMutex;
};

#endif // QGEMM_LIB_CAPI_PROBLEM_H
