//===- Checkpoint.cpp - Layers from a model on disk -----------------------===//

#include "Errors.h"
#include "Problem.h"
#include "Weights.h"

#include "qgemm/Base/Architecture.h"
#include "qgemm/Checkpoint/CheckpointOptions.h"
#include "qgemm/Jit/LayerCompiler.h"
#include "qgemm/Layout/NamedLayouts.h"

#include "llvm/ADT/ScopeExit.h"

#include <mutex>
#include <set>

using namespace qgemm;
using namespace qgemm::capi;
using llvm::Error;
using llvm::Expected;

struct qgemm_checkpoint {
  explicit qgemm_checkpoint(Checkpoint opened) : checkpoint(std::move(opened)) {
    for (const std::string &name : checkpoint.getLayerNames()) {
      names.push_back(name.c_str());
      if (checkpoint.isQuantized(name))
        quantizedNames.push_back(name.c_str());
    }
    for (const std::string &name : checkpoint.getStackNames())
      stackNames.push_back(name.c_str());
  }

  /// Refuses one that has no kernels. With `hasProblem`, the
  /// caller's problem says what is wanted, so the options may be a whole
  /// bundle's, and choose among experts that this layer lacks.
  Outcome getLayer(const char *name, const char *const *texts, bool hasProblem,
                   CheckpointLayer &layer) const;

  const Checkpoint checkpoint;
  std::vector<const char *> names;
  std::vector<const char *> quantizedNames;
  std::vector<const char *> stackNames;
  const std::vector<const char *> tensorNames = checkpoint.getTensorNames();
  /// Those that callers hold.
  mutable std::set<std::string> notes;
  mutable std::mutex notesMutex;
};

Outcome qgemm_checkpoint::getLayer(const char *name, const char *const *texts,
                                   bool hasProblem,
                                   CheckpointLayer &layer) const {
  ProblemOptions changes;
  CheckpointOptions options(changes, changes);
  TextOption arch(changes, "arch", "name");
  if (Status status = setOptions(changes, texts); status.failed())
    return status;
  LayerOptions defaults;
  if (arch.isGiven()) {
    Result<const Architecture *> target = findArchitecture(arch.getValue());
    if (target.failed())
      return target.getFailure();
    defaults.hasFp8 = (*target)->hasFp8;
  }
  Expected<LayerOptions> chosen = options.resolve(defaults, &arch);
  if (!chosen)
    return toStatus(chosen.takeError());
  if (Error error = options.getLayer(checkpoint, name, *chosen).moveInto(layer))
    return toStatus(std::move(error));
  if (layer.storedExperts == 0 && !hasProblem)
    if (Error error = options.checkWithoutStack("layer " + quote(name)))
      return toStatus(std::move(error));
  Error error = readLayer(layer.gemm).takeError();
  if (!error && layer.quantizer)
    error = readLayer(*layer.quantizer).takeError();
  if (error)
    return Outcome::unsupported("layer " + quote(name) + ": " +
                                toString(std::move(error)));
  return {};
}

qgemm_status qgemm_checkpoint_open(const char *folder,
                                   qgemm_checkpoint **checkpoint) {
  return guard({{"folder", folder}, {"checkpoint", checkpoint}}, [&] {
    Expected<Checkpoint> opened = Checkpoint::open(folder);
    if (opened)
      *checkpoint = new qgemm_checkpoint(std::move(*opened));
    return toStatus(opened.takeError());
  });
}

qgemm_status qgemm_checkpoint_names(const qgemm_checkpoint *checkpoint,
                                    int32_t which, const char *const **names,
                                    size_t *count) {
  return guard({{"checkpoint", checkpoint}, {"names", names}, {"count", count}},
               [&]() -> Status {
                 if (which < QGEMM_ALL_LAYERS || which > QGEMM_STACKS)
                   return refuse("there is no set of layers " +
                                 std::to_string(which));
                 const std::vector<const char *> &list = *std::array{
                     &checkpoint->names, &checkpoint->quantizedNames,
                     &checkpoint->tensorNames, &checkpoint->stackNames}[which];
                 *names = list.data();
                 *count = list.size();
                 return {};
               });
}

