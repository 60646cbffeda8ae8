//===- CheckpointFlags.cpp - The flags that name a stored layer -----------===//

#include "CheckpointFlags.h"

#include "qgemm/Base/Architecture.h"
#include "qgemm/CaseFiles/LayerOperands.h"
#include "qgemm/Compiler/Compiler.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Json.h"

using namespace llvm;
using namespace qgemm;

CheckpointFlags::CheckpointFlags(const ProblemOptions &changes)
    : folder("checkpoint", cl::value_desc("DIR"),
             cl::desc("A model's folder. Without --layer, list its layers")),
      layer("layer", cl::value_desc("name"),
            cl::desc("With --checkpoint: the layer to take")),
      options(optionList, changes) {}

std::string CheckpointFlags::findDependent() const {
  if (const Option *option = options.findGiven())
    return option->spell();
  return layer.isGiven() ? "--layer" : "";
}

Expected<std::pair<Checkpoint, LayerOptions>>
CheckpointFlags::open(StringRef arch, LayerOptions defaults) const {
  Expected<const Architecture *> target = toExpected(findArchitecture(arch));
  if (!target)
    return target.takeError();
  defaults.hasFp8 = (*target)->hasFp8;
  Expected<LayerOptions> resolved = options.resolve(defaults);
  if (!resolved)
    return resolved.takeError();
  Expected<Checkpoint> checkpoint = Checkpoint::open(folder);
  if (!checkpoint)
    return checkpoint.takeError();
  paths = checkpoint->getPaths();
  return std::pair(std::move(*checkpoint), *resolved);
}

static std::string describe(StringRef name, const Checkpoint &checkpoint,
                            const CheckpointLayer &layer, int64_t expert) {
  std::string text =
      formatv("{0}, {1}", name,
              checkpoint.isQuantized(name) ? checkpoint.getMethod().str()
                                           : "not quantised");
  if (layer.storedExperts != 0 && layer.gemm.moeLayout == MoeLayout::None)
    text += formatv(", expert {0} of {1}", expert, layer.storedExperts);
  if (const Shard &shard = layer.shard; shard.count > 1)
    text += formatv(", shard {0} of {1} along {2}", shard.index, shard.count,
                    shard.axis == Shard::Axis::N ? "N" : "K");
  return escapeControls(text);
}

Expected<StoredLayer>
CheckpointFlags::resolve(StringRef arch,
                         std::optional<StringRef> inputs) const {
  StoredLayer stored;
  LayerOptions defaults;
  if (inputs) {
    if (Error error = readActivations(*inputs).moveInto(stored.input))
      return error;
    defaults.input = stored.input->getLayout().type;
  }
  auto opened = open(arch, defaults);
  if (!opened)
    return opened.takeError();
  const auto &[checkpoint, chosen] = *opened;
  if (Error error =
          options.getLayer(checkpoint, layer, chosen).moveInto(stored.layer))
    return error;
  if (stored.layer.storedExperts == 0)
    if (Error error = options.checkWithoutStack("layer " + quote(layer)))
      return error;
  stored.description = describe(layer, checkpoint, stored.layer, chosen.expert);
  return stored;
}

namespace {
/// A model has thousands of layers, but few problems.
class KernelCheck {
public:
  explicit KernelCheck(StringRef arch) { options.arch = arch; }

  /// Why `problem` has no kernel, or nothing.
  std::string findRefusal(const Problem &problem) {
    for (const auto &[known, refusal] : answers)
      if (known == problem)
        return refusal;
    Error error = splitProgram(problem).takeError();
    if (!error && problem.hasGemm)
      error = rankSchedules(problem, options).takeError();
    return answers.emplace_back(problem, toString(std::move(error))).second;
  }

private:
  CompileOptions options;
  std::vector<std::pair<Problem, std::string>> answers;
};
} // namespace

Expected<std::vector<ListedLayer>> CheckpointFlags::list(StringRef arch) const {
  auto opened = open(arch, {.moeLayout = MoeLayout::Masked});
  if (!opened)
    return opened.takeError();
  const auto &[checkpoint, chosen] = *opened;
  if (checkpoint.getStackNames().empty())
    if (Error error = options.checkWithoutStack("the checkpoint"))
      return error;
  KernelCheck check(arch);
  std::vector<ListedLayer> layers;
  for (const std::string &name : options.choosesExperts()
                                     ? checkpoint.getStackedNames()
                                     : checkpoint.getLayerNames()) {
    ListedLayer &listed = layers.emplace_back();
    listed.name = name;
    Expected<CheckpointLayer> found =
        options.getLayer(checkpoint, name, chosen);
    listed.refusal =
        found ? check.findRefusal(found->gemm) : toString(found.takeError());
    if (listed.refusal.empty() && found->quantizer)
      listed.refusal = check.findRefusal(*found->quantizer);
    if (listed.refusal.empty())
      listed.layer = std::move(*found);
    checkpoint.releasePages(name);
  }
  return layers;
}
