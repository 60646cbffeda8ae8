//===- Architecture.cpp - What each target can do -------------------------===//

#include "qgemm/Base/Architecture.h"

#include <array>

using namespace qgemm;

// The typical cards are an A100 SXM, an RTX 3090, an L40S and an H100 SXM.
static constexpr std::array<Architecture, 4> architectures{{
    {.name = "sm_80",
     .typicalCard = {80, 108},
     .rates = {1410, 2.04e6, 1024},
     .ptxVersion = 81,
     .sharedKibibytes = 164,
     .mostBlocks = 32},
    {.name = "sm_86",
     .typicalCard = {86, 82},
     .rates = {1695, 0.936e6, 256},
     .ptxVersion = 81,
     .sharedKibibytes = 100,
     .mostBlocks = 16},
    {.name = "sm_89",
     .typicalCard = {89, 142},
     .rates = {2520, 0.864e6, 512},
     .ptxVersion = 81,
     .sharedKibibytes = 100,
     .mostBlocks = 24,
     .hasFp8 = true},
    {.name = "sm_90a",
     .typicalCard = {90, 132},
     .rates = {1980, 3.35e6, 2048, 0.63},
     .ptxVersion = 81,
     .sharedKibibytes = 228,
     .mostBlocks = 32,
     .hasFp8 = true,
     .hasWgmma = true,
     .hasTma = true,
     .hasClusters = true,
     .hasStoreMatrix = true,
     .hasDependentLaunch = true},
}};

std::span<const Architecture> qgemm::getArchitectures() {
  return architectures;
}

const Architecture &qgemm::getDefaultArchitecture() {
  return architectures.back();
}

Result<const Architecture *> qgemm::findArchitecture(std::string_view name) {
  std::string names;
  for (const Architecture &architecture : architectures) {
    if (architecture.name == name)
      return &architecture;
    names.append(names.empty() ? "" : ", ").append(architecture.name);
  }
  return refuse("the architecture is '" + std::string(name) +
                "', but must be one of " + names);
}

const Architecture *qgemm::chooseArchitecture(int capability) {
  const Architecture *newest = nullptr;
  for (const Architecture &architecture : architectures)
    if (architecture.runsOn(capability))
      newest = &architecture;
  return newest;
}
