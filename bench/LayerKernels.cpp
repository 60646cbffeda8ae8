//===- LayerKernels.cpp - Kernels as users get them -----------------------===//

#include "LayerKernels.h"

#include "llvm/Support/Parallel.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

LayerKernels::Layer LayerKernels::getLayer(const Use &use) {
  Shape shape = use.trial.shape;
  shape.m = 0;
  return {use.trial.subject, shape, use.batchInvariant, use.trial.target.arch};
}

void LayerKernels::plan(ArrayRef<Use> uses) {
  std::vector<Planned *> added;
  for (const Use &use : uses) {
    auto [place, isNew] = layers.try_emplace(getLayer(use));
    if (!isNew)
      continue;
    Planned *layer = added.emplace_back(&place->second);
    layer->problem = use.trial.getProblem();
    layer->problem.batchInvariant = use.batchInvariant;
    layer->options = use.trial.target;
  }
  parallelForEach(added, [](Planned *layer) {
    if (Error error =
            planKernels(layer->problem, layer->options).moveInto(layer->plan))
      layer->refusal.failure = toString(std::move(error));
  });
}

void LayerKernels::compile(ArrayRef<Use> uses) {
  plan(uses);
  std::vector<KernelQueue::Job> jobs;
  std::vector<KernelQueue::Entry *> added;
  for (const Use &use : uses) {
    Planned &layer = layers.at(getLayer(use));
    if (layer.plan.schedules.empty())
      continue;
    const std::string &schedule =
        layer.plan.getSchedule(use.trial.getOptions().expectedM);
    if (auto [place, isNew] = layer.kernels.try_emplace(schedule); isNew) {
      jobs.push_back({layer.problem, layer.options});
      jobs.back().options.schedule = schedule;
      added.push_back(&place->second);
    }
  }
  KernelQueue queue(jobs);
  for (auto [index, entry] : enumerate(added))
    *entry = queue.get(index);
}

const KernelQueue::Entry &LayerKernels::get(const Use &use) {
  compile(use);
  const Planned &layer = layers.at(getLayer(use));
  if (layer.plan.schedules.empty())
    return layer.refusal;
  return layer.kernels.at(
      layer.plan.getSchedule(use.trial.getOptions().expectedM));
}
