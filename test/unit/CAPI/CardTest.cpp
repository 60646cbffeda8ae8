//===- CardTest.cpp - Layers on two cards of a fake driver ----------------===//

#include "FakeDriver.h"
#include "Handles.h"
#include "WithCache.h"

#include "qgemm/Bundle/Bundle.h"
#include "qgemm/Compiler/Program.h"
#include "qgemm/Jit/LayerCompiler.h"
#include "qgemm/Jit/TuningFile.h"
#include "qgemm/Runtime/GpuGraph.h"

#include <bit>
#include <set>
#include <span>
#include <thread>

using namespace qgemm;
using namespace qgemm::test;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Not;

/// It leaves a GEMM one kernel.
static constexpr const char *oneTile =
    "schedule=tile = [16, 64, 128], swap = true, split_k = 1, teams = 1, "
    "occupancy = 1, multicast = none, store_buffers = 0";

static void *allocate(int device, size_t bytes) {
  uint64_t address = 0;
  Status status = (*Gpu::share(device))->whileCurrent(nullptr, [&] {
    return cuda::getDriver().allocate(&address, bytes);
  });
  EXPECT_FALSE(status.failed());
  return std::bit_cast<void *>(address);
}

static cuda::Handle getContext() {
  cuda::Handle context = nullptr;
  EXPECT_FALSE(cuda::getDriver().getContext(&context).failed());
  return context;
}

static void setContext(cuda::Handle context) {
  EXPECT_FALSE(cuda::getDriver().setContext(context).failed());
}

/// Leaves `context` current.
static cuda::Handle makeStream(cuda::Handle context) {
  setContext(context);
  cuda::Handle stream = nullptr;
  EXPECT_FALSE(cuda::getDriver().createStream(&stream, 0).failed());
  return stream;
}

static Computation getProblem(const Owned<qgemm_problem> &problem) {
  return take(summarize({"text", getText(problem)}));
}

namespace {
using Views = std::vector<qgemm_view>;

/// Device 0 is current.
class ApiCard : public WithCache {
protected:
  ApiCard() {
    driver = {};
    gpu = std::move(*Gpu::open());
  }

  /// No kernel runs, so a byte serves each operand.
  static Views place(const Owned<qgemm_problem> &problem, int device) {
    Views views;
    for (const qgemm_operand_info &info : listOperands(problem, 1))
      views.push_back({info.operand, allocate(device, 1), 0, 0});
    return views;
  }
  static qgemm_status launch(const Owned<qgemm_layer> &layer, int64_t m,
                             const Views &views, void *stream = nullptr,
                             uint32_t flags = 0, int64_t expectedM = 0) {
    return qgemm_layer_launch(layer.get(), m, expectedM, views.data(),
                              views.size(), flags, stream);
  }
  Owned<qgemm_bundle> open(const Bundle &bundle) const {
    EXPECT_EQ(getMessage(writeFile(locate("bundle"), {*bundle.serialize()})),
              "");
    qgemm_bundle *opened = nullptr;
    require(qgemm_bundle_open(locate("bundle").c_str(), &opened));
    return {opened, qgemm_bundle_close};
  }

  FakeDriver &driver = getFakeDriver();
  std::unique_ptr<Gpu> gpu;
  Owned<qgemm_problem> gate = create("silu-mul", 0, 256);
};
} // namespace

TEST_F(ApiCard, NoLaunchCompilesAndNoRestartDoes) {
  auto problem = create("w4a16", 512, 512);
  Views views = place(problem, 0);
  std::set<size_t> compiled;
  for (int start = 0; start < 2; ++start) {
    auto layer = prepare(problem, 0);
    compiled.insert(countCompiled());
    driver.calls.clear();
    std::set<std::string> kernels;
    for (int64_t m = 1; m <= 16384; ++m) {
      ASSERT_API(launch(layer, m, views));
      kernels.insert(driver.image);
    }
    compiled.insert({kernels.size(), countCompiled()});
    EXPECT_THAT(std::set(driver.calls.begin(), driver.calls.end()),
                ElementsAre("cuCtxGetCurrent", "cuCtxGetId", "cuLaunchKernelEx",
                            "cuPointerGetAttributes",
                            "cuTensorMapEncodeTiled"));
  }
  EXPECT_THAT(compiled, ElementsAre(testing::AllOf(
                            testing::Gt(1U), testing::Le(maxLayerKernels))));
}

