//===- SimulatedLayer.h - A layer on host memory ----------------*- C++ -*-===//

#ifndef QGEMM_LIB_CAPI_SIMULATEDLAYER_H
#define QGEMM_LIB_CAPI_SIMULATEDLAYER_H

#include "qgemm/Jit/LayerCompiler.h"
#include "qgemm/qgemm.h"

namespace qgemm::capi {

/// Plans as for a card, but compiles each kernel when it is first launched.
llvm::Expected<qgemm_layer *> makeSimulatedLayer(const LayerRequest &request);

} // namespace qgemm::capi

#endif // QGEMM_LIB_CAPI_SIMULATEDLAYER_H
