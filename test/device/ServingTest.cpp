//===- ServingTest.cpp - Kernels among other launches ---------------------===//

#include "ApiLayer.h"
#include "Flavors.h"

#include "qgemm/Harness/GpuDevice.h"
#include "qgemm/Harness/Stopwatch.h"
#include "qgemm/Runtime/Gpu.h"
#include "qgemm/Simulator/Simulator.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Scalars.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

static void expectToRepeat(const Problem &problem) {
  for (int64_t m : {1, 16}) {
    Operands operands = take(makeRandomOperands(problem, m));
    std::shared_ptr<const Compilation> compilation = take(compile(problem, m));
    auto kernel = take(getDevice().load(compilation));
    Matrix first = take(run(*kernel, operands));
    EXPECT_TRUE(isCorrect(operands, first));
    if (isOnGpu()) {
      for (int repeat = 1; repeat < 100; ++repeat)
        ASSERT_TRUE(haveSameBits(first, take(run(*kernel, operands))));
      continue;
    }
    // A simulator repeats itself, unless its seed changes the order of events.
    for (uint64_t seed : {1, 2}) {
      std::unique_ptr<Device> other = createSimulator({.seed = seed});
      auto reloaded = take(other->load(compilation));
      EXPECT_TRUE(haveSameBits(first, take(run(*reloaded, operands, *other))));
    }
  }
}

TEST(Serving, ResultsRepeatBitForBit) {
  expectToRepeat(getProblem("fp8-block", 512, 8192));
}

TEST_P(EachFlavor, ResultsRepeatBitForBit) {
  int64_t outputs = isOnGpu() ? 512 : 64;
  int64_t terms = isOnGpu() ? 8192 : 1024;
  expectToRepeat(GetParam().variant.transposed ? getProblem(terms, outputs)
                                               : getProblem(outputs, terms));
}

// Without a proxy fence, a slot's release overtakes the loads of its scales and
// TMA overwrites them. This schedule shows it in about one launch of three.
TEST(Serving, ScalesAreReadBeforeTheirSlotIsRefilled) {
  SKIP_WITHOUT_GPU("the race needs a card's timing");
  Operands operands =
      take(makeRandomOperands(getProblem("fp8-block", 28672, 2560), 16));
  auto kernel = take(loadKernel(
      *operands.kernel, operands.m,
      "tile = [16, 192, 256], warpgroups = 3, split_k = 3, swap = true, "
      "partials = 1, multicast = none, occupancy = 2, store_buffers = 0"));
  Matrix first = take(run(*kernel, operands));
  EXPECT_TRUE(isCorrect(operands, first));

  DeviceOperands placed = take(DeviceOperands::upload(getDevice(), operands));
  for (int launch = 0; launch < 50; ++launch) {
    ASSERT_OK(placed.run(*kernel));
    ASSERT_OK(placed.readOutput());
    ASSERT_TRUE(haveSameBits(first, placed.getOutput())) << "launch " << launch;
  }
}

