//===- SafetensorsTest.cpp - Damaged safetensors files --------------------===//

#include "Matchers.h"

#include "qgemm/Support/Safetensors.h"

#include "llvm/Support/Endian.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

static std::string makeFile(const std::string &header) {
  std::string length(8, 0);
  support::endian::write64le(length.data(), header.size());
  return length + header + "12345678";
}

static std::string makeTensor(StringRef dtype, StringRef shape,
                              StringRef offsets) {
  return makeFile((R"({"x":{"dtype":")" + dtype + R"(","shape":)" + shape +
                   R"(,"data_offsets":)" + offsets + "}}")
                      .str());
}

TEST(Safetensors, RefusesEveryTruncation) {
  std::string file = makeTensor("F32", "[2]", "[0,8]");
  EXPECT_EQ(take(parseSafetensors(file)).tensors["x"].bytes, "12345678");
  for (size_t size = 0; size < file.size(); ++size)
    EXPECT_NE(getMessage(parseSafetensors(file.substr(0, size))), "") << size;
}

TEST(Safetensors, NamesTheDamage) {
  for (const auto &[file, message] :
       std::vector<std::pair<std::string, const char *>>{
           {"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"},
           {makeFile("{"), "not JSON"},
           {makeFile("[]"), "not a JSON object"},
           {makeFile(std::string(100000, '[')), "nests too deeply"},
           {makeFile(std::string(96 << 20, ' ')), "the limit is 100000000"},
           {makeFile(R"({"__metadata__":3})"), "metadata is not an object"},
           {makeFile(R"({"__metadata__":{"op":1}})"), "'op' is not a string"},
           {makeFile(R"({"x":3})"), "'x' is not described by an object"},
           {makeFile(R"({"\u001b[2J":{}})"), R"('\1B[2J' has no 'dtype')"},
           {makeTensor("F32", "[-2]", "[0,8]"), "no 'shape' of whole numbers"},
           {makeTensor("F32", "[1e300]", "[0,8]"), "no 'shape'"},
           {makeTensor("F32", "[2]", "[8,0]"), "no 'data_offsets'"},
           {makeTensor("F32", "[4]", "[0,16]"), "ends at byte 16 of 8"},
           {makeTensor("F32", "[3]", "[0,8]"), "not what its shape needs"},
           // The size wraps round to 8 bytes.
           {makeTensor("F32", "[4611686018427387906]", "[0,8]"),
            "not what its shape needs"}})
    EXPECT_ERROR(parseSafetensors(file), message);
}

TEST(Safetensors, KeepsTypesThatItDoesNotKnow) {
  std::string file = makeTensor("F4", "[16]", "[0,8]");
  EXPECT_EQ(take(parseSafetensors(file)).tensors["x"].dtype, "F4");
}
