//===- BundleTest.cpp - The bundle's format -------------------------------===//

#include "qgemm/Bundle/Bundle.h"
#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Layout/NamedLayouts.h"

#include <gmock/gmock.h>

using namespace qgemm;
using testing::HasSubstr;

static constexpr size_t headerBytes = 20;

/// The first release wrote it. It is never written again.
static Bundle readFixture() {
  Result<Bundle> bundle = Bundle::read(QGEMM_INPUTS "/version-1.qgemm");
  EXPECT_FALSE(bundle.failed()) << bundle.getFailure().message;
  return bundle.failed() ? Bundle() : *bundle;
}

static std::string getRefusal(const Result<Bundle> &bundle) {
  return bundle.failed() ? bundle.getFailure().message : "";
}

TEST(Bundle, ReadsVersionOne) {
  Bundle bundle = readFixture();
  ASSERT_EQ(bundle.layers.size(), 3U);
  const LayerImage &product = bundle.images[bundle.layers.front().image];
  Problem expected = findScheme("w4a16")->getProblem(
      256, 256, {.zeroPoint = ZeroPoint::Integer, .actOrder = true});
  expected.bias = ElementType::BF16;
  expected.constantWeights = true;
  EXPECT_EQ(product.computation.text, Computation(expected).text);
  EXPECT_EQ(product.arch, "sm_90a");
  EXPECT_EQ(product.layouts.at(0), "fragment16-v1");
  const KernelInfo &info = product.steps.at(0).kernels.front().info;
  EXPECT_EQ(info.signature, Computation(expected).getPacked());
  EXPECT_EQ(info.workRows, 16);
  ASSERT_TRUE(info.prologue);
  EXPECT_EQ(info.prologue->signature, info.signature);
  EXPECT_TRUE(info.signature[Operand::B].isConstant);
  EXPECT_THAT(bundle.images[bundle.layers.back().image].computation.text,
              HasSubstr("qgemm.quantize %a recipe divide"));
}

static std::string serializeOne(const Problem &problem) {
  KernelInfo info;
  info.threads = info.workRows = info.workColumns = 32;
  info.signature = problem.getSignature();
  LayerStep step{{{Operand::A, Operand::A}},
                 {{info, std::string("\0\1", 2), 80, "ptx"}},
                 {{maxExtent, 0}}};
  Bundle bundle{{{"sm_80", problem, {}, {}, {step}}}, {{"a", 0}, {"b", 0}}};
  if (problem.hasGemm)
    bundle.images[0].layouts.emplace_back(getPackedLayout(problem));
  return *bundle.serialize();
}

TEST(Bundle, KeepsEverySchemesProblem) {
  std::vector<Problem> problems{findScheme("w4a16")->getProblem(
      96, 512, {.actOrder = true, .groupCount = 9})};
  for (const Scheme &scheme : getSchemes())
    problems.push_back(scheme.getProblem(
        96, 512, {.moeLayout = MoeLayout::Masked, .experts = 7}));
  for (Problem &problem : problems) {
    problem.alignments[static_cast<size_t>(Operand::Out)] = 4;
    std::string file = serializeOne(problem);
    Result<Bundle> read = Bundle::parse(file);
    ASSERT_EQ(getRefusal(read), "");
    const Computation &kept = read->images.front().computation;
    Computation written = problem;
    EXPECT_EQ(std::tie(kept.text, kept.gemms, kept.signature, kept.operands),
              std::tie(written.text, written.gemms, written.signature,
                       written.operands));
    EXPECT_EQ(*read->serialize(), file);
  }
}

TEST(Bundle, KeepsSplitsThatNeedNoScratch) {
  Bundle bundle = readFixture();
  KernelInfo &info = bundle.images.at(0).steps.at(0).kernels.at(0).info;
  info.splits = 2;
  info.scratchBytes = 0;
  info.persistent = false;
  EXPECT_EQ(getRefusal(Bundle::parse(*bundle.serialize())), "");
  info.persistent = true;
  EXPECT_THAT(getRefusal(Bundle::parse(*bundle.serialize())),
              HasSubstr("impossible launch"));
}

