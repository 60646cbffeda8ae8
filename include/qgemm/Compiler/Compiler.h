//===- Compiler.h - From the qgemm dialect to PTX ---------------*- C++ -*-===//
//
// The compiler as its tools see it, free of MLIR's headers. Each compilation
// has its own context, so several can run on different threads. Errors carry
// the diagnostics as text; nothing is printed.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_COMPILER_COMPILER_H
#define QGEMM_COMPILER_COMPILER_H

#include "qgemm/Base/Architecture.h"
#include "qgemm/Formats/Computation.h"
#include "qgemm/Formats/Quantization.h"
#include "qgemm/Frontend/Problem.h"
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

/// What is derived from a function of one kernel.
struct KernelSummary : Computation {
  /// The knobs that the cost model may not choose, as the compiler prints them.
  std::string schedule;
  /// The names of its ops, and after a space those of their bodies.
  std::vector<std::string> ops;
  std::optional<Quantization> quantization;
};

/// Parses and verifies `source`, which is one kernel. `schedule` is as in
/// `CompileOptions`.
llvm::Expected<KernelSummary> summarize(const Source &source,
                                        llvm::StringRef schedule = {});

/// `source` as the compiler prints it. Diagnostics will not point into that.
llvm::Expected<Source> reprint(const Source &source);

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
  std::optional<GpuModel> card = std::nullopt;
};

struct FusionOptions {
  /// Gives each op a kernel of its own.
  bool separate = false;
  /// Gives no GEMM an epilogue.
  bool bareGemms = false;
  /// If set, an epilogue that would be slower at this M is left out.
  std::optional<CompileOptions> costFor = std::nullopt;
};

/// Every schedule that the cost model considers, as text for `CompileOptions`,
/// the one it would choose first.
llvm::Expected<std::vector<std::string>>
rankSchedules(const Source &source, const CompileOptions &options);

/// One kernel, lowered to the thread level.
class Compilation {
public:
  enum class Output : uint8_t { Mlir, Llvm, Ptx };

  /// All the kernels of a function of any number of ops, as one module; or as
  /// `Mlir`, the function with its schedules filled in.
  static llvm::Expected<std::string>
  emitProgram(const Source &source, const CompileOptions &options,
              Output output, const FusionOptions &fusion = {});

  static llvm::Expected<Compilation> create(const Source &source,
                                            const CompileOptions &options);
  Compilation(Compilation &&) noexcept;
  Compilation &operator=(Compilation &&) noexcept;
  ~Compilation();

  const KernelInfo &getKernelInfo() const;
  const Architecture &getArchitecture() const;
  /// What it was scheduled for.
  GpuModel getCard() const;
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

#endif // QGEMM_COMPILER_COMPILER_H
