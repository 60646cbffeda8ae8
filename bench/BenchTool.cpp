//===- BenchTool.cpp - qgemm-bench ----------------------------------------===//

#include "Studies.h"
#include "Sweep.h"
#include "Worker.h"
#include "qgemm/Harness/GpuDevice.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Tools/Tool.h"

#include "llvm/Support/Errno.h"

#include <unistd.h>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

namespace {
enum class Study : uint8_t { Quantizers, Endings };

class BenchTool {
public:
  explicit BenchTool(ArrayRef<char *> commandLine) : commandLine(commandLine) {}

  Error run() const;

private:
  Error checkFlags() const;
  Expected<std::vector<Trial>> readTrials() const;
  Error save(Expected<std::string> table) const;
  Error runSweep(ArrayRef<Trial> shapes) const;
  Error resume(size_t next) const;

  ArrayRef<char *> commandLine;
  Flag<std::string> file{
      cl::Positional,
      cl::desc("[file of '[scheme] M N K [E] [schedule]' lines]")};
  Flag<std::string> scheme{
      "scheme", cl::value_desc("names"), cl::init("fp8-block"),
      cl::desc("The schemes to sweep, with commas between them. A GEMM may "
               "have -hqq, -f16, -t, -masked, -contiguous or -ragged, and "
               "+silu-mul or "
               "+silu-mul-fp8 after its name (fp8-block)")};
  Flag<Study> study{
      "study", cl::desc("Run a fixed comparison instead"),
      cl::values(
          clEnumValN(Study::Quantizers, "quantizers",
                     "masked quantisers, against the time to move their bytes"),
          clEnumValN(Study::Endings, "fused-ending",
                     "a GEMM with a fused ending, against two kernels"))};
  Flag<std::string> output{
      "o", cl::value_desc("file"),
      cl::desc("Also save a study's results, if all pass")};
  NumberFlag<unsigned> top{
      "sweep", cl::value_desc("T"),
      cl::desc("Compare schedules quickly: those that are "
               "listed, and elsewhere the cost model's best T")};
  NumberFlag<unsigned> varied{
      "varied", cl::value_desc("seed"),
      cl::desc("Sweep a varied sample of T schedules instead of the best T")};
  Flag<bool> untimed{"untimed",
                     cl::desc("Only list what the sweep would time")};
  Flag<std::string> arch{"arch", cl::value_desc("name"),
                         cl::desc("The architecture to sweep (the card's)")};
  Flag<bool> worker{
      "worker",
      cl::desc("Answer the requests of qgemm-suite on standard input")};
  NumberFlag<unsigned> resumeAt{"resume-at", cl::ReallyHidden};
};
} // namespace

Error BenchTool::checkFlags() const {
  if (top.isGiven() && top == 0)
    return makeInputError("--sweep is 0, but must be at least 1");
  if (top.getNumOccurrences() + study.getNumOccurrences() +
          worker.getNumOccurrences() !=
      1)
    return makeInputError("give one of --sweep, --study and --worker; to time "
                          "a suite, run qgemm-suite");
  if (!top.isGiven() && (file.isGiven() || scheme.isGiven() || arch.isGiven() ||
                         varied.isGiven() || untimed))
    return makeInputError(
        "only --sweep takes a file, --scheme, --arch, --varied or --untimed");
  if (!output.isGiven())
    return Error::success();
  if (!study.isGiven() || output == "-")
    return makeInputError("-o names a file for a study's results; they, and a "
                          "sweep's, always go to standard output");
  return checkOutputPath(output, file);
}

static Expected<std::vector<Subject>> parseSubjects(StringRef names) {
  std::vector<Subject> subjects;
  do {
    auto [name, rest] = names.split(',');
    if (Error error = Subject::parse(name).moveInto(subjects.emplace_back()))
      return error;
    names = rest;
  } while (!names.empty());
  return subjects;
}

Expected<std::vector<Trial>> BenchTool::readTrials() const {
  Expected<std::vector<Subject>> subjects = parseSubjects(scheme);
  if (!subjects)
    return subjects.takeError();
  if (!file.isGiven()) {
    std::vector<Trial> trials;
    for (Subject subject : *subjects)
      append_range(trials, getStandardSuite(subject));
    return trials;
  }
  Expected<std::string> text = readTextFile(file);
  if (!text)
    return text.takeError();
  return parseSuite(*text, file, *subjects);
}

Error BenchTool::save(Expected<std::string> table) const {
  if (!table)
    return table.takeError();
  return output.isGiven() ? writeFile(output, {*table}) : Error::success();
}

/// Only a new process can use the card after a fault, so this one becomes one.
Error BenchTool::resume(size_t next) const {
  if (file.isGiven() && isStream(file))
    return makeRunFailure("a kernel faulted, and going on means reading the "
                          "shapes again; give them in a regular file");
  std::string flag = formatv("--resume-at={0}", next);
  std::vector<char *> arguments{commandLine.front(), flag.data()};
  append_range(arguments, commandLine.drop_front(resumeAt.isGiven() ? 2 : 1));
  arguments.push_back(nullptr);
  execv("/proc/self/exe", arguments.data());
  return makeRunFailure("cannot restart after a kernel faulted: {0}",
                        sys::StrError());
}

Error BenchTool::runSweep(ArrayRef<Trial> shapes) const {
  std::optional<uint64_t> seed;
  if (varied.isGiven())
    seed = varied;
  Expected<std::vector<Trial>> trials = expandTrials(shapes, top, seed);
  if (!trials)
    return trials.takeError();
  if (!resumeAt.isGiven())
    if (Error error = writeFile("-", {sweepHeader}))
      return error;
  if (untimed)
    return listTrials(*trials);
  size_t first = std::min<size_t>(resumeAt, trials->size());
  Expected<SweepOutcome> outcome = sweep(ArrayRef(*trials).drop_front(first));
  if (!outcome)
    return outcome.takeError();
  if (size_t next = first + outcome->finished; next < trials->size())
    return resume(next);
  if (outcome->failures != 0 || resumeAt.isGiven())
    return makeRunFailure("some kernels were wrong or faulted; see the notes");
  return Error::success();
}

Error BenchTool::run() const {
  if (Error error = checkFlags())
    return error;
  if (worker.isGiven())
    return answerRequests();
  if (study.isGiven())
    return save(study == Study::Quantizers ? studyQuantizers()
                                           : studyEndings());
  Expected<std::vector<Trial>> trials = readTrials();
  if (!trials)
    return trials.takeError();
  CompileOptions target = aimAtCard(arch);
  for (Trial &trial : *trials)
    trial.target = target;
  return runSweep(*trials);
}

extern "C" int qgemmBenchMain(int argc, char **argv) {
  removeForeignFlags();
  BenchTool tool(ArrayRef(argv, argc));
  return runTool(
      argc, argv,
      "Sweeps schedules or runs a study on a GPU, and prints CSV. "
      "Without a file, a sweep takes each scheme's standard shapes.\n",
      [&] { return tool.run(); });
}
