//===- ApiMoeTest.cpp - A whole MoE layer through the C API ---------------===//
//
// Expert e multiplies by e + 1, squares, and rotates the row by e + 1 columns.
// All values are small integers, so the result is exact.
//
//===----------------------------------------------------------------------===//

#include "ApiLayer.h"
#include "InFolder.h"

#include "qgemm/Bundle/Bundle.h"
#include "qgemm/Jit/LayerCompiler.h"
#include "qgemm/Support/Error.h"

#include <bit>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

static constexpr int experts = 3;
static constexpr int width = 64;
static constexpr int topK = 2;

static Owned<qgemm_problem> createMoe() {
  Options options{"experts=3", "granularity=channel", "scale-dtype=f32"};
  Owned<qgemm_problem> gateUp = create("w8a16", width, width, options);
  options.push_back("out-dtype=f32");
  Owned<qgemm_problem> down = create("w8a16", width, width, options);
  qgemm_problem *problem = nullptr;
  require(qgemm_problem_create_moe(gateUp.get(), down.get(), topK,
                                   terminate({"activation=relu2"}).data(),
                                   &problem));
  return {problem, qgemm_problem_destroy};
}

namespace {
/// A buffer on the device for each operand of a layer, at one M.
class Buffers {
public:
  Buffers(const Owned<qgemm_problem> &problem, int64_t m) : arguments{.m = m} {
    for (const qgemm_operand_info &info : listOperands(problem, m)) {
      buffers.push_back(take(DeviceBuffer::create(getApiDevice(), info.bytes)));
      uint64_t address = buffers.back().getAddress();
      arguments.operands.emplace_back(static_cast<Operand>(info.operand),
                                      OperandView{address, 0, 0});
      targets[info.operand] = {info.operand, nullptr,
                               std::bit_cast<void *>(address),
                               static_cast<size_t>(info.bytes)};
    }
  }

  template <typename T>
  void write(Operand operand, const std::vector<T> &values) {
    ArrayRef bytes(reinterpret_cast<const uint8_t *>(values.data()),
                   values.size() * sizeof(T));
    ASSERT_OK(getApiDevice().write(arguments[operand].address, bytes));
  }

  LaunchArguments arguments;
  std::map<qgemm_operand, qgemm_buffer> targets;

private:
  std::vector<DeviceBuffer> buffers;
};
} // namespace

static void packWeights(const Owned<qgemm_problem> &problem, Buffers &buffers) {
  std::vector<float> scales(width, 1);
  for (int expert = 0; expert < experts; ++expert) {
    for (int next : {0, int{QGEMM_NEXT}}) {
      std::vector<int8_t> codes(size_t{width} * width);
      for (int row = 0; row < width; ++row)
        codes[row * width + (row + (next ? expert + 1 : 0)) % width] =
            static_cast<int8_t>(next ? 1 : expert + 1);
      ASSERT_API(pack(problem, expert,
                      {{QGEMM_B + next, "plain", codes.data(), codes.size()},
                       {QGEMM_B_SCALE + next, "plain", scales.data(),
                        scales.size() * sizeof(float)}},
                      {buffers.targets[QGEMM_B + next],
                       buffers.targets[QGEMM_B_SCALE + next]}));
    }
  }
}

static void checkLayer(ApiLayer &layer, int tokens) {
  auto getValue = [](int token, int column) {
    return (token + column % width) % 5 - 1;
  };
  std::vector<uint16_t> x;
  std::vector<int32_t> ids;
  std::vector<float> weights;
  std::vector<float> expected(static_cast<size_t>(tokens) * width);
  for (int token = 0; token < tokens; ++token) {
    for (int column = 0; column < width; ++column)
      x.push_back(std::bit_cast<uint32_t>(
                      static_cast<float>(getValue(token, column))) >>
                  16);
    for (int expert : {(token + 1) % experts, token % (experts + 1) - 1}) {
      ids.push_back(expert);
      weights.push_back(ids.size() % topK == 0 ? 0.5F : 2.0F);
      for (int column = 0; column < width; ++column) {
        int gate =
            (expert + 1) * std::max(getValue(token, column + expert + 1), 0);
        expected[token * width + column] +=
            weights.back() * static_cast<float>(gate * gate);
      }
    }
  }

  Buffers buffers(layer.problem, tokens);
  packWeights(layer.problem, buffers);
  buffers.write(Operand::A, x);
  buffers.write(Operand::Ids, ids);
  buffers.write(Operand::RouterWeights, weights);
  ASSERT_OK(layer.launch(buffers.arguments, Ordering::Full));
  std::vector<float> found(expected.size());
  ASSERT_OK(getApiDevice().read(buffers.arguments[Operand::Out].address,
                                {reinterpret_cast<uint8_t *>(found.data()),
                                 found.size() * sizeof(float)}));
  EXPECT_EQ(found, expected);
}

TEST(ApiMoe, RunsFromIdsToTheSum) {
  ApiLayer layer({"", getText(createMoe())}, 9);
  for (int tokens : {1, 9})
    checkLayer(layer, tokens);
}

TEST(ApiMoe, NoTokensGiveCountsOfZero) {
  ApiLayer layer({"", R"(
    !ids = tensor<?x2xi32>
    func.func @route(%ids: !ids) -> (tensor<3xi32>, !ids) {
      %counts, %places = qgemm.route %ids : !ids -> tensor<3xi32>, !ids
      return %counts, %places : tensor<3xi32>, !ids
    })"},
                 1);
  Buffers buffers(layer.problem, 1);
  std::vector<int32_t> counts{7, 7, 7};
  buffers.write(Operand::Out, counts);
  buffers.arguments.m = 0;
  ASSERT_OK(layer.launch(buffers.arguments, Ordering::Full));
  ASSERT_OK(getApiDevice().read(buffers.arguments[Operand::Out].address,
                                {reinterpret_cast<uint8_t *>(counts.data()),
                                 counts.size() * sizeof(int32_t)}));
  EXPECT_EQ(counts, std::vector<int32_t>(experts));
}

using ApiMoeBundle = InFolder;

TEST_F(ApiMoeBundle, ItsKernelsRun) {
  SKIP_WITHOUT_GPU("a bundle holds machine code");
  LayerRequest request{{"", getText(createMoe())}, getOptions(1)};
  Bundle written{{take(compileLayer(request))}, {{"moe", 0}}};
  ASSERT_OK(writeFile(locate("bundle"), {*written.serialize()}));

  qgemm_bundle *bundle = nullptr;
  qgemm_problem *stored = nullptr;
  qgemm_layer *loaded = nullptr;
  ASSERT_API(qgemm_bundle_open(locate("bundle").c_str(), &bundle));
  ASSERT_API(qgemm_bundle_problem(bundle, "moe", &stored));
  ASSERT_API(qgemm_bundle_layer(bundle, "moe", 0, &loaded));
  qgemm_bundle_close(bundle);
  ApiLayer layer({stored, qgemm_problem_destroy}, {loaded, qgemm_layer_destroy},
                 2000);
  for (int tokens : {1, 100, 2000})
    checkLayer(layer, tokens);
}
