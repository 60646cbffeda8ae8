//===- OptTool.cpp - qgemm-opt --------------------------------------------===//

#include "../../tools/EntryPoints.h"
#include "Backend.h"
#include "qgemm/Target/Pipeline.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int qgemmOptMain(int argc, char **argv) {
  mlir::DialectRegistry registry;
  qgemm::registerDialects(registry);
  qgemm::registerBackendDialects(registry);
  qgemm::registerPasses();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Runs qgemm's passes\n", registry));
}
