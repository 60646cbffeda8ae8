//===- SearchTest.cpp - What the search promises the passes ---------------===//

#include "qgemm/Schedule/Search.h"

#include "Matchers.h"
#include "qgemm/Formats/Schemes.h"
#include "qgemm/Schedule/Legality.h"
#include "qgemm/Target/Compiler.h"

using namespace qgemm;
using namespace qgemm::test;

static std::vector<Schedule> search(const Problem &problem, int64_t m) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<QGemmDialect>();
  return take(searchSchedules(problem, m, getOpenSchedule(&context)));
}

TEST(Search, OffersOnlyLegalSchedules) {
  for (const char *scheme : {"fp8-block", "fp8"}) {
    for (int64_t m : {0, 17, 4096}) {
      Problem problem = findScheme(scheme)->getProblem(200, 1000);
      std::vector<Schedule> ranked = search(problem, m);
      ASSERT_FALSE(ranked.empty());
      for (const Schedule &schedule : ranked)
        ASSERT_EQ(checkSchedule(problem, schedule).value_or(Refusal()).reason,
                  "");
    }
  }
}

TEST(Search, KeepsWhatIsGiven) {
  Problem problem = findScheme("fp8-block")->getProblem(512, 2048);
  for (const char *knob : {"stages = 3,", "split_k = 5,", "promote = 64,",
                           "multicast = a,", "band = 7,", "swap = true,"}) {
    CompileOptions options;
    options.schedule = llvm::StringRef(knob).drop_back();
    EXPECT_THAT(take(rankSchedules(problem, options)),
                testing::Each(testing::HasSubstr(knob)));
  }
}

TEST(Search, TheFootprintCoversWhatThePlannerNeeds) {
  for (const char *scheme : {"fp8-block", "fp8"}) {
    Problem problem = findScheme(scheme)->getProblem(328, 1024);
    problem.bias = ElementType::BF16;
    Source source = take(writeSource(problem));
    CompileOptions options;
    options.expectedM = 200;
    std::vector<Schedule> ranked = search(problem, options.expectedM);
    std::vector<std::string> texts = take(rankSchedules(problem, options));
    ASSERT_EQ(ranked.size(), texts.size());

    for (size_t index = 0; index < ranked.size();
         index += ranked.size() / 24 + 1) {
      options.schedule = texts[index];
      SharedFootprint bytes = getSharedFootprint(problem, ranked[index]);
      Compilation compilation = take(Compilation::create(source, options));
      EXPECT_LE(compilation.getKernelInfo().sharedBytes,
                bytes.fixed + ranked[index].stages * bytes.perStage)
          << options.schedule;
    }
  }
}
