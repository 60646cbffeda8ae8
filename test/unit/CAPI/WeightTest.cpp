//===- WeightTest.cpp - Packing from C ------------------------------------===//

#include "Handles.h"

#include <random>
#include <sys/mman.h>
#include <sys/resource.h>

using namespace qgemm::test;

namespace {
using Bytes = std::vector<uint8_t>;

/// A buffer of zeros for each operand.
struct Weight {
  explicit Weight(const std::vector<qgemm_operand_info> &infos) {
    for (const qgemm_operand_info &info : infos) {
      Bytes &part = bytes[info.operand] = Bytes(info.bytes);
      buffers.push_back({info.operand, info.layout, part.data(), part.size()});
    }
  }

  std::map<qgemm_operand, Bytes> bytes;
  std::vector<qgemm_buffer> buffers;
};
} // namespace

static constexpr int n = 64;
static constexpr int k = 256;

static Weight draw(const Owned<qgemm_problem> &problem, unsigned seed = 0) {
  std::mt19937 random(seed);
  Weight weight(listPlainWeight(problem));
  for (const qgemm_operand_info &info : listPlainWeight(problem)) {
    bool isNibble = testing::Value(info.type, testing::ContainsRegex("4$|m1$"));
    // Without the top bit of its exponent, a float is finite and under 2.
    bool isFloat = testing::Value(info.type, testing::ContainsRegex("^[bfe]"));
    for (uint8_t &byte : weight.bytes[info.operand])
      byte = random() & (isNibble ? 0x0F : isFloat ? 0xBF : 0xFF);
  }
  return weight;
}

static qgemm_status unpack(const Owned<qgemm_problem> &problem, int64_t expert,
                           const Weight &from, const Weight &to) {
  return qgemm_weight_unpack(problem.get(), expert, from.buffers.data(),
                             from.buffers.size(), to.buffers.data(),
                             to.buffers.size());
}

TEST(ApiWeight, EachExpertUnpacksAsItWasPacked) {
  for (const auto &problem :
       {create("w4a16", 23, 200, {"experts=3", "zero-point=int"}),
        create("w8a8", 23, 208, {"experts=3", "act-zero-point"}),
        create("nvfp4-a16", 40, 64, {"experts=3"}),
        create("fp8-block", 130, 200, {"experts=3"})}) {
    Weight packed(listPackedWeight(problem));
    for (unsigned expert : {2, 0, 1})
      ASSERT_API(
          pack(problem, expert, draw(problem, expert).buffers, packed.buffers));
    for (unsigned expert : {0, 1, 2}) {
      Weight plain(listPlainWeight(problem));
      ASSERT_API(unpack(problem, expert, packed, plain));
      EXPECT_EQ(plain.bytes, draw(problem, expert).bytes);
    }
  }
}

namespace {
/// A library's layout, written from the formulas of docs/formats.md.
struct Library {
  const char *layout;
  const char *scheme;
  Options options;
  /// Where element [row, column] lies, counted in elements, by operand. The
  /// scales of the others lie as they do here.
  std::map<qgemm_operand, int (*)(int row, int column)> places;
  /// What each stored code and zero differs by.
  int flip = 0;
};
} // namespace

static constexpr int groups = k / 128;

static int channelsLast(int row, int column) { return column * n + row; }
static int rowMajorCodes(int row, int column) { return row * k + column; }
static int gptqCodes(int row, int column) {
  return (column / 8 * n + row) * 8 + column % 8;
}
static int awqWords(int row, int column) {
  return column * n + row / 8 * 8 + row % 8 / 2 + 4 * (row % 2);
}

