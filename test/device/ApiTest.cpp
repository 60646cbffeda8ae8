//===- ApiTest.cpp - Serving through the C API ----------------------------===//
//
// On a card each new problem compiles dozens of kernels, so tests share a few.
//
//===----------------------------------------------------------------------===//

#include "ApiLayer.h"
#include "Flavors.h"
#include "InFolder.h"

#include "qgemm/Bundle/Bundle.h"
#include "qgemm/Harness/GpuDevice.h"
#include "qgemm/Jit/LayerCompiler.h"
#include "qgemm/Support/Error.h"

#include <set>
#include <thread>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

/// Long enough for its kernels to split K.
static Problem getLongLayer() {
  return isOnGpu() ? getProblem("w4a16", 512, 8192)
                   : getProblem("w4a16", 64, 512);
}

/// It has a workspace, and an output that rounds no difference away.
static Problem getInvariantLayer(bool transposed = false) {
  Problem problem = Flavor{
      "",
      "w4a16",
      {.zeroPoint = ZeroPoint::Integer,
       .actOrder = true,
       .transposed =
           transposed}}.getProblem(72, isOnGpu() ? 2048 : 200);
  problem.output = ElementType::F32;
  problem.batchInvariant = true;
  return problem;
}

static DeviceOperands upload(const Operands &operands) {
  return take(DeviceOperands::upload(getApiDevice(), operands));
}

static Matrix runLayer(ApiLayer &layer, const Operands &operands) {
  return take(run(layer, operands, getApiDevice()));
}

static Matrix readOutput(const DeviceOperands &placed) {
  EXPECT_EQ(getMessage(placed.readOutput()), "");
  return placed.getOutput();
}

TEST(ApiServing, OneLayerServesEveryM) {
  ApiLayer layer(getLongLayer(), 300);
  Operands first = take(makeRandomOperands(getLongLayer(), 1));
  for (int64_t m : {1, 17, 65, 300}) {
    Operands operands = take(redrawActivations(first, m));
    EXPECT_TRUE(isCorrect(operands, runLayer(layer, operands)));
  }
}

TEST(ApiServing, MaskedQuantizersAreLayersToo) {
  Problem problem =
      findScheme("silu-mul")
          ->getProblem(0, 512, {.moeLayout = MoeLayout::Masked, .experts = 3});
  problem.quantization = findScheme("quant-int8")->quantization;
  ApiLayer layer(problem, 9);
  Operands operands = take(makeRandomOperands(problem, 9, 0, {2, 0, 9}));
  EXPECT_TRUE(isCorrect(operands, runAll(layer, operands, getApiDevice())));
}

TEST(ApiServing, ASliceEqualsItsCopyAndAMisalignedOneIsRefused) {
  ApiLayer layer(getLongLayer(), 6);
  Operands wide = take(makeRandomOperands(getLongLayer(), 6));
  Matrix whole = runLayer(layer, wide);
  DeviceOperands placed = upload(wide);
  ASSERT_OK(placed.poisonOutput());
  LaunchArguments even = placed.getArguments();
  even.m = 3;
  for (Operand operand : {Operand::A, Operand::Out})
    even[operand].rowStride *= 2;
  ASSERT_OK(layer.launch(even, Ordering::Full));
  even[Operand::A].address += 2;
  EXPECT_ERROR(layer.launch(even, Ordering::Full),
               "operand 'a' has an address");
  Matrix sliced = readOutput(placed);
  for (int64_t row : {0, 2, 4}) {
    EXPECT_TRUE(sliced.getRow(row).equals(whole.getRow(row)));
    EXPECT_TRUE(std::isnan(sliced.get(row + 1, 0)));
  }
}

TEST(ApiServing, ResultsRepeatBitForBit) {
  ApiLayer layer(getLongLayer(), 16);
  for (int64_t m : {1, 16}) {
    DeviceOperands placed = upload(take(makeRandomOperands(getLongLayer(), m)));
    std::set<std::vector<uint8_t>> results;
    for (int repeat = 0; repeat < (isOnGpu() ? 100 : 2); ++repeat) {
      ASSERT_OK(placed.run(layer));
      results.insert(readOutput(placed).getBytes().vec());
    }
    EXPECT_EQ(results.size(), 1U);
  }
}