qgemm_status qgemm_checkpoint_problem(const qgemm_checkpoint *checkpoint,
                                      const char *name,
                                      const char *const *options,
                                      qgemm_problem **product,
                                      qgemm_problem **quantizer, float *scale) {
  return guard(
      {{"checkpoint", checkpoint},
       {"name", name},
       {"product", product},
       {"quantizer", quantizer},
       {"scale", scale}},
      [&]() -> Outcome {
        CheckpointLayer layer;
        if (Outcome outcome = checkpoint->getLayer(name, options,
                                                   /*hasProblem=*/false, layer);
            outcome.failed())
          return outcome;
        auto made =
            std::make_unique<qgemm_problem>(cantFail(readLayer(layer.gemm)));
        *quantizer =
            layer.quantizer
                ? new qgemm_problem(cantFail(readLayer(*layer.quantizer)))
                : nullptr;
        *product = made.release();
        *scale = layer.inputScale.value_or(0);
        return {};
      });
}

qgemm_status qgemm_checkpoint_activations(const qgemm_checkpoint *checkpoint,
                                          const char *name,
                                          const char *const *options,
                                          qgemm_activations *activations) {
  return guard(
      {{"checkpoint", checkpoint},
       {"name", name},
       {"activations", activations}},
      [&]() -> Outcome {
        CheckpointLayer layer;
        if (Outcome outcome = checkpoint->getLayer(name, options,
                                                   /*hasProblem=*/false, layer);
            outcome.failed())
          return outcome;
        std::scoped_lock lock(checkpoint->notesMutex);
        *activations = {layer.inputScale.value_or(0), layer.gemm.a.zero ? 1 : 0,
                        layer.inputZero,
                        checkpoint->notes.insert(layer.note).first->c_str()};
        return {};
      });
}

/// What `product` would misread of a weight that was packed for `stored`.
static std::string findMisfit(const GemmSpec &stored,
                              const Computation &given) {
  if (!given.getGemm() || given.getGemm()->transposed)
    return "is no forward GEMM";
  const GemmSpec &product = *given.getGemm();
  if (product.n != stored.n || product.k != stored.k)
    return "has another size; see the option 'shard'";
  if (product.experts != stored.experts)
    return "has other experts; see the option 'all-experts'";
  if (getPackedLayout(product) != getPackedLayout(stored))
    return "has other activations; see the options 'arch' and 'weight-only'";
  if (product.getPacked().b != stored.getPacked().b ||
      product.bias != stored.bias)
    return "has other types, groups or bias";
  return {};
}

qgemm_status qgemm_checkpoint_pack(const qgemm_checkpoint *checkpoint,
                                   const char *name, const char *const *options,
                                   const qgemm_problem *product,
                                   const qgemm_buffer *targets,
                                   size_t target_count, void *stream) {
  return guard(
      {{"checkpoint", checkpoint},
       {"name", name},
       {"product", product},
       {"targets", targets, target_count}},
      [&]() -> Outcome {
        if (target_count > operandRoles)
          return refuse("there are more buffers than operands");
        CheckpointLayer layer;
        if (Outcome outcome =
                checkpoint->getLayer(name, options, /*hasProblem=*/true, layer);
            outcome.failed())
          return outcome;
        if (std::string misfit = findMisfit(layer.gemm, product->computation);
            !misfit.empty())
          return refuse("the problem does not fit layer " + quote(name) +
                        ": it " + misfit);
        llvm::scope_exit release(
            [&] { checkpoint->checkpoint.releasePages(name); });
        if (Error error = layer.checkValues())
          return toStatus(std::move(error));
        for (int64_t expert = 0; expert < layer.gemm.experts; ++expert)
          if (Status status = packInto(*product->computation.getGemm(), expert,
                                       layer.loadWeight(expert).operands,
                                       {targets, target_count}, stream);
              status.failed())
            return status;
        return {};
      });
}

qgemm_status qgemm_checkpoint_tensor(const qgemm_checkpoint *checkpoint,
                                     const char *name, qgemm_tensor *tensor) {
  return guard({{"checkpoint", checkpoint}, {"name", name}, {"tensor", tensor}},
               [&]() -> Status {
                 Expected<const Tensor *> found =
                     checkpoint->checkpoint.getTensor(name);
                 if (!found)
                   return toStatus(found.takeError());
                 const auto &[dtype, shape, bytes] = **found;
                 *tensor = {dtype.c_str(), shape.data(), shape.size(),
                            bytes.begin(), bytes.size()};
                 return {};
               });
}

qgemm_status qgemm_checkpoint_file(const qgemm_checkpoint *checkpoint,
                                   const char *name, const char **path) {
  return guard({{"checkpoint", checkpoint}, {"name", name}, {"path", path}},
               [&]() -> Status {
                 Expected<const Tensor *> found =
                     checkpoint->checkpoint.getTensor(name);
                 if (!found)
                   return toStatus(found.takeError());
                 *path = checkpoint->checkpoint.getPath(**found);
                 return {};
               });
}

void qgemm_checkpoint_close(qgemm_checkpoint *checkpoint) { delete checkpoint; }
