//===- LayerReader.h - From a layer's tensors to its problem ----*- C++ -*-===//
//
// A family's function names the tensors and their layouts. The reader checks
// each against the layer's sizes, so that no later step reads past one. It
// refuses a layer that has a tensor which the function never asked for.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_CHECKPOINT_LAYERREADER_H
#define QGEMM_LIB_CHECKPOINT_LAYERREADER_H

#include "Config.h"
#include "Patterns.h"
#include "TensorFiles.h"

#include "qgemm/Checkpoint/Checkpoint.h"
#include "qgemm/Frontend/Schemes.h"
#include "qgemm/Support/Error.h"

#include "llvm/ADT/StringSet.h"

namespace qgemm {

/// Tensors are named by what follows the layer's name, such as ".qweight".
class LayerReader {
public:
  using Shape = llvm::SmallVector<int64_t, 4>;
  static constexpr std::array floatTypes{ElementType::F16, ElementType::BF16,
                                         ElementType::F32};
  static constexpr std::array exponentTypes{ElementType::U8, ElementType::E8M0};

  LayerReader(const Config &config, const Patterns &patterns,
              const TensorFiles &files, llvm::StringRef name,
              const LayerOptions &options)
      : config(config), patterns(patterns), name(name), options(options),
        files(files) {}

  bool has(llvm::StringRef suffix) const;
  /// The whole name, quoted for a message.
  std::string spell(llvm::StringRef suffix) const;
  llvm::Expected<const Tensor *> get(llvm::StringRef suffix) const;
  /// Accepts those tensors, if there are any, as not changing the result.
  void ignore(llvm::ArrayRef<llvm::StringRef> suffixes);
  /// The same, but only if all of its bytes are zero.
  void ignoreZeros(llvm::StringRef suffix);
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
  /// Says that `operand`, which was taken as signed bytes, has fewer bits.
  void narrowBytes(Operand operand, int bits);
  /// Takes 4-bit codes that lie two to a byte, the even column lowest.
  llvm::Error takePairs(llvm::StringRef suffix, ElementType codes);
  /// Takes a factor of B that is stored as [row blocks, column blocks].
  llvm::Expected<Scale> takeFactor(Operand operand, llvm::StringRef suffix,
                                   llvm::ArrayRef<ElementType> types,
                                   Blocking blocking);
  /// The same for B's scale. Unsigned bytes are exponents.
  llvm::Error takeScales(llvm::StringRef suffix,
                         llvm::ArrayRef<ElementType> types, Blocking blocking);
  /// The same for [groups, N].
  llvm::Error takeChannelsLastScales(llvm::StringRef suffix, Blocking groups);
  /// Takes the group of each column, unless they are in order anyway.
  llvm::Error takeGroupIndex(llvm::StringRef suffix);
  llvm::Error takeBias(llvm::StringRef suffix);
  void drop(Operand operand) { getPart().operands.erase(operand); }
  /// Puts values that were worked out from a tensor in its place.
  template <typename T>
  void replace(Operand operand, std::vector<T> values, BitLayout layout) {
    auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    getPart().operands[operand] = {
        {reinterpret_cast<const uint8_t *>(owner->data()),
         owner->size() * sizeof(T)},
        std::move(layout)};
    getPart().owners.push_back(owner);
  }
  /// The same for rows of `columns` elements of `bits`, a byte or more each,
  /// which `convert` makes only when the weight is loaded.
  void replaceLater(Operand operand, int bits, int64_t columns,
                    std::function<std::vector<uint8_t>()> convert);
  /// Gives the whole of B an outer scale that comes from that tensor.
  void setOuterScale(llvm::StringRef suffix, float value);

  /// False, with a note, if activations stay in 16 bits although the config
  /// would give them `codes`.
  bool quantizesInput(ElementType codes);
  /// Notes that activations of that FP4 format stay in 16 bits.
  void skipFp4Input(llvm::StringRef format);
  /// The config's `key` quantises activations in a way that we cannot.
  llvm::Error needWeightOnly(llvm::StringRef key);
  /// Quantises activations by their own extremes, or by a stored scale.
  void setDynamicInput(Quantization how, Blocking blocking);
  /// To e4m3, under a power of two for each 32 columns.
  void setMxInput();
  llvm::Error setStaticInput(ElementType codes, llvm::StringRef suffix);
  /// Gives a static input the zero point in that tensor.
  llvm::Error setStaticZero(llvm::StringRef suffix);

  Problem &getProduct() { return layer.gemm; }
  Format &getFormat() { return layer.gemm.b; }
  /// The first expert's, if there are several.
  StoredMatrix &getMatrix(Operand operand) {
    return getPart().operands.at(operand);
  }
  /// Says that the layer is a stack. Comes before any operand is taken.
  llvm::Error setExperts(int64_t count);
  bool isStack() const { return layer.storedExperts != 0; }

  /// Chooses among a stack's experts, and adds the activations.
  llvm::Expected<CheckpointLayer> finish();

  const Config &config;
  const Patterns &patterns;
  const llvm::StringRef name;

private:
  WeightPart &getPart() { return layer.parts.front().front(); }
  ElementType getInputType() const;
  llvm::Error checkAllUsed();

  const LayerOptions &options;
  const TensorFiles &files;
  CheckpointLayer layer;
  std::optional<Quantization> inputQuantization;
  /// The suffixes that were read or ignored.
  mutable llvm::StringSet<> used;
};

} // namespace qgemm

#endif // QGEMM_LIB_CHECKPOINT_LAYERREADER_H
