//===- CheckpointTest.cpp - Stored layers from C --------------------------===//

#include "Handles.h"
#include "InFolder.h"

#include "qgemm/Support/Safetensors.h"

using namespace qgemm;
using namespace qgemm::test;

namespace {
/// An FP8 layer "proj", and a stack of experts "mlp".
class ApiCheckpoint : public InFolder {
protected:
  void SetUp() override {
    InFolder::SetUp();
    std::string ones(size_t{128} * 256, 1);
    llvm::StringRef bytes(ones);
    Safetensors file;
    file.tensors = {
        {"proj.weight", {"F8_E4M3", {128, 256}, bytes}},
        {"proj.weight_scale_inv", {"F32", {1, 2}, bytes.take_front(8)}},
        {"mlp_weight.blocks", {"U8", {2, 16, 1, 16}, bytes.take_front(512)}},
        {"mlp_weight.scales", {"U8", {2, 16, 1}, bytes.take_front(32)}}};
    ASSERT_OK(writeSafetensors(locate("model.safetensors"), file));
    ASSERT_OK(writeFile(locate("config.json"), {R"({"quantization_config": {
        "quant_method": "fp8", "weight_block_size": [128, 128]}})"}));
    qgemm_checkpoint *opened = nullptr;
    require(qgemm_checkpoint_open(folder.c_str(), &opened));
    checkpoint = {opened, qgemm_checkpoint_close};
  }

  Owned<qgemm_problem> getProduct(const char *name, const Options &options) {
    qgemm_problem *product = nullptr;
    qgemm_problem *quantizer = nullptr;
    float scale = 0;
    require(qgemm_checkpoint_problem(checkpoint.get(), name,
                                     terminate(options).data(), &product,
                                     &quantizer, &scale));
    qgemm_problem_destroy(quantizer);
    return {product, qgemm_problem_destroy};
  }

  qgemm_status packFor(const Owned<qgemm_problem> &product, const char *name,
                       const Options &options) {
    std::map<qgemm_operand, std::string> parts;
    std::vector<qgemm_buffer> targets;
    for (const qgemm_operand_info &info : listPackedWeight(product)) {
      std::string &part = parts[info.operand] = std::string(info.bytes, 0);
      targets.push_back({info.operand, nullptr, part.data(), part.size()});
    }
    return qgemm_checkpoint_pack(checkpoint.get(), name,
                                 terminate(options).data(), product.get(),
                                 targets.data(), targets.size(), nullptr);
  }

  Owned<qgemm_checkpoint> checkpoint;
};
} // namespace

TEST_F(ApiCheckpoint, AnArchitectureWithoutFp8KeepsSixteenBits) {
  EXPECT_STREQ(getText(getProduct("proj", {"arch=sm_80"})),
               getText(getProduct("proj", {"weight-only"})));
  EXPECT_STREQ(getText(getProduct("proj", {"arch=sm_89"})),
               getText(getProduct("proj", {})));
  EXPECT_API(packFor(getProduct("proj", {}), "proj", {"arch=gfx942"}),
             "bad input: .*gfx942");
}

TEST_F(ApiCheckpoint, PacksOnlyForAProductThatFits) {
  auto ampere = getProduct("proj", {"arch=sm_80"});
  ASSERT_API(packFor(ampere, "proj", {"weight-only", "act-dtype=f16"}));
  EXPECT_API(packFor(ampere, "proj", {}), "bad input: .*'weight-only'");
  EXPECT_API(packFor(ampere, "proj", {"weight-only", "shard=k:0/2"}),
             "bad input: .*'shard'");
  EXPECT_API(packFor(create("fp8", 128, 256), "proj", {}), "other types");

  auto stack = getProduct("mlp", {"all-experts=masked"});
  ASSERT_API(packFor(stack, "mlp", {"all-experts=contiguous"}));
  EXPECT_API(packFor(stack, "mlp", {}), "bad input: .*'all-experts'");
}