namespace {
/// A kernel that lets the next one start, idles, and only then copies. It never
/// waits for the kernel before it.
class LateCopy {
public:
  /// `bytes` is a multiple of 16.
  LateCopy(int64_t bytes, int64_t idleNanoseconds) {
    std::string ptx = formatv(R"(.version 8.0
.target sm_90a
.address_size 64
.entry late_copy(.param .b64 from, .param .b64 to) {{
  .reg .b64 now, end, offset, source, target, low, high;
  .reg .b32 thread;
  .reg .pred more;
  griddepcontrol.launch_dependents;
  mov.u64 end, %globaltimer;
  add.u64 end, end, {1};
idle:
  mov.u64 now, %globaltimer;
  setp.lt.u64 more, now, end;
  @more bra idle;
  mov.u32 thread, %tid.x;
  mul.wide.u32 offset, thread, 16;
copy:
  setp.lt.u64 more, offset, {0};
  @!more ret;
  ld.param.b64 source, [from];
  ld.param.b64 target, [to];
  add.u64 source, source, offset;
  add.u64 target, target, offset;
  ld.global.v2.b64 {{low, high}, [source];
  st.global.v2.b64 [target], {{low, high};
  add.u64 offset, offset, 2048;
  bra copy;
})",
                              bytes, idleNanoseconds);
    using Kind = KernelParameter::Kind;
    KernelInfo info{.name = "late_copy",
                    .signature =
                        Problem{{.n = 1, .k = 1, .a = {}, .b = {}, .bias = {}}}
                            .getSignature(),
                    .parameters = {{Kind::Address, Operand::A},
                                   {Kind::Address, Operand::Out}},
                    .threads = 128,
                    .workRows = 1,
                    .workColumns = 1};
    kernel = take(loadKernel(*getDevice().getGpu(),
                             GpuImage{{.info = info, .ptx = ptx}}));
  }

  Error launch(uint64_t from, uint64_t to, Ordering ordering) const {
    LaunchArguments arguments{.m = 1};
    for (Operand operand : {Operand::A, Operand::B})
      arguments[operand] = {from, 0};
    arguments[Operand::Out] = {to, 0};
    return kernel->launch(arguments, ordering);
  }

private:
  std::unique_ptr<DeviceKernel> kernel;
};
} // namespace

static constexpr int64_t idleNanoseconds = 5'000'000;

/// Expects a copy that does not wait to find the byte `expected` where a late
/// one writes 1 over 0. Any launch `between` lies between the two.
static void expectToFind(int expected, Ordering ordering,
                         function_ref<Error()> between = {}) {
  Device &device = getDevice();
  LateCopy late(16, idleNanoseconds);
  LateCopy prompt(16, 0);
  DeviceBuffer buffer = take(DeviceBuffer::create(device, 48));
  uint64_t fresh = buffer.getAddress();
  // The driver has then nothing left to set up between the launches.
  for (const LateCopy *copy : {&late, &prompt})
    ASSERT_OK(copy->launch(fresh, fresh + 16, Ordering::Full));
  ASSERT_OK(device.fill(fresh, 48, 0));
  ASSERT_OK(device.fill(fresh, 16, 1));
  ASSERT_OK(late.launch(fresh, fresh + 16, Ordering::Full));
  if (between)
    ASSERT_OK(between());
  ASSERT_OK(prompt.launch(fresh + 16, fresh + 32, ordering));
  uint8_t found = 0;
  ASSERT_OK(device.read(fresh + 32, found));
  EXPECT_EQ(found, expected);
}

// Without this overlap, the later tests would show nothing.
TEST(DependentLaunch, AKernelThatDoesNotWaitReadsStaleData) {
  SKIP_WITHOUT_GPU("the simulator checks every launch for early reads");
  expectToFind(1, Ordering::Full);
  expectToFind(0, Ordering::Dependent);
}

TEST(DependentLaunch, OnlyABridgeLetsTheNextKernelPass) {
  SKIP_WITHOUT_GPU("only a card overlaps launches");
  Problem problem = findScheme("quant-fp8")->getProblem(1024, 1024);
  std::unique_ptr<DeviceKernel> rows = take(loadKernel(problem, 8));
  DeviceOperands placed = take(DeviceOperands::upload(
      getDevice(), take(makeRandomOperands(problem, 8))));
  ASSERT_OK(placed.run(*rows));
  for (auto [ordering, expected] :
       {std::pair{Ordering::Dependent, 1}, {Ordering::Bridging, 0}})
    expectToFind(expected, Ordering::Dependent,
                 [&] { return rows->launch(placed.getArguments(), ordering); });
}

/// Runs `kernel` while the previous kernel has yet to write everything that
/// `ordering` does not vouch for, the output's poison included. Given
/// `inGraph`, both follow another launch of `kernel` in a graph.
static void expectToWait(DeviceKernel &kernel, const Operands &operands,
                         Ordering ordering, bool inGraph = false) {
  Device &device = getDevice();
  const GemmSpec &problem = operands.gemm;
  DeviceOperands placed = take(DeviceOperands::upload(device, operands));
  const Outputs &outputs = placed.getOutputs();
  for (const Matrix &output : make_second_range(outputs))
    llvm::fill(output.getBytes(), poisonByte);

  std::vector<uint8_t> contents;
  std::vector<std::pair<Operand, size_t>> offsets;
  for (Operand operand : getPassedOperands(*operands.kernel)) {
    if (isWeight(operand) && problem.constantWeights &&
        ordering != Ordering::Guarded)
      continue;
    offsets.emplace_back(operand, contents.size());
    Matrix matrix =
        isOutput(operand) ? outputs.at(operand) : readBack(placed, operand);
    append_range(contents, matrix.getBytes());
    contents.resize(alignTo(contents.size(), 256));
  }
  DeviceBuffer fresh = take(DeviceBuffer::create(device, contents.size()));
  DeviceBuffer stale = take(DeviceBuffer::create(device, contents.size()));
  ASSERT_OK(device.write(fresh.getAddress(), contents));
  ASSERT_OK(device.fill(stale.getAddress(), contents.size(), 0));
  LaunchArguments arguments = placed.getArguments();
  for (auto [operand, offset] : offsets)
    arguments[operand].address = stale.getAddress() + offset;

  // This first launch also leaves the driver nothing to set up in the second.
  Outputs ordered = take(runAll(kernel, operands));
  EXPECT_TRUE(isCorrect(operands, ordered));
  LateCopy late(std::ssize(contents), idleNanoseconds);
  auto enqueue = [&]() -> Error {
    if (inGraph)
      if (Error error = kernel.launch(placed.getArguments(), ordering))
        return error;
    if (Error error =
            late.launch(fresh.getAddress(), stale.getAddress(), Ordering::Full))
      return error;
    return kernel.launch(arguments, ordering);
  };
  ASSERT_OK(inGraph ? toError(capture(enqueue).replay()) : enqueue());
  for (const auto &[operand, output] : outputs)
    ASSERT_OK(device.read(arguments[operand].address, output.getBytes()));
  EXPECT_TRUE(haveSameBits(operands, ordered, outputs));
}

static void expectToWait(DeviceKernel &kernel, const Operands &operands) {
  for (Ordering ordering : {Ordering::Bridging, Ordering::Guarded})
    expectToWait(kernel, operands, ordering);
}

TEST(DependentLaunch, ABridgeWaitsForItsOwnInput) {
  SKIP_WITHOUT_GPU("the simulator checks every launch for early reads");
  Problem problem = findScheme("quant-fp8")->getProblem(1024, 1024);
  expectToWait(*take(loadKernel(problem, 8)),
               take(makeRandomOperands(problem, 8)));
}

TEST(DependentLaunch, WaitsForWhatThePreviousKernelWrites) {
  SKIP_WITHOUT_GPU("the simulator checks every launch for early reads");
  for (Problem problem :
       {getProblem("fp8-block", 512, 2048), getProblem("fp8-block", 71, 204),
        getProblem("fp8", 512, 2048)}) {
    problem.bias = problem.output;
    for (auto [m, constant] :
         {std::pair{8, true}, {8, false}, {300, true}, {300, false}}) {
      SCOPED_TRACE(formatv("M = {0}, N = {1}, constant weights: {2}", m,
                           problem.n, constant)
                       .str());
      problem.constantWeights = constant;
      expectToWait(*take(loadKernel(problem, m)),
                   take(makeRandomOperands(problem, m)));
    }
  }
}

TEST_P(EachFlavor, WaitsForWhatThePreviousKernelWrites) {
  SKIP_WITHOUT_GPU("the simulator checks every launch for early reads");
  Problem problem = getProblem(512, 1024);
  problem.bias = problem.output;
  for (auto [m, constant] : {std::pair{8, true}, {8, false}, {300, true}}) {
    problem.constantWeights = constant;
    expectToWait(*take(loadKernel(problem, m)),
                 take(makeRandomOperands(problem, m)));
  }
}

// The simulator faults at any read before the wait.
TEST_P(EachFlavor, AGuardedLaunchReadsNoWeightEarly) {
  Problem problem = getProblem(128, 256);
  problem.bias = problem.output;
  Operands operands = take(makeRandomOperands(problem, 8));
  DeviceOperands placed = take(DeviceOperands::upload(getDevice(), operands));
  ASSERT_OK(take(loadKernel(problem, 8))
                ->launch(placed.getArguments(), Ordering::Guarded));
  ASSERT_OK(placed.readOutput());
  EXPECT_TRUE(isCorrect(operands, placed.getOutput()));
}

TEST_P(EachForm, WaitsForWhatThePreviousKernelWrites) {
  SKIP_WITHOUT_GPU("the simulator checks every launch for early reads");
  for (MoeLayout moeLayout : {MoeLayout::None, MoeLayout::Masked}) {
    Problem problem = withExperts(getProblem(512), moeLayout, 3);
    expectToWait(*take(loadKernel(problem, 40)),
                 take(makeRandomOperands(problem, 40)));
  }
}

TEST(DependentLaunch, WaitsForTheExpertsOfRows) {
  SKIP_WITHOUT_GPU("the simulator checks every launch for early reads");
  for (StringRef scheme : {"fp8-block", "w4a16"}) {
    for (MoeLayout moeLayout : {MoeLayout::Masked, MoeLayout::Contiguous}) {
      for (Ending ending : {Ending::None, Ending::GateToFp8}) {
        Problem problem = withExperts(
            Flavor{"", scheme, {.ending = ending}}.getProblem(512, 1024),
            moeLayout, 3);
        expectToWait(*take(loadKernel(problem, 200)),
                     take(makeRandomOperands(problem, 200, 0, {0, 9, 70})));
      }
    }
  }
}

TEST(ApiServing, ADependentLaunchWaitsForThePreviousKernel) {
  SKIP_WITHOUT_GPU("the simulator checks every launch for early reads");
  Problem problem =
      withExperts(getProblem("w8a8", 512, 1024), MoeLayout::Masked, 3);
  ApiLayer layer(problem, 200);
  expectToWait(layer, take(makeRandomOperands(problem, 200, 0, {0, 9, 70})));
}

TEST(ApiServing, AnAutomaticLaunchWaitsForAWriteToItsWeightInAGraph) {
  SKIP_WITHOUT_GPU("only a card has graphs");
  Problem problem = getProblem("w4a16", 512, 1024);
  ApiLayer layer(problem, 8);
  expectToWait(layer, take(makeRandomOperands(problem, 8)), Ordering::Guarded,
               /*inGraph=*/true);
}

TEST(Serving, TheBackwardProductTakesTheForwardsPackedWeight) {
  constexpr int64_t rows = 72;
  constexpr int64_t columns = 200;
  for (Flavor flavor : getFlavors()) {
    if (flavor.variant.transposed ||
        getBitWidth(findScheme(flavor.scheme)->a.codes) == 8)
      continue;
    SCOPED_TRACE(flavor.name);
    Operands forward =
        take(makeRandomOperands(flavor.getProblem(rows, columns), columns));
    setIdentity(forward);
    DeviceOperands layer = take(DeviceOperands::upload(getDevice(), forward));
    auto forwardKernel = take(loadKernel(*forward.kernel, columns));
    ASSERT_OK(layer.run(*forwardKernel));
    ASSERT_OK(layer.readOutput());
    EXPECT_TRUE(isCorrect(forward, layer.getOutput()));

    flavor.variant.transposed = true;
    Operands backward = take(
        makeRandomOperands(flavor.getProblem(rows, columns), rows, /*seed=*/1));
    setIdentity(backward);
    DeviceOperands placed = take(DeviceOperands::upload(getDevice(), backward));
    LaunchArguments arguments = placed.getArguments();
    for (Operand operand : backward.signature.getOperands())
      if (isWeight(operand))
        arguments[operand] = layer.getArguments()[operand];
    auto kernel = take(loadKernel(*backward.kernel, rows));
    ASSERT_OK(kernel->launch(arguments, Ordering::Full));
    ASSERT_OK(placed.readOutput());
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < columns; ++column)
        ASSERT_EQ(placed.getOutput().get(row, column),
                  layer.getOutput().get(column, row))
            << "at " << row << ", " << column;
  }
}

TEST(Serving, OverlappingLaunchesInAGraphAreCorrect) {
  SKIP_WITHOUT_GPU("only a card has graphs");
  Operands operands =
      take(makeRandomOperands(getProblem("fp8-block", 4096, 2048), 200));
  auto kernel = take(loadKernel(*operands.kernel, operands.m));
  DeviceOperands placed = take(DeviceOperands::upload(getDevice(), operands));
  ASSERT_OK(placed.poisonOutput());
  Stopwatch watch = take(Stopwatch::create(placed));
  double seconds = take(watch.time(*kernel, Stopwatch::quick));
  ASSERT_OK(placed.readOutput());
  EXPECT_TRUE(isCorrect(operands, placed.getOutput()));
  // A time past the card's limit would mean that launches were miscounted.
  EXPECT_LT(Throughput(placed, seconds).shareOfLimit, 1);
}

TEST(Serving, TimedLaunchesOfAMaskedQuantizerAreCorrect) {
  SKIP_WITHOUT_GPU("only a card has graphs");
  Operands operands = take(makeRandomOperands(
      findScheme("silu-mul-fp8")
          ->getProblem(0, 4096, {.moeLayout = MoeLayout::Masked, .experts = 3}),
      6144, 0, {900, 0, 2000}));
  auto kernel = take(loadKernel(*operands.kernel, 1000));
  DeviceOperands placed = take(DeviceOperands::upload(getDevice(), operands));
  Stopwatch watch = take(Stopwatch::create(placed));
  EXPECT_TRUE(watch.hasColdWeights());
  ASSERT_OK(placed.poisonOutput());
  double seconds = take(watch.time(*kernel, Stopwatch::quick));
  ASSERT_OK(placed.readOutput());
  EXPECT_TRUE(isCorrect(operands, placed.getOutputs()));
  // Outputs may stay in L2, but the input cannot.
  EXPECT_LT(placed.getLiveRows().countLiveBytes(Operand::A) / seconds,
            getDevice().getGpu()->getProperties().memoryBytesPerSecond);
}