static std::vector<Library> listLibraries() {
  Options asymmetric{"zero-point=int"};
  return {
      {"gptq",
       "w4a16",
       {},
       {{QGEMM_B, gptqCodes}, {QGEMM_B_SCALE, channelsLast}},
       8},
      {"gptq-v2",
       "w4a16",
       asymmetric,
       {{QGEMM_B, gptqCodes},
        {QGEMM_B_SCALE, channelsLast},
        {QGEMM_B_ZERO, channelsLast}}},
      {"awq",
       "w4a16",
       asymmetric,
       {{QGEMM_B, awqWords},
        {QGEMM_B_SCALE, channelsLast},
        {QGEMM_B_ZERO, awqWords}}},
      {"compressed-tensors", "w4a16", {}, {{QGEMM_B, rowMajorCodes}}, 8},
      {"compressed-tensors",
       "w4a16",
       asymmetric,
       {{QGEMM_B, rowMajorCodes},
        {QGEMM_B_ZERO,
         [](int row, int group) {
           return (row / 8 * groups + group) * 8 + row % 8;
         }}}},
      {"pairs", "nvfp4-a16", {}, {{QGEMM_B, rowMajorCodes}}},
      {"hqq",
       "w4a16",
       {"zero-point=float"},
       {{QGEMM_B,
         [](int row, int column) {
           return (column / 2 * n + row) * 2 + column % 2;
         }},
        {QGEMM_B_SCALE, channelsLast},
        {QGEMM_B_ZERO, channelsLast}}},
      {"tinygemm",
       "w4a16",
       {"zero-point=offset"},
       {{QGEMM_B, [](int row, int column) { return row * k + (column ^ 1); }},
        {QGEMM_B_SCALE,
         [](int row, int group) { return 2 * channelsLast(row, group); }},
        {QGEMM_B_OFFSET,
         [](int row, int group) { return 2 * channelsLast(row, group) + 1; }}},
       8},
      {"channels-last",
       "w8a16",
       {},
       {{QGEMM_B, channelsLast}, {QGEMM_B_SCALE, channelsLast}}},
      {"marlin",
       "w8a16-fp8",
       {},
       {{QGEMM_B,
         [](int row, int column) {
           return 4 * (column / 16 * 4 * n + 32 * (row % 8) +
                       8 * (column % 8 / 2) + row / 8) +
                  2 * (column % 2) + column % 16 / 8;
         }},
        {QGEMM_B_SCALE,
         [](int row, int) {
           return row / 32 * 32 + 8 * (row % 8 / 2) + 2 * (row % 32 / 8) +
                  row % 2;
         }}}},
      {"qserve", "w4a8-channel", {}, {{QGEMM_B, [](int row, int column) {
                                         return 2 * (512 * (row / 32 * k / 32 +
                                                            column / 32) +
                                                     64 * (row % 8) +
                                                     16 * (column % 16 / 4) +
                                                     8 * (column % 32 / 16) +
                                                     4 * (row % 16 / 8) +
                                                     column % 4) +
                                                row % 32 / 16;
                                       }}}}};
}

static Bytes store(const qgemm_operand_info &info, const Bytes &plain,
                   const Library &library) {
  auto place = library.places.find(info.operand);
  if (place == library.places.end())
    return plain;
  bool isNibble = testing::Value(info.type, testing::ContainsRegex("4$|m1$"));
  int64_t width = info.row_stride / info.columns;
  Bytes stored;
  for (int row = 0; row < info.rows; ++row)
    for (int column = 0; column < info.columns; ++column) {
      const uint8_t *element = &plain[row * info.row_stride + column * width];
      int index = place->second(row, column);
      size_t end = isNibble ? index / 2 + 1 : (index + 1) * width;
      stored.resize(std::max(stored.size(), end));
      if (isNibble)
        stored[index / 2] |= (*element ^ library.flip) << index % 2 * 4;
      else
        std::copy_n(element, width, &stored[index * width]);
    }
  return stored;
}

TEST(ApiWeight, ReadsOtherLibrariesLayouts) {
  for (const Library &library : listLibraries()) {
    SCOPED_TRACE(library.layout);
    auto problem = create(library.scheme, n, k, library.options);
    Weight plain = draw(problem);
    std::map<qgemm_operand, Bytes> stored;
    std::vector<qgemm_buffer> sources;
    for (const qgemm_operand_info &info : listPlainWeight(problem)) {
      Bytes &part = stored[info.operand] =
          store(info, plain.bytes[info.operand], library);
      sources.push_back(
          {info.operand, library.layout, part.data(), part.size()});
    }
    Weight packed(listPackedWeight(problem));
    ASSERT_API(pack(problem, 0, sources, packed.buffers));
    Weight unpacked(listPlainWeight(problem));
    ASSERT_API(unpack(problem, 0, packed, unpacked));
    EXPECT_EQ(unpacked.bytes, plain.bytes);
  }
}

