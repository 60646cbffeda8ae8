//===- Session.h - A context whose diagnostics become errors ----*- C++ -*-===//

#ifndef QGEMM_LIB_TARGET_SESSION_H
#define QGEMM_LIB_TARGET_SESSION_H

#include "QGemm/QGemm.h"
#include "qgemm/Schedule/Hardware.h"
#include "qgemm/Target/Compiler.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/SourceMgr.h"

namespace qgemm {

class Session {
public:
  Session();

  /// Parses and verifies a module that holds one function, and returns that.
  llvm::Expected<mlir::func::FuncOp> parse(const Source &source);
  /// Cuts that function into kernels, which stand before it if there are
  /// several.
  llvm::Error cut(mlir::func::FuncOp function, bool fuse);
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
};

/// Also checks the other options.
llvm::Expected<Target> getTarget(const CompileOptions &options);

/// Its `qgemm.arch`, or nothing.
std::string getNamedArch(mlir::func::FuncOp function);

std::string print(mlir::Operation *op);

/// The body of `schedule`, as `parseSchedule` takes it.
std::string printSchedule(ScheduleAttr schedule);

} // namespace qgemm

#endif // QGEMM_LIB_TARGET_SESSION_H