TEST(Bundle, RefusesAnyCutOrChangedByte) {
  std::string file = *readFixture().serialize();
  for (size_t index = 0; index < file.size(); index += index < 64 ? 1 : 13) {
    EXPECT_THAT(getRefusal(Bundle::parse(file.substr(0, index))),
                HasSubstr(index < 8 ? "not a bundle" : "cut short"));
    std::string changed = file;
    changed[index] ^= 4;
    EXPECT_NE(getRefusal(Bundle::parse(changed)), "") << index;
  }
  EXPECT_THAT(getRefusal(Bundle::parse(file + "\n")), HasSubstr("damaged"));
  file[8] = 3;
  EXPECT_THAT(getRefusal(Bundle::parse(file)), HasSubstr("has version 3"));
}

TEST(Bundle, TheChecksumIsZlibs) {
  EXPECT_EQ(sealBundle("123456789").substr(16, 4), "\x26\x39\xF4\xCB");
}

TEST(Bundle, RefusesFieldsThatItDoesNotKnow) {
  std::string fields = readFixture().serialize()->substr(headerBytes);
  for (auto [from, to, cause] : {std::tuple{"bf16", "bf17", "does not know"},
                                 {"bias", "bios", "does not know"},
                                 {"threads", "Threads", "has no 'threads'"},
                                 {"256", "25x", "no number"}}) {
    std::string changed = fields;
    changed.replace(changed.find(from, changed.find("\n}\n")),
                    std::strlen(from), to);
    EXPECT_THAT(getRefusal(Bundle::parse(sealBundle(changed))),
                HasSubstr(cause));
  }
}

TEST(Bundle, RefusesWhatNoCompilerWrites) {
  using Change = void (*)(Bundle &, LayerImage &);
  for (auto [change, cause] :
       std::initializer_list<std::pair<Change, const char *>>{
           {[](auto &, auto &image) { image.computation.gemms[0].k = 0; },
            "impossible size"},
           {[](auto &, auto &image) {
              image.computation.gemms[0].alignments[0] = 3;
            },
            "impossible size"},
           {[](auto &, auto &image) { image.layouts[0] = "fragment16-v9"; },
            "cannot pack"},
           {[](auto &, auto &image) {
              image.steps[0].kernels[0].info.workRows = 0;
            },
            "impossible launch"},
           {[](auto &, auto &image) {
              KernelInfo &info = image.steps[0].kernels[0].info;
              info.persistent = false;
              info.scratchBytes = 16;
              info.splits = 1025;
            },
            "impossible launch"},
           {[](auto &, auto &image) {
              image.steps[0].ranges.back().second = 99;
            },
            "lacks a kernel"},
           {[](auto &, auto &image) { image.steps[0].ranges.pop_back(); },
            "lacks a kernel"},
           {[](auto &, auto &image) { image.temporaries.clear(); },
            "that its layer lacks"},
           {[](auto &bundle, auto &) { bundle.layers[0].image = 3; },
            "no kernels"},
           {[](auto &bundle, auto &) { bundle.layers[0] = bundle.layers[1]; },
            "repeated"}}) {
    Bundle bundle = readFixture();
    change(bundle, bundle.images.at(0));
    EXPECT_THAT(getRefusal(Bundle::parse(*bundle.serialize())),
                HasSubstr(cause));
  }
}

TEST(Bundle, NamesAFileThatItCannotRead) {
  EXPECT_THAT(getRefusal(Bundle::read(QGEMM_INPUTS "/absent")),
              HasSubstr("absent': No such file"));
  EXPECT_THAT(getRefusal(Bundle::read(QGEMM_INPUTS)),
              HasSubstr("Is a directory"));
}
