//===- Families.h - Each method's reader, and what they share ---*- C++ -*-===//

#ifndef QGEMM_LIB_CHECKPOINT_FAMILIES_H
#define QGEMM_LIB_CHECKPOINT_FAMILIES_H

#include "LayerReader.h"

#include "qgemm/Layout/Upstream.h"

namespace qgemm {

// Each sets the sizes, takes B and its factors, and says what becomes of the
// activations.
llvm::Error readAutoRound(LayerReader &reader);
llvm::Error readAwq(LayerReader &reader);
llvm::Error readBitsandbytes(LayerReader &reader);
llvm::Error readCompressedTensors(LayerReader &reader);
llvm::Error readFbgemm(LayerReader &reader);
llvm::Error readFp8(LayerReader &reader);
llvm::Error readGptq(LayerReader &reader);
llvm::Error readHqq(LayerReader &reader);
llvm::Error readModelOpt(LayerReader &reader);
llvm::Error readMxfp4(LayerReader &reader);
llvm::Error readMxfp8(LayerReader &reader);
llvm::Error readUnquantized(LayerReader &reader);
llvm::Error readW4aFp8(LayerReader &reader);

/// The config's settings, under those that it has for this layer alone.
llvm::Expected<Settings> getLayerSettings(const LayerReader &reader);
/// Refuses a GPTQ or AWQ layer whose writer says that it is not a plain one.
llvm::Error checkIntegerExport(LayerReader &reader, Settings settings);
/// Refuses integer layers' quantised activations, unless they are not wanted.
llvm::Error checkExportedInput(LayerReader &reader, Settings settings);

/// The groups of compressed-tensors' config that may be the layer's. There are
/// several only if they name classes, which no tensor shows.
llvm::Expected<llvm::SmallVector<Settings>>
findGroups(const LayerReader &reader);

/// If `isPlanar`, codes of 3, 5, 6 or 7 bits lie in planes; see `Words`.
llvm::Error takeGptq(LayerReader &reader, Settings settings,
                     upstream::GptqVersion version, bool isPlanar = false);
/// If `isSymmetric`, zeros that are all in the middle are dropped.
llvm::Error takeAwq(LayerReader &reader, Settings settings, bool isSymmetric);
/// The value of all of the layer's zero points, if they have just one. If that
/// is the middle of their range, it makes the codes signed.
std::optional<uint32_t> dropSymmetricZeros(LayerReader &reader);

/// Takes NVFP4's codes from `suffix`, and their block scales.
llvm::Error takeNvfp4Blocks(LayerReader &reader, llvm::StringRef suffix);
/// The same from ".weight_packed", under a global scale that divides.
llvm::Error takePackedNvfp4(LayerReader &reader);
/// The tensors of `codes` and of their exponents, one for each 32 columns.
llvm::Error takeMxfp4(LayerReader &reader, llvm::StringRef codes,
                      llvm::StringRef scales);
llvm::Error takeMxfp8(LayerReader &reader);
/// e4m3 codes, and scales that multiply them under any of their names.
llvm::Error takeFp8(LayerReader &reader, Blocking blocks);
/// The same for a tensor or for each row, as the scales' shape says.
llvm::Error takeFp8Rows(LayerReader &reader);
/// DeepGEMM's cast of the activations, for each row and so many columns.
void setBlockInput(LayerReader &reader, BlockAxis columns, bool powerOfTwo);

} // namespace qgemm

#endif // QGEMM_LIB_CHECKPOINT_FAMILIES_H
