//===- Handles.h - The C API, as tests call it ------------------*- C++ -*-===//

#ifndef QGEMM_TEST_UNIT_CAPI_HANDLES_H
#define QGEMM_TEST_UNIT_CAPI_HANDLES_H

#include "qgemm/qgemm.h"

#include <gmock/gmock.h>

namespace qgemm::test {

template <typename T>
using Owned = std::shared_ptr<T>;
using Options = std::vector<const char *>;

/// "ok", or the status's name and the message.
inline std::string describe(qgemm_status status) {
  static constexpr std::array names{"failed: ", "bad input: ", "unsupported: "};
  return status == QGEMM_OK
             ? "ok"
             : names.at(status - 1) + std::string(qgemm_last_error());
}

/// A failure ends the process, since nothing can follow it.
inline void require(qgemm_status status) {
  if (status == QGEMM_OK)
    return;
  std::fprintf(stderr, "unexpected: %s\n", describe(status).c_str());
  std::exit(1);
}

inline Options terminate(Options options) {
  options.push_back(nullptr);
  return options;
}

inline Owned<qgemm_problem> create(const char *scheme, int64_t n, int64_t k,
                                   const Options &options = {}) {
  qgemm_problem *problem = nullptr;
  require(
      qgemm_problem_create(scheme, n, k, terminate(options).data(), &problem));
  return {problem, qgemm_problem_destroy};
}

inline const char *getText(const Owned<qgemm_problem> &problem) {
  const char *text = nullptr;
  require(qgemm_problem_text(problem.get(), &text));
  return text;
}

inline Owned<qgemm_problem> parse(const char *text,
                                  const Options &options = {}) {
  qgemm_problem *problem = nullptr;
  require(qgemm_problem_parse(text, terminate(options).data(), &problem));
  return {problem, qgemm_problem_destroy};
}

inline Owned<qgemm_layer> prepare(const Owned<qgemm_problem> &problem,
                                  int32_t device, const Options &options = {}) {
  qgemm_layer *layer = nullptr;
  require(qgemm_layer_prepare(problem.get(), device, terminate(options).data(),
                              &layer));
  return {layer, qgemm_layer_destroy};
}

inline std::vector<qgemm_operand_info>
listOperands(const Owned<qgemm_problem> &problem, int64_t m) {
  size_t count = 0;
  require(qgemm_problem_operands(problem.get(), m, nullptr, 0, &count));
  std::vector<qgemm_operand_info> infos(count);
  require(
      qgemm_problem_operands(problem.get(), m, infos.data(), count, &count));
  return infos;
}

inline std::vector<qgemm_operand_info>
listPlainWeight(const Owned<qgemm_problem> &problem) {
  std::vector<qgemm_operand_info> infos(QGEMM_BIAS - QGEMM_B);
  size_t count = 0;
  require(qgemm_problem_plain_weight(problem.get(), infos.data(), infos.size(),
                                     &count));
  infos.resize(count);
  return infos;
}

inline std::vector<qgemm_operand_info>
listPackedWeight(const Owned<qgemm_problem> &problem) {
  std::vector<qgemm_operand_info> infos = listOperands(problem, 1);
  std::erase_if(infos, [](const qgemm_operand_info &info) {
    return info.operand < QGEMM_B || info.operand >= QGEMM_BIAS;
  });
  return infos;
}

inline qgemm_status pack(const Owned<qgemm_problem> &problem, int64_t expert,
                         const std::vector<qgemm_buffer> &sources,
                         const std::vector<qgemm_buffer> &targets,
                         void *stream = nullptr) {
  return qgemm_weight_pack(problem.get(), expert, sources.data(),
                           sources.size(), targets.data(), targets.size(),
                           stream);
}

} // namespace qgemm::test

#define ASSERT_API(call) ASSERT_EQ(::qgemm::test::describe(call), "ok")
/// `pattern` is a regular expression for what `describe` says.
#define EXPECT_API(call, pattern)                                              \
  EXPECT_THAT(::qgemm::test::describe(call), ::testing::ContainsRegex(pattern))

#endif // QGEMM_TEST_UNIT_CAPI_HANDLES_H