TEST_F(ApiCard, TheFirstLaunchMayBeCapturedButPackingMayNot) {
  auto problem = create("bf16", 64, 128);
  auto layer = prepare(problem, 0, {oneTile});
  Views views = place(problem, 0);
  std::vector<uint8_t> weight(64 * 128 * 2, 7);
  auto *target = static_cast<uint8_t *>(allocate(0, weight.size()));
  auto repack = [&] {
    return pack(problem, 0, {{QGEMM_B, "plain", weight.data(), weight.size()}},
                {{QGEMM_B, nullptr, target, weight.size()}}, gpu->getStream());
  };
  EXPECT_FALSE(GpuGraph::capture(*gpu, [&]() -> Status {
                 EXPECT_API(launch(layer, 200, views, gpu->getStream()), "^ok");
                 EXPECT_API(repack(), "bad input: .* being captured");
                 return {};
               }).failed());
  ASSERT_API(repack());
  EXPECT_EQ(driver.calls.back(), "cuStreamSynchronize");
  EXPECT_EQ(std::vector(target, target + weight.size()), weight);
}

TEST_F(ApiCard, RunsWhereTheOperandsAre) {
  cuda::Handle before = getContext();
  auto layer = prepare(gate, QGEMM_ALL_GPUS);
  for (int device : {1, 0}) {
    ASSERT_API(launch(layer, 4, place(gate, device)));
    EXPECT_EQ(driver.device, device);
    EXPECT_EQ(getContext(), before);
  }
  std::thread([&] {
    ASSERT_API(launch(prepare(gate, 1), 4, place(gate, 1)));
    EXPECT_EQ(driver.device, 1);
    EXPECT_EQ(getContext(), nullptr);
  }).join();
  EXPECT_EQ(countCompiled(), 1U);
  layer.reset();
  EXPECT_EQ(getContext(), before);
  EXPECT_FALSE((*Gpu::share(1))->isLost());
}

TEST_F(ApiCard, LaunchesAndPacksInTheCallersContext) {
  auto problem = create("bf16", 64, 128);
  auto early = prepare(problem, 0, {oneTile});
  Views views = place(problem, 0);
  std::vector<uint8_t> weight(64 * 128 * 2);
  qgemm_buffer target{QGEMM_B, nullptr, allocate(0, weight.size()),
                      weight.size()};
  cuda::Handle primary = getContext();
  for (cuda::Handle own : {makePartition(0, 16, 8), makeContext(0)}) {
    cuda::Handle ownStream = makeStream(own);
    auto late = prepare(problem, 0, {oneTile});
    struct Case {
      cuda::Handle current, stream, expected;
    };
    for (auto [current, stream, expected] :
         {Case{own, nullptr, own}, Case{own, ownStream, own},
          Case{primary, ownStream, own}, Case{nullptr, ownStream, own},
          Case{own, gpu->getStream(), primary}, Case{primary, nullptr, primary},
          Case{makeContext(1), nullptr, primary}}) {
      setContext(current);
      driver.calls.clear();
      for (const auto &layer : {early, late}) {
        ASSERT_API(launch(layer, 5, views, stream));
        EXPECT_EQ(std::exchange(driver.context, nullptr), expected);
      }
      EXPECT_THAT(driver.calls, Not(Contains("cuLibraryLoadData")));
      ASSERT_API(pack(problem, 0,
                      {{QGEMM_B, "plain", weight.data(), weight.size()}},
                      {target}, stream));
      EXPECT_EQ(driver.context, expected);
      EXPECT_EQ(getContext(), current);
    }
  }
  EXPECT_API(launch(early, 5, views, makeStream(makeContext(1))),
             "the stream is on device 1, but the operands are on device 0");
}

