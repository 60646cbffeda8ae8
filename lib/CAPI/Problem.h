//===- Problem.h - The handle of a problem ----------------------*- C++ -*-===//

#ifndef QGEMM_LIB_CAPI_PROBLEM_H
#define QGEMM_LIB_CAPI_PROBLEM_H

#include "qgemm/Formats/Computation.h"
#include "qgemm/qgemm.h"

#include <mutex>

struct qgemm_problem {
  explicit qgemm_problem(const qgemm::Computation &computation)
      : computation(computation) {
    for (qgemm::Operand operand : computation.operands)
      operands.push_back(static_cast<qgemm_operand>(operand));
  }

  const qgemm::Computation computation;
  /// The computation's, as numbers.
  std::vector<qgemm_operand> operands;
  /// Printed when it is first asked for, as a bundle's may not have been.
  mutable std::string text;
  mutable std::mutex textMutex;
};

#endif // QGEMM_LIB_CAPI_PROBLEM_H