namespace {
struct Places {
  std::array<int64_t, n> rows{};
  std::array<int64_t, k> columns{};
  int32_t flip = 0;

  qgemm_status locate(const Owned<qgemm_problem> &problem, const char *layout) {
    return qgemm_weight_locate(problem.get(), layout, rows.data(),
                               columns.data(), &flip);
  }
  Bytes read(const Bytes &codes, int bits) const {
    Bytes plain;
    for (int64_t row : rows)
      for (int64_t column : columns)
        plain.push_back(
            (codes.at((row + column) / 8) >> (row + column) % 8 ^ flip) %
            (1 << bits));
    return plain;
  }
};
} // namespace

TEST(ApiWeight, LocatesEachCodeInEveryLayout) {
  for (const Library &library : listLibraries()) {
    SCOPED_TRACE(library.layout);
    auto problem = create(library.scheme, n, k, library.options);
    qgemm_operand_info info = listPlainWeight(problem).front();
    int bits =
        testing::Value(info.type, testing::ContainsRegex("4$|m1$")) ? 4 : 8;
    Weight plain = draw(problem);
    const Bytes &codes = plain.bytes[QGEMM_B];
    Places places;
    ASSERT_API(places.locate(problem, library.layout));
    EXPECT_EQ(places.read(store(info, codes, library), bits), codes);

    Weight packed(listPackedWeight(problem));
    ASSERT_API(pack(problem, 0, plain.buffers, packed.buffers));
    ASSERT_API(places.locate(problem, packed.buffers.front().layout));
    EXPECT_EQ(places.read(packed.bytes[QGEMM_B], bits), codes);
  }
}

TEST(ApiWeight, LocatesNothingThatDependsOnValues) {
  Places places;
  EXPECT_API(places.locate(create("w4a16", n, k, {"act-order"}), "gptq"),
             "unsupported: .* more than move its codes");
  EXPECT_API(places.locate(create("w4a16", n, k), "gtpq"), "bad input: .*gtpq");
}

TEST(ApiWeight, GptqsFirstVersionStoresZerosLessOne) {
  auto problem = create("w4a16", n, k, {"zero-point=int"});
  Weight zeros(listPlainWeight(problem));
  Weight packed(listPackedWeight(problem));
  zeros.buffers.back().bytes /= 2;
  for (auto [layout, zero] : {std::pair{"gptq", 1}, {"gptq-v2", 0}}) {
    zeros.buffers.back().layout = layout;
    ASSERT_API(pack(problem, 0, zeros.buffers, packed.buffers));
    EXPECT_THAT(packed.bytes[QGEMM_B_ZERO], testing::Each(zero));
  }
}

TEST(ApiWeight, AStoredWeightMustHaveTheProblemsLayout) {
  auto problem = create("w4a16", n, k);
  Weight stored(listPackedWeight(problem));
  ASSERT_API(pack(problem, 0, draw(problem).buffers, stored.buffers));
  Weight copy(listPackedWeight(problem));
  ASSERT_API(pack(problem, 0, stored.buffers, copy.buffers));
  EXPECT_EQ(copy.bytes, stored.bytes);

  auto other = create("w4a8-fp8", n, k);
  Weight target(listPackedWeight(other));
  EXPECT_API(pack(other, 0, stored.buffers, target.buffers),
             "'b' has the layout 'fragment16-v1', but .* fragment8-v1");
  EXPECT_API(
      unpack(other, 0, stored, Weight(listPlainWeight(other))),
      "'b' has the layout 'fragment16-v1', but must have 'fragment8-v1'");
}

