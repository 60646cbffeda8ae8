//===- AssemblerTest.cpp - Running ptxas, and reading its log -------------===//

#include "Matchers.h"

#include "qgemm/Compiler/Assembler.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;
using testing::HasSubstr;

/// A kernel that holds `count` values at once, with 24 registers.
static std::string makeKernel(int count) {
  std::string ptx = ".version 8.0\n.target sm_90a\n.address_size 64\n"
                    ".entry hold(.param .b64 p) .maxnreg 24 {\n"
                    ".reg .b64 a; .reg .b32 r<100>; ld.param.b64 a, [p];\n";
  for (int index = 0; index < count; ++index)
    ptx += formatv("ld.volatile.global.b32 r{0}, [a];\n", index);
  for (int index = 0; index < count; ++index)
    ptx += formatv("st.volatile.global.b32 [a], r{0};\n", index);
  return ptx + "ret; }\n";
}

namespace {
class Ptxas : public testing::Test {
  void SetUp() override {
    if (!findPtxas())
      GTEST_SKIP() << "needs ptxas";
  }
};
} // namespace

TEST_F(Ptxas, MakesACubinForTheNamedTarget) {
  Assembly assembly = take(assemble(makeKernel(1)));
  EXPECT_THAT(assembly.cubin, testing::StartsWith("\177ELF"));
  EXPECT_THAT(assembly.log, HasSubstr("sm_90a"));
  EXPECT_EQ(findSlowdowns(assembly.log), "");
}

TEST_F(Ptxas, ASpillIsNoticed) {
  EXPECT_THAT(findSlowdowns(take(assemble(makeKernel(100))).log),
              HasSubstr("bytes spill stores"));
}

TEST_F(Ptxas, AFailureCarriesTheLog) {
  EXPECT_ERROR(assemble(makeKernel(101)), "r100");
}

TEST(Slowdowns, IncludeSerialisedMmas) {
  EXPECT_EQ(findSlowdowns("ptxas info : Used 168 registers\n"
                          "ptxas info : (C7514) Potential Performance Loss\n"),
            "ptxas info : (C7514) Potential Performance Loss");
}