TEST(ApiServing, AnInvariantRowKeepsItsBits) {
  ApiLayer layer(getInvariantLayer(), 257);
  Operands probe = take(makeRandomOperands(getInvariantLayer(), 1));
  Matrix alone = runLayer(layer, probe);
  EXPECT_TRUE(isCorrect(probe, alone));
  for (int64_t m : {4, 16, 64, 257}) {
    Operands batch = take(redrawActivations(probe, m, m));
    for (int64_t row : {int64_t{0}, m - 1})
      copy(probe[Operand::A].getRow(0), batch[Operand::A].getRow(row).begin());
    Matrix output = runLayer(layer, batch);
    for (int64_t row : {int64_t{0}, m - 1})
      EXPECT_TRUE(output.getRow(row).equals(alone.getRow(0))) << "M = " << m;
  }
}

TEST(ApiServing, TheBackwardProductTakesTheForwardsWeight) {
  Problem problem = getInvariantLayer();
  ApiLayer forward(problem, problem.k);
  Operands weight = take(makeRandomOperands(problem, problem.k));
  setIdentity(weight);
  Matrix dequantized = runLayer(forward, weight);
  EXPECT_TRUE(isCorrect(weight, dequantized));

  ApiLayer backward(getInvariantLayer(true), problem.n);
  Operands other =
      take(makeRandomOperands(getInvariantLayer(true), problem.n, 1));
  setIdentity(other);
  DeviceOperands placed = upload(other);
  ASSERT_API(forward.repack(weight, placed));
  ASSERT_OK(placed.run(backward));
  Matrix transposed = readOutput(placed);
  for (int64_t n = 0; n < problem.n; ++n)
    for (int64_t k = 0; k < problem.k; ++k)
      ASSERT_EQ(transposed.get(n, k), dequantized.get(k, n)) << n << ", " << k;
}

TEST(ApiServing, AGraphOfTheFirstLaunchSeesNewWeights) {
  SKIP_WITHOUT_GPU("only a card has graphs");
  for (const Problem &problem : {getLongLayer(), getInvariantLayer()}) {
    ApiLayer layer(problem, 200);
    Operands before = take(makeRandomOperands(problem, 200));
    DeviceOperands placed = upload(before);
    ASSERT_OK(placed.poisonOutput());
    GpuGraph graph = capture([&] {
      return layer.launch(placed.getArguments(), Ordering::Dependent);
    });
    ASSERT_OK(toExpected(graph.replay()));
    EXPECT_TRUE(isCorrect(before, readOutput(placed)));

    Operands after = take(makeRandomOperands(problem, 200, 1));
    after[Operand::A] = before[Operand::A];
    ASSERT_API(layer.repack(after, placed));
    ASSERT_OK(toExpected(graph.replay()));
    EXPECT_TRUE(isCorrect(after, readOutput(placed)));
  }
}

/// Each of its M blocks holds all of an SM's shared memory for 50 ms.
static GpuImage getHog() {
  KernelInfo info{.name = "hog",
                  .signature =
                      Problem{{.n = 1, .k = 1, .a = {}, .b = {}, .bias = {}}}
                          .getSignature(),
                  .parameters = {{KernelParameter::Kind::Rows}},
                  .threads = 32,
                  .sharedBytes = getArchitecture().getSharedLimit(1),
                  .workRows = 1,
                  .workColumns = 1,
                  .persistent = false};
  return {{.info = info, .ptx = R"(.version 8.0
.target sm_80
.address_size 64
.entry hog(.param .b32 m) {
  .reg .b64 now, end;
  .reg .pred more;
  mov.u64 end, %globaltimer;
  add.u64 end, end, 50000000;
idle:
  mov.u64 now, %globaltimer;
  setp.lt.u64 more, now, end;
  @more bra idle;
  ret;
})"},
          {},
          &getArchitecture()};
}

