//===- ArchitectureTest.cpp - Which card runs what ------------------------===//

#include "qgemm/Base/Architecture.h"

#include <gmock/gmock.h>

using namespace qgemm;

TEST(Architecture, IsTheNewestThatTheCardRuns) {
  for (auto [capability, name] : {std::pair{80, "sm_80"},
                                  {86, "sm_86"},
                                  {87, "sm_86"},
                                  {89, "sm_89"},
                                  {90, "sm_90a"},
                                  {100, "sm_89"},
                                  {120, "sm_89"}})
    EXPECT_EQ(chooseArchitecture(capability)->name, name) << capability;
  EXPECT_EQ(chooseArchitecture(75), nullptr);
}

TEST(Architecture, CubinsServeOnlyTheirOwnGeneration) {
  const Architecture &ampere = **findArchitecture("sm_86");
  EXPECT_TRUE(ampere.assemblesFor(89));
  EXPECT_FALSE(ampere.assemblesFor(80));
  EXPECT_FALSE(ampere.assemblesFor(90));
  EXPECT_EQ(ampere.getSharedLimit(1), 99 * 1024);
}

TEST(Architecture, AnUnknownNameGetsTheList) {
  EXPECT_THAT(findArchitecture("sm_75").getFailure().message,
              testing::HasSubstr("one of sm_80, sm_86, sm_89, sm_90a"));
}
