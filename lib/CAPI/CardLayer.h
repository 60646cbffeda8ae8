//===- CardLayer.h - A layer on one card or several -------------*- C++ -*-===//

#ifndef QGEMM_LIB_CAPI_CARDLAYER_H
#define QGEMM_LIB_CAPI_CARDLAYER_H

#include "Boundary.h"

#include "qgemm/Runtime/GpuLayer.h"

namespace qgemm::capi {

using SharedLayer = std::shared_ptr<const GpuLayer>;

Outcome loadImage(Gpu &gpu, const LayerImage &image, SharedLayer &loaded);

/// Makes a layer of what `load` puts on each card that `device` names.
Outcome makeCardLayer(const Computation &computation, int32_t device,
                      const std::function<Outcome(Gpu &, SharedLayer &)> &load,
                      qgemm_layer *&layer);

} // namespace qgemm::capi

#endif // QGEMM_LIB_CAPI_CARDLAYER_H