TEST_F(ApiCard, APartitionGetsKernelsAndGridsThatFit) {
  // The model's favourites for it all have clusters.
  auto problem = create("fp8-block", 576, 7168);
  auto layer = prepare(problem, 0);
  Views views = place(problem, 0);
  ASSERT_API(launch(layer, 8, views));
  EXPECT_GT(driver.clusterSize, 2U);
  for (auto [sms, largestCluster] : {std::pair{16, 8}, {8, 2}, {2, 1}}) {
    setContext(makePartition(0, sms, largestCluster));
    for (int64_t m = 1; m <= 16384; m *= 2)
      ASSERT_API(launch(layer, m, views)) << m;
    EXPECT_LE(driver.blocks, 1U * sms);
    ASSERT_API(launch(prepare(problem, 0), 8, views));
  }
  EXPECT_LE(countCompiled(), maxLayerKernels);
}

TEST_F(ApiCard, TakesMemoryThatACaptureAllocates) {
  auto layer = prepare(gate, 0);
  Views views = place(gate, 0);
  // The driver does not know the address yet.
  views[0].data = std::bit_cast<void *>(uint64_t{1} << 40);
  EXPECT_FALSE(GpuGraph::capture(*gpu, [&]() -> Status {
                 EXPECT_API(launch(layer, 1, views, gpu->getStream()), "^ok");
                 return {};
               }).failed());
  EXPECT_API(launch(layer, 1, views, gpu->getStream()),
             "'a' is in host memory");
}

TEST_F(ApiCard, TheDriverCompilesWhatPtxasCannot) {
  for (const char *script : {"#!/bin/sh\necho 'Unsupported .version'; exit 255",
                             "#!/bin/sh\n", "#!/absent\n"}) {
    ASSERT_OK(writeFile(locate("ptxas"), {script}));
    ASSERT_API(launch(prepare(gate, 0), 1, place(gate, 0)));
    EXPECT_THAT(driver.image, testing::HasSubstr(".target sm_90a"));
  }
}

TEST_F(ApiCard, ATextNamesItsArchitectureUnlessAnOptionDoes) {
  ASSERT_OK(writeFile(locate("ptxas"), {"#!/bin/sh\nexit 1\n"}));
  std::string text = getText(gate);
  text.insert(text.find("{\n"), "attributes {qgemm.arch = \"sm_80\"} ");
  auto named = parse(getText(parse(("\xEF\xBB\xBF" + text).c_str())));
  ASSERT_API(launch(prepare(named, 0), 1, place(gate, 0)));
  EXPECT_THAT(driver.image, testing::HasSubstr(".target sm_80"));
  ASSERT_API(launch(prepare(named, 0, {"arch=sm_86"}), 1, place(gate, 0)));
  EXPECT_THAT(driver.image, testing::HasSubstr(".target sm_86"));
}

TEST_F(ApiCard, RefusesOperandsThatAreElsewhere) {
  auto layer = prepare(gate, 0);
  Views views = place(gate, 0);
  alignas(16) std::array<uint8_t, 16> host{};
  views[1].data = allocate(1, 1);
  EXPECT_API(launch(layer, 1, views),
             "'a' is on device 0, but 'out' is on device 1");
  views[1].data = host.data();
  EXPECT_API(launch(layer, 1, views), "but 'out' is in host memory");
  views[0].data = host.data();
  EXPECT_API(launch(layer, 1, views),
             "'a' is in host memory, but the layer is loaded on device 0");
  EXPECT_API(launch(layer, 1, place(gate, 1)),
             "'a' is on device 1, but the layer is loaded on device 0");
  EXPECT_API(launch(prepare(gate, QGEMM_SIMULATOR), 1, place(gate, 0)),
             "'a' is on device 0, but the layer is for the simulator");
  EXPECT_THAT(driver.calls, Not(Contains("cuLaunchKernelEx")));

  qgemm_buffer onCard{QGEMM_B, "plain", allocate(1, 128), 128};
  EXPECT_API(pack(create("bf16", 8, 8), 0, {onCard}, {onCard}),
             "'b' is on device 1, but must be in host memory");
  qgemm_layer *none = nullptr;
  for (int32_t device : {2, INT32_MAX, -3})
    EXPECT_API(qgemm_layer_prepare(gate.get(), device, nullptr, &none),
               "bad input: .*device .*" + std::to_string(device));
}

