//===- Version1.cpp - The first format of a bundle ------------------------===//

#include "Version1.h"

#include "Validate.h"

using namespace qgemm;

static bool isPossible(const Problem &problem) {
  GemmSpec gemm = static_cast<const GemmSpec &>(problem);
  if (!problem.hasGemm && (gemm.a.zero || gemm.a.scale || gemm.b.hasGroupIndex))
    return false;
  return isSound(gemm) &&
         (!problem.quantization || isSound(problem.quantization->scale)) &&
         (problem.gate == GatedActivation::None || problem.n % 2 == 0);
}

static void complete(KernelInfo &info, const Signature &signature,
                     int64_t columns) {
  info.signature = signature;
  info.columns = columns;
  if (!info.prologue)
    return;
  auto prologue = std::make_shared<KernelInfo>(*info.prologue);
  complete(*prologue, signature, columns);
  info.prologue = std::move(prologue);
}

static LayerImage convertImage(BundleVersion1::Image old) {
  const Problem &problem = old.problem;
  LayerImage image{
      old.arch, problem, {}, {}, {{{}, std::move(old.kernels), old.ranges}}};
  int64_t columns = problem.getOutputColumns();
  if (problem.hasGemm) {
    image.layouts.push_back(old.layout);
    columns += problem.getPacked().n - problem.n;
  }
  LayerStep &step = image.steps.front();
  Signature signature = image.computation.getPacked();
  for (Buffer buffer : signature.buffers) {
    Operand own = buffer.operand;
    if (own == Operand::Workspace) {
      buffer.operand = withIndex(own, 1);
      image.temporaries.push_back(buffer);
    }
    step.bindings.emplace_back(own, buffer.operand);
  }
  for (KernelImage &kernel : step.kernels)
    complete(kernel.info, signature, columns);
  return image;
}

std::optional<Bundle> BundleVersion1::convert() && {
  Bundle bundle{{}, std::move(layers)};
  for (Image &image : images) {
    if (!isPossible(image.problem))
      return std::nullopt;
    bundle.images.push_back(convertImage(std::move(image)));
  }
  return bundle;
}
