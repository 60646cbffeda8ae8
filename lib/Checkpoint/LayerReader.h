//===- LayerReader.h - From a layer's tensors to its problem ----*- C++ -*-===//
//
// A family's function names the tensors and their layouts. The reader checks
// each against the layer's sizes, so that no later step reads past one.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_CHECKPOINT_LAYERREADER_H
#define QGEMM_LIB_CHECKPOINT_LAYERREADER_H

#include "Config.h"
#include "Patterns.h"
#include "TensorFiles.h"

#include "qgemm/Checkpoint/Checkpoint.h"
#include "qgemm/Formats/Schemes.h"
#include "qgemm/Support/Error.h"

namespace qgemm {

/// Tensors are named by what follows the layer's name, such as ".qweight".
class LayerReader {
public:
  using Shape = llvm::SmallVector<int64_t, 4>;
  static constexpr std::array floatTypes{ElementType::F16, ElementType::BF16,
                                         ElementType::F32};

  LayerReader(const Config &config, const Patterns &patterns,
              const TensorFiles &files, llvm::StringRef name,
              const LayerOptions &options)
      : config(config), patterns(patterns), name(name), options(options),
        files(files) {}

  bool has(llvm::StringRef suffix) const;
  /// The whole name, quoted for a message.
  std::string spell(llvm::StringRef suffix) const;
  llvm::Expected<const Tensor *> get(llvm::StringRef suffix) const;
  /// Refuses another rank, and an extent of zero or past `maxExtent`.
  llvm::Expected<Shape> getShape(llvm::StringRef suffix, size_t rank = 2) const;
  /// Its type, if that is one of `types` and its shape is one of `shapes`.
  llvm::Expected<ElementType> check(llvm::StringRef suffix,
                                    llvm::ArrayRef<ElementType> types,
                                    llvm::ArrayRef<Shape> shapes) const;
  /// The `count` values of a small tensor of integers.
  llvm::Expected<Shape> readIntegers(llvm::StringRef suffix,
                                     int64_t count) const;
  /// One float that is finite and above zero.
  llvm::Expected<float> readScale(llvm::StringRef suffix) const;

  /// Comes before any operand is taken.
  llvm::Error setSizes(int64_t n, int64_t k, ElementType codes);
  /// As `check`, and makes the tensor `operand`. Without a `layout` it is plain
  /// rows. A stack has a first axis of experts, which `shapes` leave out.
  llvm::Expected<ElementType>
  take(Operand operand, llvm::StringRef suffix,
       llvm::ArrayRef<ElementType> types, llvm::ArrayRef<Shape> shapes,
       std::optional<BitLayout> layout = std::nullopt);
  /// Takes ".weight", with an element of one of `types` for each code.
  llvm::Error takePlainCodes(llvm::ArrayRef<ElementType> types);
  /// Takes a factor of B that is stored as [row blocks, column blocks].
  llvm::Expected<Scale> takeFactor(Operand operand, llvm::StringRef suffix,
                                   llvm::ArrayRef<ElementType> types,
                                   Blocking blocking);
  /// The same for [groups, N].
  llvm::Error takeChannelsLastScales(llvm::StringRef suffix, Blocking groups);
  /// Takes the group of each column, unless they are in order anyway.
  llvm::Error takeGroupIndex(llvm::StringRef suffix);
  llvm::Error takeBias(llvm::StringRef suffix);
  /// Gives the whole of B an outer scale that comes from that tensor.
  void setOuterScale(llvm::StringRef suffix, float value);

  /// False, with a note, if activations stay in 16 bits although the config
  /// would give them `codes`.
  bool quantizesInput(ElementType codes);
  /// Quantises activations by their own extremes, or by a stored scale.
  void setDynamicInput(Quantization how, Blocking blocking);
  llvm::Error setStaticInput(ElementType codes, llvm::StringRef suffix);

  Problem &getProduct() { return layer.product; }
  Format &getFormat() { return layer.product.b; }
  /// The first expert's, if there are several.
  StoredMatrix &getMatrix(Operand operand) {
    return layer.weights.front().at(operand);
  }
  /// Says that the layer is a stack. Comes before any operand is taken.
  llvm::Error setExperts(int64_t count);

  /// Applies the options to what was taken.
  llvm::Expected<CheckpointLayer> finish();

  const Config &config;
  const Patterns &patterns;
  const llvm::StringRef name;

private:
  ElementType getInputType() const;

  const LayerOptions &options;
  const TensorFiles &files;
  CheckpointLayer layer;
  std::optional<Quantization> inputQuantization;
};

// Each family's function sets the sizes, and takes B and its factors.
llvm::Error readAwq(LayerReader &reader);
llvm::Error readCompressedTensors(LayerReader &reader);
llvm::Error readFp8(LayerReader &reader);
llvm::Error readGptq(LayerReader &reader);
llvm::Error readHqq(LayerReader &reader);
llvm::Error readModelOpt(LayerReader &reader);
llvm::Error readMxfp4(LayerReader &reader);
llvm::Error readUnquantized(LayerReader &reader);

/// Takes NVFP4's codes from `suffix`, and their block scales.
llvm::Error takeNvfp4Blocks(LayerReader &reader, llvm::StringRef suffix);

/// Narrows the product and the weights of `layer` to one part.
llvm::Error takeShard(CheckpointLayer &layer, const Shard &shard);

} // namespace qgemm

#endif // QGEMM_LIB_CHECKPOINT_LAYERREADER_H
