//===- ProblemFlags.h - The ways to name a problem --------------*- C++ -*-===//

#ifndef QGEMM_TOOLS_PROBLEMFLAGS_H
#define QGEMM_TOOLS_PROBLEMFLAGS_H

#include "CheckpointFlags.h"
#include "ExpertFlags.h"
#include "MoeFlags.h"
#include "OptionFlags.h"

#include "qgemm/CaseFiles/CaseFile.h"
#include "qgemm/Compiler/Program.h"
#include "qgemm/Jit/Subject.h"
#include "qgemm/Options/ProblemOptions.h"
#include "qgemm/Tools/Tool.h"

namespace qgemm {

/// A kernel of a request that has a GEMM.
struct GemmStep {
  /// Its index among the program's steps, and its function's name.
  size_t step;
  std::string name;
  TuningSubject subject;
};

/// A problem, however it was named.
struct Request {
  Source source;
  FusionOptions fusion;
  /// The source's kernels, each with its M set.
  Program program;
  /// For each kernel, its experts' live rows; empty with a case file.
  std::vector<std::vector<int64_t>> counts;
  /// For each kernel, the M that suits it: see `CompileOptions::expectedM`.
  std::vector<int64_t> expectedRows;
  std::vector<GemmStep> gemms;
  CompileOptions options;
  /// Set if a case file gave them.
  std::optional<Case> operands;
  /// Set if a checkpoint gave the weight.
  std::optional<StoredLayer> stored;
};

/// The flags that qgemm-compile and qgemm-run have in common.
class ProblemFlags {
public:
  ProblemFlags();

  /// The architecture and the card. A kernel that `runsHere` is scheduled for
  /// this machine's card, whatever its architecture. The flag replaces
  /// `sourceArch`.
  CompileOptions getTarget(bool runsHere = false,
                           llvm::StringRef sourceArch = {}) const;
  /// `seed` draws the live rows, if they are not given. Unless it `keepsFused`,
  /// an epilogue that is faster apart becomes a kernel of its own.
  llvm::Expected<Request> resolve(uint64_t seed = 0, bool runsHere = false,
                                  bool keepsFused = false) const;
  /// There is then no one problem to resolve, but a list of layers.
  bool namesWholeCheckpoint() const {
    return checkpoint.isGiven() && !checkpoint.namesLayer();
  }
  llvm::Expected<std::vector<ListedLayer>> listLayers() const;
  const std::string &getLayerName() const { return checkpoint.getLayerName(); }
  /// Fails if `output` cannot be written, or is a file that was read.
  llvm::Error checkOutput(llvm::StringRef output) const;

private:
  llvm::Error checkCombination() const;
  llvm::Error resolveFile(Request &request) const;
  llvm::Expected<int64_t> getInputWidth(const Scheme &formats) const;
  llvm::Error resolveScheme(Request &request) const;
  /// Cuts the source into kernels, and gives each its rows.
  llvm::Error resolveRows(Request &request, uint64_t seed, bool runsHere,
                          bool keepsFused) const;
  llvm::Error resolveCase(Request &request) const;
  llvm::Error resolveLayer(Request &request) const;

  Flag<std::string> file;
  Flag<std::string> scheme;
  NumberFlag<int64_t> m;
  NumberFlag<int64_t> n;
  NumberFlag<int64_t> k;
  ProblemOptions changes;
  OptionFlags changeFlags = makeFlags(changes);
  ExpertFlags experts;
  MoeFlags moe;
  CheckpointFlags checkpoint{changes};
  Flag<std::string> inputs;
  Flag<std::string> op;
  Flag<std::string> arch;
  Flag<std::string> schedule;
  Flag<bool> noFuse;
};

} // namespace qgemm

#endif // QGEMM_TOOLS_PROBLEMFLAGS_H