TEST_F(ApiCard, RefusesBadViewsBeforeAnyKernel) {
  auto problem = create("w4a16", 64, 256, {"act-order"});
  auto layer = prepare(problem, 0, {oneTile});
  size_t bytes = 0;
  ASSERT_API(qgemm_layer_workspace_size(layer.get(), 3, &bytes));
  EXPECT_EQ(bytes, size_t{scratchCounterBytes + 3 * 512});
  size_t zeroed = 1;
  ASSERT_API(qgemm_layer_zeroed_size(layer.get(), 3, &zeroed));
  EXPECT_EQ(zeroed, 0U);
  Views good = place(problem, 0);
  EXPECT_API(launch(layer, 3, good), "'workspace' has a null address");
  good.push_back({QGEMM_WORKSPACE, allocate(0, bytes), 0, 0});

  using Change = void (*)(Views &);
  for (auto [change, cause] :
       std::initializer_list<std::pair<Change, const char *>>{
           {[](Views &views) {
              views[4].data = static_cast<char *>(allocate(0, 4)) + 2;
            },
            "'out' has an address that is 2 past a multiple of 16"},
           {[](Views &views) { views[0].row_stride = 514; },
            "'a' has a row stride of 514"},
           {[](Views &views) { views[4].row_stride = -128; },
            "'out' has a row stride of -128"},
           {[](Views &views) { views[1].data = nullptr; }, "'b' has a null"},
           {[](Views &views) { views[1].operand = QGEMM_BIAS; },
            "'bias' is given, but"},
           {[](Views &views) { views[1].operand = 31; }, "no operand 31"},
           {[](Views &views) { views.clear(); }, "'a' has a null"}}) {
    Views views = good;
    change(views);
    EXPECT_API(launch(layer, 3, views), std::string("bad input: .*") + cause);
  }
  EXPECT_API(launch(layer, -1, good), "M is -1");
  EXPECT_API(launch(layer, 3, good, nullptr, 8), "flags");
  ASSERT_API(launch(layer, 0, {}));
  EXPECT_THAT(driver.calls, Not(Contains("cuLaunchKernelEx")));
  ASSERT_API(launch(layer, 3, good));
  EXPECT_THAT(driver.calls, Contains("cuLaunchKernelEx").Times(2));
}

TEST_F(ApiCard, OverlapsOnlyWhenAsked) {
  auto layer = prepare(gate, 0);
  ASSERT_API(launch(layer, 1, place(gate, 0)));
  EXPECT_THAT(driver.attributes, IsEmpty());
  for (uint32_t flag :
       {QGEMM_LAUNCH_DEPENDENT, QGEMM_LAUNCH_BRIDGING, QGEMM_LAUNCH_AUTO}) {
    ASSERT_API(launch(layer, 1, place(gate, 0), nullptr, flag));
    EXPECT_THAT(
        driver.attributes,
        ElementsAre(cuda::LaunchAttribute::programmaticStreamSerialization));
  }
}

// An automatic launch looks for writes to just these.
TEST_F(ApiCard, ALayerOfSeveralKernelsKnowsEachConstant) {
  qgemm_problem *joined = nullptr;
  ASSERT_API(qgemm_problem_append(
      create("w4a16", 512, 256, {"ending=silu-mul"}).get(),
      getText(create("w8a16", 64, 256, {"bias"})), 1, &joined));
  Program program =
      take(splitProgram({"text", getText({joined, qgemm_problem_destroy})}));
  std::vector<std::string> constants;
  for (const Buffer &buffer : program.getPacked().buffers)
    if (buffer.isConstant)
      constants.emplace_back(getName(buffer.operand));
  EXPECT_THAT(constants,
              ElementsAre("b", "b_scale", "b.1", "b_scale.1", "bias.1"));
}

