//===- KernelCacheTest.cpp - Compiled layers, kept on disk ----------------===//

#include "WithCache.h"

#include "qgemm/Bundle/Bundle.h"
#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Jit/KernelCache.h"

#include <csignal>
#include <filesystem>
#include <set>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace qgemm;
using namespace qgemm::test;
using namespace std::chrono_literals;
namespace files = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

/// It has one kernel.
static LayerRequest getRequest(int64_t width = 256) {
  return {findScheme("silu-mul")->getProblem(0, width), {}};
}

static std::string serialize(const LayerImage &image) {
  return *Bundle{{image}, {}}.serialize();
}

template <typename Body>
static pid_t spawn(Body body) {
  pid_t child = fork();
  if (child == 0) {
    body();
    std::_Exit(0);
  }
  return child;
}

static int join(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

/// A write past this raises SIGXFSZ, or fails if that is ignored.
static void limitFiles(rlim_t bytes) {
  for (auto [resource, limit] :
       {std::pair{RLIMIT_FSIZE, rlimit{bytes, bytes}}, {RLIMIT_CORE, {0, 0}}})
    setrlimit(resource, &limit);
}

namespace {
class Cache : public WithCache {
protected:
  static KernelCache open() { return take(KernelCache::fromEnvironment()); }

  std::string getPath(const LayerRequest &request) const {
    return locate("cache/" + open().getKey(request) + ".qgemm");
  }
  std::set<std::string> list() const {
    std::set<std::string> paths;
    std::error_code missing;
    for (const auto &file : files::directory_iterator(locate("cache"), missing))
      paths.insert(file.path());
    return paths;
  }
  static void age(const std::string &path, std::chrono::minutes time) {
    files::last_write_time(path, files::file_time_type::clock::now() - time);
  }
};
} // namespace

TEST_F(Cache, CompilesOnce) {
  std::string first = serialize(take(open().get(getRequest())));
  EXPECT_EQ(serialize(take(open().get(getRequest()))), first);
  EXPECT_EQ(countCompiled(), 1U);
  EXPECT_EQ(files::status(locate("cache")).permissions(),
            files::perms::owner_all);
}

TEST_F(Cache, KeysDifferInAllThatShapesAKernel) {
  KernelCache cache = open();
  std::vector<LayerRequest> requests(6, getRequest());
  requests[1] = getRequest(512);
  requests[2].options.arch = "sm_80";
  requests[3].options.schedule = "stages = 3";
  requests[4].winners[0][16] = "stages = 3";
  requests[5].options.card = GpuModel{90, 114};
  std::set<std::string> keys;
  for (const LayerRequest &request : requests)
    keys.insert(cache.getKey(request));
  EXPECT_THAT(keys, SizeIs(requests.size()));
}

TEST_F(Cache, ANewCompilerOrAssemblerCompilesAgain) {
  KernelCache cache = open();
  EXPECT_THAT(cache.toolchain, testing::ContainsRegex("^[0-9A-F]{40} "));
  ASSERT_OK(cache.get(getRequest()));
  cache.toolchain.front() ^= 1;
  ASSERT_OK(cache.get(getRequest()));
  ASSERT_OK(appendToFile(locate("ptxas"), "# newer\n"));
  ASSERT_OK(open().get(getRequest()));
  EXPECT_EQ(countCompiled(), 3U);
}

TEST_F(Cache, RebuildsADamagedOrMisplacedEntry) {
  auto readEntry = [&](const LayerRequest &request) {
    take(open().get(request));
    return take(readFile(getPath(request)))->getBuffer().str();
  };
  std::string whole = readEntry(getRequest());
  std::string flipped = whole;
  flipped[flipped.size() / 2] ^= 1;
  for (const std::string &bad : {whole.substr(0, whole.size() / 2), flipped,
                                 std::string(), readEntry(getRequest(512))}) {
    ASSERT_OK(writeFile(getPath(getRequest()), {bad}));
    size_t before = countCompiled();
    EXPECT_EQ(readEntry(getRequest()), whole);
    EXPECT_EQ(countCompiled(), before + 1);
  }
}

TEST_F(Cache, ProcessesAgreeThoughOneIsKilledWhileWriting) {
  LayerImage image = take(compileLayer(getRequest()));
  pid_t victim = spawn([&] {
    limitFiles(100);
    open().store(open().getKey(getRequest()), image);
  });
  std::vector<pid_t> survivors;
  while (survivors.size() < 15)
    survivors.push_back(spawn([&] {
      if (serialize(take(open().get(getRequest()))) != serialize(image))
        std::_Exit(1);
    }));
  EXPECT_TRUE(testing::KilledBySignal(SIGXFSZ)(join(victim)));
  for (pid_t survivor : survivors)
    EXPECT_EQ(join(survivor), 0);
  size_t before = countCompiled();
  ASSERT_OK(open().get(getRequest()));
  EXPECT_EQ(countCompiled(), before);

  // The victim's draft goes once nobody can still be writing it.
  ASSERT_THAT(list(), SizeIs(2));
  for (const std::string &path : list())
    age(path, 60min);
  ASSERT_OK(open().get(getRequest(512)));
  EXPECT_EQ(list(),
            (std::set{getPath(getRequest()), getPath(getRequest(512))}));
}

TEST_F(Cache, DropsWhatWasUsedLongestAgo) {
  KernelCache cache = open();
  for (auto [width, time] : {std::pair{128, 3min}, {256, 2min}}) {
    ASSERT_OK(cache.get(getRequest(width)));
    age(getPath(getRequest(width)), time);
  }
  ASSERT_OK(writeFile(locate("cache/notes.qgemm"), {std::string(9999, 'x')}));
  cache.maxBytes = files::file_size(getPath(getRequest(128))) * 5 / 2;
  ASSERT_OK(cache.get(getRequest(128)));
  ASSERT_OK(cache.get(getRequest(512)));
  EXPECT_EQ(list(),
            (std::set{getPath(getRequest(128)), getPath(getRequest(512)),
                      locate("cache/notes.qgemm")}));
}

TEST_F(Cache, AFullDiskLeavesNothingBehind) {
  LayerImage image = take(compileLayer(getRequest()));
  EXPECT_EQ(join(spawn([&] {
              std::signal(SIGXFSZ, SIG_IGN);
              limitFiles(100);
              open().store(open().getKey(getRequest()), image);
            })),
            0);
  EXPECT_THAT(list(), IsEmpty());
}

TEST_F(Cache, AFolderThatCannotBeWrittenOnlyCostsTime) {
  // Permissions would not stop root.
  for (const std::string &path : {locate("runs/cache"), std::string("/proc")}) {
    setenv("QGEMM_CACHE_DIR", path.c_str(), 1);
    EXPECT_THAT(take(open().get(getRequest())).steps, SizeIs(1));
  }
}

TEST_F(Cache, TheEnvironmentSetsItsSize) {
  setenv("QGEMM_CACHE_MB", " 3 ", 1);
  EXPECT_EQ(open().maxBytes, 3U << 20);
  setenv("QGEMM_CACHE_MB", "0", 1);
  ASSERT_OK(open().get(getRequest()));
  EXPECT_FALSE(files::exists(locate("cache")));
  setenv("QGEMM_CACHE_MB", "1G", 1);
  EXPECT_ERROR(KernelCache::fromEnvironment(), "QGEMM_CACHE_MB is '1G'");
}

TEST_F(Cache, CompilingLeavesTheHostsSignalsAlone) {
  ASSERT_OK(open().get(getRequest()));
  EXPECT_THAT(list(), ElementsAre(getPath(getRequest())));
  for (int number : {SIGSEGV, SIGABRT, SIGTERM}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    EXPECT_EQ(action.sa_handler, SIG_DFL) << number;
  }
}