// The threads begin with no current context.
TEST(ApiServing, TwoStreamsShareALayerOnFewSms) {
  SKIP_WITHOUT_GPU("only a card has streams");
  Gpu &gpu = *getDevice().getGpu();
  const cuda::Driver &driver = cuda::getDriver();
  ApiLayer shared(getLongLayer(), 512);
  struct Queue {
    Gpu::Owned stream;
    ApiLayer layer;
    Operands operands;
    DeviceOperands placed;
  };
  auto open = [&](int64_t m) {
    constexpr unsigned nonBlocking = 1;
    cuda::Handle stream = nullptr;
    EXPECT_FALSE(driver.createStream(&stream, nonBlocking).failed());
    Operands operands = take(makeRandomOperands(getLongLayer(), m));
    return Queue{gpu.own(stream, driver.destroyStream),
                 ApiLayer(shared.problem, shared.layer, m, stream), operands,
                 upload(operands)};
  };
  std::array<Queue, 2> queues{open(1), open(512)};
  for (Queue &queue : queues)
    ASSERT_OK(queue.placed.poisonOutput());

  auto hog = take(loadKernel(gpu, getHog()));
  LaunchArguments blocks{.m = gpu.getProperties().multiprocessors - 16};
  for (Operand operand : {Operand::A, Operand::B, Operand::Out})
    blocks[operand] = {256, 256};
  ASSERT_OK(hog->launch(blocks, Ordering::Full));
  std::vector<std::jthread> threads;
  threads.reserve(queues.size());
  for (Queue &queue : queues)
    threads.emplace_back([&] {
      for (int launch = 0; launch < 1000; ++launch)
        ASSERT_OK(queue.layer.launch(queue.placed.getArguments(),
                                     Ordering::Dependent));
      cuda::Handle context = &queue;
      EXPECT_FALSE(driver.getContext(&context).failed());
      EXPECT_EQ(context, nullptr);
    });
  threads.clear();
  for (Queue &queue : queues) {
    ASSERT_OK(toError(driver.waitForStream(queue.stream.get())));
    EXPECT_TRUE(isCorrect(queue.operands, readOutput(queue.placed)));
  }
}

TEST(ApiServing, ACardRefusesHostMemory) {
  SKIP_WITHOUT_GPU("the simulator takes host memory");
  ApiLayer layer(getLongLayer(), 1);
  Operands operands = take(makeRandomOperands(getLongLayer(), 1));
  DeviceOperands placed = upload(operands);
  LaunchArguments arguments = placed.getArguments();
  arguments[Operand::Out].address =
      reinterpret_cast<uint64_t>(placed.getOutput().getBytes().data());
  EXPECT_ERROR(layer.launch(arguments, Ordering::Full),
               "'out' is in host memory");
}

using ApiBundle = InFolder;

TEST_F(ApiBundle, ItsKernelsRun) {
  SKIP_WITHOUT_GPU("a bundle holds machine code");
  Problem problem = getProblem("w8a8", 256, 1024);
  LayerRequest request{problem, getOptions(1)};
  Bundle written{{take(compileLayer(request))}, {{"layer", 0}}};
  ASSERT_OK(writeFile(locate("bundle"), {*written.serialize()}));

  qgemm_bundle *bundle = nullptr;
  qgemm_problem *stored = nullptr;
  qgemm_layer *loaded = nullptr;
  ASSERT_API(qgemm_bundle_open(locate("bundle").c_str(), &bundle));
  ASSERT_API(qgemm_bundle_problem(bundle, "layer", &stored));
  ASSERT_API(qgemm_bundle_layer(bundle, "layer", 0, &loaded));
  qgemm_bundle_close(bundle);
  ApiLayer layer({stored, qgemm_problem_destroy}, {loaded, qgemm_layer_destroy},
                 2000);
  for (int64_t m : {1, 100, 2000}) {
    Operands operands = take(makeRandomOperands(problem, m));
    EXPECT_TRUE(isCorrect(operands, runLayer(layer, operands)));
  }
}