TEST_F(ApiCard, ReportsTheFailureOfAnyCall) {
  // With a cubin, the PTX would make up for a failure to load it.
  ASSERT_OK(writeFile(locate("ptxas"), {"#!/bin/sh\nexit 1\n"}));
  Views views = place(gate, 0);
  auto use = [&] {
    qgemm_layer *made = nullptr;
    if (qgemm_status status =
            qgemm_layer_prepare(gate.get(), 0, nullptr, &made))
      return status;
    Owned<qgemm_layer> layer(made, qgemm_layer_destroy);
    qgemm_status status = launch(layer, 1, views);
    // Nobody hears of a failure to unload.
    driver.isRecording = false;
    return status;
  };
  driver = {};
  ASSERT_API(use());
  std::vector<std::string> calls = driver.calls;
  for (size_t index = 0; index < calls.size(); ++index) {
    driver = {.failingCall = index};
    EXPECT_API(use(), "failed: " + calls[index] + " failed: injected");
  }
}

TEST_F(ApiCard, ThreadsShareEveryHandle) {
  auto layer = prepare(gate, QGEMM_ALL_GPUS);
  driver.calls.clear();
  std::vector<std::jthread> threads;
  for (int device : {0, 1, 0, 1})
    threads.emplace_back([&, device] {
      Views views = place(gate, device);
      auto own = prepare(parse(getText(gate)), device);
      for (int64_t m = 1; m <= 1000; ++m)
        ASSERT_API(launch(m % 2 ? layer : own, m, views));
    });
  threads.clear();
  EXPECT_THAT(driver.calls, Contains("cuLaunchKernelEx").Times(4000));
}

TEST_F(ApiCard, ATunedScheduleTakesItsMAndMaskedRowsExpectIt) {
  auto problem = create("bf16", 64, 128, {"experts=2"});
  TuningSubject subject{getProblem(problem), 7};
  std::string fixed = llvm::StringRef(oneTile).split('=').second.str();
  ASSERT_OK(TuningFile::store(
      locate("tuned"), {gpu->getProperties().name, 132}, subject,
      take(subject.complete(fixed + ", stages = 2, band = 3")), 1));
  std::string option = "tuning-file=" + locate("tuned");
  auto layer = prepare(problem, 0, {oneTile, option.c_str()});
  Views views = place(problem, 0);
  auto getKernel = [&](int64_t m, int64_t expectedM) {
    require(launch(layer, m, views, nullptr, 0, expectedM));
    return driver.image;
  };
  std::string tuned = getKernel(7, 0);
  EXPECT_THAT((std::array{getKernel(6, 0), getKernel(8, 0), getKernel(500, 0)}),
              Each(Not(tuned)));
  EXPECT_EQ(getKernel(500, 7), tuned);
}

TEST_F(ApiCard, ABundlesLayersShareKernelsAndOutliveIt) {
  LayerImage image = take(compileLayer({getProblem(gate), {}}));
  auto bundle = open({{image}, {{"first", 0}, {"second", 0}}});
  const char *const *names = nullptr;
  size_t count = 0;
  ASSERT_API(qgemm_bundle_names(bundle.get(), &names, &count));
  std::vector<Owned<qgemm_layer>> layers;
  for (const char *name : std::span(names, count)) {
    qgemm_layer *layer = nullptr;
    ASSERT_API(qgemm_bundle_layer(bundle.get(), name, 1, &layer));
    layers.emplace_back(layer, qgemm_layer_destroy);
  }
  qgemm_problem *problem = nullptr;
  ASSERT_API(qgemm_bundle_problem(bundle.get(), "second", &problem));
  Owned<qgemm_problem> second(problem, qgemm_problem_destroy);
  EXPECT_STREQ(getText(second), getText(gate));
  EXPECT_API(qgemm_bundle_problem(bundle.get(), "third", &problem),
             "no layer 'third'");
  bundle.reset();
  layers.front().reset();
  ASSERT_API(launch(layers.at(1), 9, place(gate, 1)));
  EXPECT_EQ(driver.image, image.steps[0].kernels.front().cubin);
  EXPECT_THAT(driver.calls, Contains("cuLibraryLoadData").Times(1));

  image.arch = "sm_100a";
  bundle = open({{image}, {{"later", 0}}});
  qgemm_layer *layer = nullptr;
  EXPECT_API(qgemm_bundle_layer(bundle.get(), "later", 0, &layer),
             "unsupported: .*sm_100a");
  EXPECT_API(qgemm_bundle_layer(bundle.get(), "later", QGEMM_SIMULATOR, &layer),
             "unsupported: the simulator");
}
