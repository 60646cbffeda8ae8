//===- Compiler.h - From the qgemm dialect to PTX ---------------*- C++ -*-===//
//
// The compiler as its tools see it, free of MLIR's headers. Each compilation
// has its own context, so several can run on different threads. Errors carry
// the diagnostics as text; nothing is printed.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_TARGET_COMPILER_H
#define QGEMM_TARGET_COMPILER_H

#include "qgemm/Formats/Problem.h"
#include "qgemm/Runtime/Architecture.h"
#include "qgemm/Runtime/KernelInfo.h"

#include "llvm/Support/Error.h"

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace mlir {
class Operation;
} // namespace mlir

namespace qgemm {

/// A module in the `qgemm` dialect. `name` appears in diagnostics.
struct Source {
  std::string name;
  std::string text;
};

/// Writes `problem` in the dialect, with any `arch` as its `qgemm.arch`. Fails
/// if it does not verify.
llvm::Expected<Source> writeSource(const Problem &problem,
                                   llvm::StringRef arch = {});
/// The same, though what follows the product may need kernels of its own.
llvm::Expected<Source> writeProgram(const Problem &problem);
/// `quantizer`, and `product` with its codes and scales as A's.
llvm::Expected<Source> writeProgram(const Problem &quantizer,
                                    const Problem &product);

struct SourceSummary {
  Problem problem;
  /// Set if the source's types fix M.
  std::optional<int64_t> m;
  /// The function's name.
  std::string name;
  /// The knobs that the cost model may not choose, as the compiler prints them.
  std::string schedule;
  /// The function's `qgemm.arch`, or nothing.
  std::string arch;
};

/// Parses and verifies `source`, which is one kernel, and says what it
/// computes. `schedule` is as in `CompileOptions`.
llvm::Expected<SourceSummary> summarize(const Source &source,
                                        llvm::StringRef schedule = {});

struct CompileOptions {
  /// Replaces the source's `qgemm.arch`.
  std::string arch{getDefaultArchitecture().name};
  /// The M that the schedule is chosen for. The kernel is correct for any M.
  /// With masked rows, it is the live rows of each expert.
  int64_t expectedM = 4096;
  /// The body of a `#qgemm.schedule`, such as "tile = [128, 128, 128]". It
  /// replaces the source's; when both are empty the cost model chooses.
  std::string schedule;
  /// Off, that pass is skipped, to show the error that it prevents.
  bool twoLevelAccumulation = true;
  /// Replace even `schedule`, in the kernels whose functions have these names.
  std::map<std::string, std::string> kernelSchedules{};
  /// The card to choose for, if not the architecture's typical one.
  std::optional<Card> card = std::nullopt;
};

/// Every schedule that the cost model considers, as text for `CompileOptions`,
/// the one it would choose first.
llvm::Expected<std::vector<std::string>>
rankSchedules(const Problem &problem, const CompileOptions &options);

/// One kernel, lowered to the thread level.
class Compilation {
public:
  enum class Output : uint8_t { Mlir, Llvm, Ptx };

  /// All the kernels of a function of any number of ops, as one module; or as
  /// `Mlir`, the function with its schedules filled in.
  static llvm::Expected<std::string> emitProgram(const Source &source,
                                                 const CompileOptions &options,
                                                 Output output,
                                                 bool fuse = true);

  static llvm::Expected<Compilation> create(const Source &source,
                                            const CompileOptions &options);
  Compilation(Compilation &&) noexcept;
  Compilation &operator=(Compilation &&) noexcept;
  ~Compilation();

  const KernelInfo &getKernelInfo() const;
  const Architecture &getArchitecture() const;
  /// What it was scheduled for.
  Card getCard() const;
  /// The complete schedule, as text for `CompileOptions`; empty without a
  /// product.
  const std::string &getSchedule() const;
  /// The `func.func` of `qthread` ops that becomes the PTX.
  mlir::Operation *getThreadKernel() const;
  /// Likewise for the kernel's prologue; null if it has none.
  mlir::Operation *getThreadPrologue() const;

  llvm::Expected<std::string> emitPtx() const;

private:
  struct State;
  explicit Compilation(std::unique_ptr<State> state);
  std::unique_ptr<State> state;
};

} // namespace qgemm

#endif // QGEMM_TARGET_COMPILER_H
