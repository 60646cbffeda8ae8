//===- CompileTime.cpp - How long a kernel takes to compile ---------------===//
//
// Takes each shape of a scheme's standard suite from IR to a cubin, on one
// thread, and prints the median and the longest time of each step. The scheme
// is the one argument, or fp8-block. It needs no GPU.
//
//===----------------------------------------------------------------------===//

#include "Suite.h"

#include "qgemm/Compiler/Assembler.h"
#include "qgemm/Compiler/Compiler.h"

#include "llvm/Support/FormatVariadic.h"

#include <chrono>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;
using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

static void print(StringRef step, std::vector<Milliseconds> &times) {
  llvm::sort(times);
  outs() << formatv("{0,-22} median {1,4:F0} ms, longest {2,4:F0} ms\n", step,
                    times[times.size() / 2].count(), times.back().count());
}

int main(int argc, char **argv) {
  ExitOnError unwrap("error: ");
  Subject subject = unwrap(Subject::parse(argc > 1 ? argv[1] : "fp8-block"));
  std::vector<Milliseconds> lowering;
  std::vector<Milliseconds> emitting;
  std::vector<Milliseconds> assembling;
  std::vector<Milliseconds> total;
  for (const Trial &trial : getStandardSuite(subject)) {
    Source source = unwrap(reprint(trial.getProblem()));
    Clock::time_point start = Clock::now();
    Compilation compilation =
        unwrap(Compilation::create(source, trial.getOptions()));
    Clock::time_point lowered = Clock::now();
    std::string ptx = unwrap(compilation.emitPtx());
    Clock::time_point emitted = Clock::now();
    unwrap(assemble(ptx));
    Clock::time_point assembled = Clock::now();

    lowering.emplace_back(lowered - start);
    emitting.emplace_back(emitted - lowered);
    assembling.emplace_back(assembled - emitted);
    total.emplace_back(assembled - start);
  }
  print("IR to qthread", lowering);
  print("qthread to PTX", emitting);
  print("PTX to cubin", assembling);
  print("IR to cubin", total);
}
