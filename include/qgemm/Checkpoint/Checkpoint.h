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

#include <functional>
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

/// B, its factors and the bias.
struct LoadedWeight {
  StoredWeight operands;
  /// Keep alive what was worked out, and so lies in no file.
  std::vector<std::shared_ptr<const void>> owners;
};

/// What one stored layer gives to one expert's weight.
struct WeightPart : LoadedWeight {
  /// Where an operand comes from.
  struct Source {
    std::string tensor;
    /// Each element has a signed byte, whose value may be too large for it.
    bool isInBytes = false;
    /// Makes its bytes, if those would cost too much to have for a listing.
    std::function<std::vector<uint8_t>()> convert = nullptr;
  };

  std::map<Operand, Source> sources;
  /// Its own rows and blocks, if it is joined to others.
  int64_t rows = 0;
  Format format;
};

struct CheckpointLayer {
  /// Refuses a NaN, an infinity or a code that is out of range in any of its
  /// tensors. It reads them whole, so that all shards of a layer agree.
  llvm::Error checkValues() const;
  /// One of the GEMM's experts, or with 0 its only weight. It lasts no longer
  /// than the layer.
  LoadedWeight loadWeight(int64_t expert) const;

  /// Not packed. Its weights are constant.
  Problem gemm;
  /// Makes the GEMM's A and its scales from the 16-bit input.
  std::optional<Problem> quantizer;
  /// The quantiser's given scale if it has one, which is then A's scale too.
  std::optional<float> inputScale;
  /// The zero point that goes with it.
  int32_t inputZero = 0;
  /// For each of the GEMM's experts, the parts that lie one below another.
  std::vector<std::vector<WeightPart>> parts;
  /// In the stack that the layer comes from, or zero if there is none.
  int64_t storedExperts = 0;
  /// The part of the stored layer that this is.
  Shard shard;
  /// Why activations stay in 16 bits, if the config would quantise them.
  std::string note;
  /// Keeps the files mapped.
  std::shared_ptr<const void> files;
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
  /// The same, with the experts that are stored one by one as their stacks.
  llvm::ArrayRef<std::string> getStackedNames() const;
  /// Those of them that are stacks, however they are stored.
  llvm::ArrayRef<std::string> getStackNames() const;
  bool isQuantized(llvm::StringRef layer) const;
  std::vector<const char *> getTensorNames() const;
  /// Any tensor of the model, such as a norm's weight.
  llvm::Expected<const Tensor *> getTensor(llvm::StringRef name) const;
  /// That of the file which holds it.
  const char *getPath(const Tensor &tensor) const;
  /// The files that were read.
  std::vector<std::string> getPaths() const;

  /// `name` is a layer's or a stack's, or joins several along N, as in
  /// "attn.q_proj+k_proj+v_proj".
  ///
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
