//===- Checkpoint.h - The layers of a model on disk -------------*- C++ -*-===//
//
// Describes each layer as a problem, and says where in the mapped files its
// operands lie. Nothing is requantised. docs/checkpoints.md has the formats.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_CHECKPOINT_CHECKPOINT_H
#define QGEMM_CHECKPOINT_CHECKPOINT_H

#include "qgemm/Frontend/Problem.h"
#include "qgemm/Layout/Repack.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace qgemm {

/// One of `count` equal parts of a layer.
struct Shard {
  enum class Axis : uint8_t {
    /// The parts' outputs lie side by side.
    N,
    /// The parts' outputs add up, so only the first has the bias.
    K,
  };

  Axis axis = Axis::N;
  int64_t index = 0;
  int64_t count = 1;
};

struct LayerOptions {
  /// Leaves activations in 16 bits, whatever the config says.
  bool weightOnly = false;
  /// Without FP8 arithmetic, so do FP8 activations.
  bool hasFp8 = true;
  /// F16 or BF16. By default, the model's type.
  std::optional<ElementType> input = std::nullopt;
  Shard shard = {};
  /// Of a stack of experts, takes all unless this is `None`, and then `expert`.
  MoeLayout moeLayout = MoeLayout::None;
  int64_t expert = 0;
};

struct CheckpointLayer {
  /// Refuses a NaN or an infinity in any of its tensors. It reads them whole,
  /// so that all shards of a layer agree.
  llvm::Error checkFinite() const;

  /// Not packed. Its weights are constant.
  Problem gemm;
  /// Makes the GEMM's A and its scales from the 16-bit input.
  std::optional<Problem> quantizer;
  /// The quantiser's given scale if it has one, which is then A's scale too.
  std::optional<float> inputScale;
  /// B, its factors and the bias, for each of the GEMM's experts.
  std::vector<StoredWeight> weights;
  /// The tensor that each of those comes from.
  std::map<Operand, std::string> tensorNames;
  /// In the stack that the layer comes from, or zero if there is none.
  int64_t storedExperts = 0;
  /// The part of the stored layer that this is.
  Shard shard;
  /// Why activations stay in 16 bits, if the config would quantise them.
  std::string note;
  /// Keeps alive what `weights` point to.
  std::vector<std::shared_ptr<const void>> owners;
};

/// Several threads may use one at once.
class Checkpoint {
public:
  /// Reads the config and each file's header. Fails if any is damaged, or if
  /// the config has a key that is neither read nor known to be harmless.
  static llvm::Expected<Checkpoint> open(llvm::StringRef folder);

  /// "gptq", "awq" and so on; empty if the config names none.
  llvm::StringRef getMethod() const;
  /// Supported or not, sorted with numbers in order.
  llvm::ArrayRef<std::string> getLayerNames() const;
  bool isQuantized(llvm::StringRef layer) const;
  /// Whether its tensors have a first axis of experts.
  bool isStack(llvm::StringRef layer) const;
  std::vector<const char *> getTensorNames() const;
  /// Any tensor of the model, such as a norm's weight.
  llvm::Expected<const Tensor *> getTensor(llvm::StringRef name) const;
  /// The files that were read.
  std::vector<std::string> getPaths() const;

  /// Fails if the tensors do not fit the config, or if one would be ignored and
  /// is not known to be harmless. Whether a kernel exists for it is for the
  /// compiler to say.
  llvm::Expected<CheckpointLayer> getLayer(llvm::StringRef name,
                                           const LayerOptions &options) const;

  /// Gives back the memory of a layer's tensors. They stay readable.
  void releasePages(llvm::StringRef layer) const;

private:
  struct State;
  explicit Checkpoint(std::shared_ptr<const State> state)
      : state(std::move(state)) {}

  std::shared_ptr<const State> state;
};

} // namespace qgemm

#endif // QGEMM_CHECKPOINT_CHECKPOINT_H
