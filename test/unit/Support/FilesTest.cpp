//===- FilesTest.cpp - Whole files, and host memory -----------------------===//

#include "InFolder.h"

#include "qgemm/Support/Files.h"
#include "qgemm/Support/HostMemory.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/Support/FileSystem.h"

#include <csignal>
#include <sys/resource.h>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;
namespace fs = llvm::sys::fs;

using Files = InFolder;

TEST_F(Files, ReplacesAFileAndLeavesNoDraft) {
  ASSERT_OK(writeFile(locate("100% sure"), {"the first contents"}));
  ASSERT_OK(checkWritable(locate("other")));
  ASSERT_OK(writeFile(locate("100% sure"), {"one", "two"}));
  EXPECT_EQ(read("100% sure"), "onetwo");
  EXPECT_EQ(countFiles(), 1);
}

TEST_F(Files, AFailedWriteKeepsTheOldContents) {
  ASSERT_OK(writeFile(locate("file"), {"old"}));
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  rlimit tight{100, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tight), 0);
  Error error = writeFile(locate("file"), {std::string(1000, 'x')});
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);

  EXPECT_ERROR(std::move(error), "File too large");
  EXPECT_EQ(read("file"), "old");
  EXPECT_EQ(countFiles(), 1);
}

TEST_F(Files, WritesThroughALink) {
  ASSERT_OK(writeFile(locate("target"), {"old"}));
  ASSERT_FALSE(fs::create_link(locate("target"), locate("link")));
  ASSERT_OK(writeFile(locate("link"), {"new"}));
  EXPECT_EQ(read("target"), "new");
}

TEST_F(Files, WritesThroughALinkToNothingButNotALoop) {
  ASSERT_FALSE(fs::create_link("target", locate("link")));
  ASSERT_OK(writeFile(locate("link"), {"new"}));
  EXPECT_EQ(read("target"), "new");
  ASSERT_FALSE(fs::create_link("loop", locate("loop")));
  EXPECT_ERROR(writeFile(locate("loop"), {"new"}), "symbolic links");
}

TEST_F(Files, TextIsReadInTheEncodingThatItsMarkNames) {
  using namespace std::string_literals;
  for (const std::string &bytes :
       {"hi"s, "\xEF\xBB\xBFhi"s, "\xFF\xFEh\0i\0"s, "\xFE\xFF\0h\0i"s,
        "\xFF\xFE\0\0h\0\0\0i\0\0\0"s}) {
    ASSERT_OK(writeFile(locate("text"), {bytes}));
    EXPECT_EQ(take(readTextFile(locate("text"))), "hi");
  }
  EXPECT_ERROR(decodeText("\xFF\xFEh"), "begins as UTF-16");
}

TEST_F(Files, KeepsAFilesPermissions) {
  ASSERT_OK(writeFile(locate("private"), {"old"}));
  fs::perms owner = fs::owner_read | fs::owner_write;
  ASSERT_FALSE(fs::setPermissions(locate("private"), owner));
  ASSERT_OK(writeFile(locate("private"), {"new"}));
  EXPECT_EQ(*fs::getPermissions(locate("private")), owner);
}

TEST_F(Files, NamesWhatWentWrong) {
  EXPECT_ERROR(readFile(locate("absent")), "absent': No such file");
  EXPECT_ERROR(readFile(folder), "Is a directory");
  EXPECT_ERROR(readFile("/dev/zero"), "at most 256 MiB");
  EXPECT_ERROR(checkWritable(folder), "Is a directory");
  EXPECT_ERROR(checkWritable(locate("absent/file")), "No such file");
  EXPECT_ERROR(writeFile("/dev/full", {"x"}), "No space left");
}

TEST_F(Files, SafetensorsSurviveARoundTrip) {
  Safetensors contents;
  contents.metadata["op"] = "a \"quoted\" name";
  contents.tensors["x"] = {"F16", {1, 2}, "abcd"};
  contents.tensors["y"] = {"U8", {}, "e"};
  ASSERT_OK(writeSafetensors(locate("file"), contents));

  std::string file = read("file");
  Safetensors found = take(parseSafetensors(file));
  EXPECT_EQ(found.metadata, contents.metadata);
  ASSERT_EQ(found.tensors.size(), 2U);
  for (const auto &[name, tensor] : contents.tensors) {
    EXPECT_EQ(found.tensors[name].dtype, tensor.dtype);
    EXPECT_EQ(found.tensors[name].shape, tensor.shape);
    EXPECT_EQ(found.tensors[name].bytes, tensor.bytes);
  }
}

TEST(HostMemory, RefusesWhatCannotFit) {
  ASSERT_OK(checkHostMemory(1 << 20, "a little"));
  EXPECT_ERROR(checkHostMemory(uint64_t{3} << 49, "a lot"),
               "a lot would take 1.5 PiB of host memory");
}
