//===- Bundles.cpp - Layers from a bundle ---------------------------------===//

#include "CardLayer.h"
#include "Problem.h"

#include "qgemm/Bundle/Bundle.h"

#include <map>

using namespace qgemm;
using namespace qgemm::capi;

struct qgemm_bundle {
  explicit qgemm_bundle(Bundle read) : bundle(std::move(read)) {
    for (const auto &[name, image] : bundle.layers) {
      names.push_back(name.c_str());
      images[name] = &bundle.images[image];
    }
  }

  Result<const LayerImage *> find(std::string_view name) const {
    if (auto found = images.find(name); found != images.end())
      return found->second;
    return refuse("the bundle has no layer '" + std::string(name) + "'");
  }

  /// Shares the kernels of any layer that still has them.
  Outcome load(Gpu &gpu, const LayerImage &image, SharedLayer &layer) const {
    std::scoped_lock lock(mutex);
    std::weak_ptr<const GpuLayer> &known = loaded[{&gpu, &image}];
    layer = known.lock();
    if (layer)
      return {};
    Outcome outcome = loadImage(gpu, image, layer);
    known = layer;
    return outcome;
  }

  const Bundle bundle;
  std::vector<const char *> names;
  std::map<std::string_view, const LayerImage *> images;
  mutable std::mutex mutex;
  mutable std::map<std::pair<Gpu *, const LayerImage *>,
                   std::weak_ptr<const GpuLayer>>
      loaded;
};

qgemm_status qgemm_bundle_open(const char *path, qgemm_bundle **bundle) {
  return guard({{"path", path}, {"bundle", bundle}}, [&]() -> Status {
    Result<Bundle> read = Bundle::read(path);
    if (read.failed())
      return read.getFailure();
    *bundle = new qgemm_bundle(std::move(*read));
    return {};
  });
}

qgemm_status qgemm_bundle_names(const qgemm_bundle *bundle,
                                const char *const **names, size_t *count) {
  return guard({{"bundle", bundle}, {"names", names}, {"count", count}},
               [&]() -> Status {
                 *names = bundle->names.data();
                 *count = bundle->names.size();
                 return {};
               });
}

qgemm_status qgemm_bundle_problem(const qgemm_bundle *bundle, const char *name,
                                  qgemm_problem **problem) {
  return guard({{"bundle", bundle}, {"name", name}, {"problem", problem}},
               [&]() -> Status {
                 Result<const LayerImage *> image = bundle->find(name);
                 if (image.failed())
                   return image.getFailure();
                 *problem = new qgemm_problem((*image)->computation);
                 return {};
               });
}

qgemm_status qgemm_bundle_layer(const qgemm_bundle *bundle, const char *name,
                                int32_t device, qgemm_layer **layer) {
  return guard(
      {{"bundle", bundle}, {"name", name}, {"layer", layer}}, [&]() -> Outcome {
        Result<const LayerImage *> image = bundle->find(name);
        if (image.failed())
          return image.getFailure();
        if (device == QGEMM_SIMULATOR)
          return Outcome::unsupported("the simulator cannot run a bundle's "
                                      "kernels; prepare its problem instead");
        auto load = [&](Gpu &gpu, SharedLayer &loaded) {
          return bundle->load(gpu, **image, loaded);
        };
        return makeCardLayer((*image)->computation, device, load, *layer);
      });
}

void qgemm_bundle_close(qgemm_bundle *bundle) { delete bundle; }
