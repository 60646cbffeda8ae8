//===- Session.h - A context whose diagnostics become errors ----*- C++ -*-===//

#ifndef QGEMM_COMPILER_SESSION_H
#define QGEMM_COMPILER_SESSION_H

#include "QGemm/QGemm.h"
#include "qgemm/Compiler/Compiler.h"
#include "qgemm/Schedule/Hardware.h"
#include "qgemm/Transforms/FusionGroup.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/SourceMgr.h"

namespace qgemm {

class Session {
public:
  Session();

  /// Parses and verifies a module that holds one function, forms its maps, and
  /// returns it.
  llvm::Expected<mlir::func::FuncOp> parse(const Source &source);
  /// The same, for a function of one kernel.
  llvm::Expected<FusionGroup> parseKernel(const Source &source);
  /// That kernel's GEMM, to be scheduled. It is an error if it has none.
  llvm::Expected<GemmSpec> parseGemm(const Source &source);
  /// Cuts that function into kernels, which stand before it if there are
  /// several.
  llvm::Error cut(mlir::func::FuncOp function, const FusionOptions &fusion);
  /// `text` is the body of the attribute.
  llvm::Expected<ScheduleAttr> parseSchedule(llvm::StringRef text);

  /// The diagnostics so far.
  llvm::Error takeError();

  mlir::MLIRContext context;
  mlir::OwningOpRef<mlir::ModuleOp> module;

private:
  llvm::SourceMgr sources;
  std::string log;
  llvm::raw_string_ostream logStream{log};
  mlir::SourceMgrDiagnosticHandler handler{sources, &context, logStream};
  /// Set for a source with no name, whose errors have no place.
  std::optional<mlir::ScopedDiagnosticHandler> bare;
};

/// Also checks the other options.
llvm::Expected<Target> getTarget(const CompileOptions &options);

/// `kernel` holds `group`. Its source is left empty.
KernelSummary summarize(mlir::func::FuncOp kernel, FusionGroup &group);

/// Its `qgemm.arch`, or nothing.
std::string getNamedArch(mlir::func::FuncOp function);

std::string print(mlir::Operation *op);

/// The body of `schedule`, as `parseSchedule` takes it.
std::string printSchedule(ScheduleAttr schedule);

} // namespace qgemm

#endif // QGEMM_COMPILER_SESSION_H
