//===- LaunchTime.cpp - The host's time for a launch ----------------------===//
//
// Launches each layer of a bundle on the first card, and times the whole of
// `qgemm_layer_launch` and the part that is inside `cuLaunchKernelEx`. All else
// counts as ours: other calls of the driver, and two reads of the clock.
//
//===----------------------------------------------------------------------===//

#include "qgemm/Runtime/Gpu.h"
#include "qgemm/qgemm.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <span>
#include <vector>

using namespace qgemm;
using Clock = std::chrono::steady_clock;

[[noreturn]] static void quit(const char *message) {
  std::fprintf(stderr, "qgemm-launch-time: %s\n", message);
  std::exit(1);
}

static void require(qgemm_status status) {
  if (status != QGEMM_OK)
    quit(qgemm_last_error());
}

template <typename T>
static T require(Result<T> result) {
  if (result.failed())
    quit(result.getFailure().message.c_str());
  return std::move(*result);
}

static decltype(cuda::Driver::launch)::Function *driverLaunch;
static Clock::duration inDriver;

static int timeDriver(const cuda::LaunchConfig *config, cuda::Handle function,
                      void **parameters, void **extra) {
  auto start = Clock::now();
  int code = driverLaunch(config, function, parameters, extra);
  inDriver += Clock::now() - start;
  return code;
}

static qgemm_view makeZeros(Gpu &gpu, qgemm_operand operand, size_t bytes) {
  uint64_t address = 0;
  require(cuda::getDriver().allocate(&address, bytes));
  require(cuda::getDriver().fill(address, 0, bytes, gpu.getStream()));
  return {operand, std::bit_cast<void *>(address), 0, 0};
}

static std::vector<qgemm_view> makeViews(Gpu &gpu, const qgemm_problem *problem,
                                         const qgemm_layer *layer, int64_t m) {
  size_t count = 0;
  require(qgemm_problem_operands(problem, m, nullptr, 0, &count));
  std::vector<qgemm_operand_info> infos(count);
  require(
      qgemm_problem_operands(problem, m, infos.data(), infos.size(), &count));
  std::vector<qgemm_view> views;
  views.reserve(count + 1);
  for (const qgemm_operand_info &info : infos)
    views.push_back(makeZeros(gpu, info.operand, info.bytes));
  size_t workspace = 0;
  require(qgemm_layer_workspace_size(layer, m, &workspace));
  if (workspace != 0)
    views.push_back(makeZeros(gpu, QGEMM_WORKSPACE, workspace));
  return views;
}

/// Prints the round whose share above the driver's is the median.
static void timeLaunches(Gpu &gpu, const qgemm_layer *layer, int64_t m,
                         const std::vector<qgemm_view> &views) {
  constexpr int launches = 100;
  std::array<std::pair<double, double>, 21> rounds;
  auto getEach = [](Clock::duration time) {
    return std::chrono::duration<double, std::micro>(time).count() / launches;
  };
  for (auto &[ours, driver] : rounds) {
    inDriver = {};
    auto start = Clock::now();
    for (int launch = 0; launch < launches; ++launch)
      require(qgemm_layer_launch(layer, m, 0, views.data(), views.size(),
                                 QGEMM_LAUNCH_DEPENDENT, gpu.getStream()));
    ours = getEach(Clock::now() - start - inDriver);
    driver = getEach(inDriver);
    require(gpu.synchronize());
  }
  std::ranges::sort(rounds);
  auto [ours, driver] = rounds[rounds.size() / 2];
  std::printf("M = %d: %.2f us above the driver's %.2f us\n",
              static_cast<int>(m), ours, driver);
}

int main(int argc, char **argv) {
  if (argc != 2 || argv[1][0] == '-')
    quit("give the path of a bundle, whose launches are then timed");
  qgemm_bundle *bundle = nullptr;
  require(qgemm_bundle_open(argv[1], &bundle));
  std::unique_ptr<Gpu> gpu = require(Gpu::open());
  driverLaunch = cuda::getDriver().launch.intercept(timeDriver);

  const char *const *names = nullptr;
  size_t count = 0;
  require(qgemm_bundle_names(bundle, &names, &count));
  for (const char *name : std::span(names, count)) {
    qgemm_problem *problem = nullptr;
    qgemm_layer *layer = nullptr;
    require(qgemm_bundle_problem(bundle, name, &problem));
    require(qgemm_bundle_layer(bundle, name, 0, &layer));
    for (int64_t m : {1, 512}) {
      std::vector<qgemm_view> views = makeViews(*gpu, problem, layer, m);
      std::printf("%s, ", name);
      timeLaunches(*gpu, layer, m, views);
      for (const qgemm_view &view : views)
        require(cuda::getDriver().free(std::bit_cast<uint64_t>(view.data)));
    }
    qgemm_layer_destroy(layer);
    qgemm_problem_destroy(problem);
  }
  qgemm_bundle_close(bundle);
}