TEST(ApiWeight, AFoldedWeightIsStoredWithItsOuterScales) {
  auto problem = create("mxfp4-fp8", n, k);
  Weight plain = draw(problem);
  Weight stored(listPackedWeight(problem));
  ASSERT_API(pack(problem, 0, plain.buffers, stored.buffers));
  EXPECT_EQ(stored.bytes[QGEMM_B_OUTER_SCALE].size(), n * sizeof(float));
  Weight copy(listPackedWeight(problem));
  ASSERT_API(pack(problem, 0, stored.buffers, copy.buffers));
  EXPECT_EQ(copy.bytes, stored.bytes);

  stored.bytes[QGEMM_B_SCALE][3] = 255;
  EXPECT_API(pack(problem, 0, stored.buffers, copy.buffers),
             "'b_scale' has a NaN in row 3");
  stored.buffers.pop_back();
  EXPECT_API(pack(problem, 0, stored.buffers, copy.buffers),
             "'b_outer_scale' is missing");
}

TEST(ApiWeight, RefusesSourcesThatAreTooLong) {
  auto problem = create("w4a16", n, k);
  Weight packed(listPackedWeight(problem));
  for (const char *option : {"group-size=64", "scale-dtype=f32"})
    for (const char *layout : {"plain", "gptq"}) {
      Weight other = draw(create("w4a16", n, k, {option}));
      other.buffers.back().layout = layout;
      EXPECT_API(pack(problem, 0, other.buffers, packed.buffers),
                 "'b_scale' has 512 bytes, more than");
    }
  auto stack = create("w4a16", n, k, {"experts=2"});
  Weight stored(listPackedWeight(stack));
  EXPECT_API(pack(stack, 1, stored.buffers, stored.buffers), "'b' has .* more");
}

TEST(ApiWeight, RefusesBeforeAnyWrite) {
  auto problem = create("w4a16", n, k);
  Weight plain = draw(problem);
  Weight packed(listPackedWeight(problem));
  using List = std::vector<qgemm_buffer>;
  using Change = void (*)(List &, List &);
  for (auto [change, cause] :
       std::initializer_list<std::pair<Change, const char *>>{
           {[](List &from, List &) { --from[1].bytes; }, "'b_scale' has 255 b"},
           {[](List &, List &to) { --to[1].bytes; }, "'b_scale' has 255 b"},
           {[](List &from, List &) { from[1].bytes = SIZE_MAX; }, "more bytes"},
           {[](List &from, List &) { from.pop_back(); },
            "'b_scale' is missing"},
           {[](List &, List &to) { to[1] = to[0]; }, "'b' is given twice"},
           {[](List &, List &to) { to[1].data = nullptr; }, "null address"},
           {[](List &from, List &) { from[1].operand = -7; }, "no operand -7"},
           {[](List &from, List &) { from[1].operand = QGEMM_B_ZERO; },
            "'b_zero' is given, but"},
           {[](List &from, List &) { from[0].layout = nullptr; }, "layout ''"},
           {[](List &from, List &) { from[0].layout = "marlin"; },
            "is for FP8 codes"},
           {[](List &, List &to) { to[1].layout = "plain"; },
            "must have 'frag"}}) {
    List from = plain.buffers;
    List to = packed.buffers;
    change(from, to);
    EXPECT_API(pack(problem, 0, from, to),
               std::string("bad input: .*") + cause);
  }
  EXPECT_API(pack(problem, 1, plain.buffers, packed.buffers), "expert is 1");
  EXPECT_API(pack(create("silu-mul", 0, k), 0, {}, {}), "no weight");
  EXPECT_EQ(packed.bytes, Weight(listPackedWeight(problem)).bytes);
}

TEST(ApiWeight, RunningOutOfMemoryIsAnError) {
  auto problem = create("bf16", 1 << 18, 1 << 18);
  auto packHuge = [&] {
    size_t bytes = listPlainWeight(problem).front().bytes;
    void *untouched = mmap(nullptr, bytes, PROT_READ,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    rlimit limit{bytes + bytes / 2, bytes + bytes / 2};
    setrlimit(RLIMIT_AS, &limit);
    std::vector<qgemm_buffer> buffers{{QGEMM_B, "plain", untouched, bytes}};
    require(pack(problem, 0, buffers, buffers));
  };
  EXPECT_EXIT(packHuge(), testing::ExitedWithCode(1),
              "failed: out of host memory");
}
