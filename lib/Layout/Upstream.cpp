//===- Upstream.cpp - Other libraries' layouts ----------------------------===//

#include "qgemm/Layout/Upstream.h"

using namespace qgemm;
using Axis = BitLayout::Axis;

static constexpr int64_t byte = 8;
static constexpr int64_t word = 32;

/// Rows of `extent` elements, each filled up to a whole `unit` of bits.
static BitLayout getPaddedRows(int bits, int64_t extent, int64_t unit) {
  return BitLayout::getRowMajor(bits, (extent * bits + unit - 1) / unit * unit);
}

/// Rows of `extent` units, each of which holds several rows' elements.
static BitLayout getStackedRows(int bits, int64_t extent, int64_t unit) {
  return {bits, Axis{{{bits, unit / bits}, {extent * unit}}}, Axis{{{unit}}}};
}

static BitLayout makeSigned(BitLayout layout) {
  layout.offsetBinary = true;
  return layout;
}

BitLayout upstream::getGptqCodes(int bits, int64_t n) {
  return getStackedRows(bits, n, word).transpose();
}

BitLayout upstream::getGptqZeros(int bits, int64_t n, GptqVersion version) {
  BitLayout layout = getPaddedRows(bits, n, word).transpose();
  // One in each element. A zero point of 0 borrows from the next.
  if (version == GptqVersion::V1)
    layout.wordBias = ~uint32_t{0} / ((1U << bits) - 1);
  return layout;
}

BitLayout upstream::getAwqCodes(int64_t n) {
  BitLayout layout = getPaddedRows(4, n, word).transpose();
  // Even channels fill the low half of a word, and odd ones the high half.
  layout.rows = {{{word / 2, 2}, {4, 4}, {word}}};
  return layout;
}

BitLayout upstream::getCompressedTensorsCodes(int bits, int64_t k) {
  return makeSigned(getPaddedRows(bits, k, word));
}

BitLayout upstream::getCompressedTensorsZeros(int bits, int64_t groups) {
  return makeSigned(getStackedRows(bits, groups, word));
}

BitLayout upstream::getE2M1Pairs(int64_t k) {
  return getPaddedRows(4, k, byte);
}

BitLayout upstream::getHqqCodes(int64_t n) {
  return getStackedRows(4, n, byte).transpose();
}

BitLayout upstream::getHqqCheckpointCodes(int bits, int64_t n, int64_t k) {
  if (bits == byte)
    return getPaddedRows(bits, k, byte);
  return {4, Axis{{{k * byte, n / 2}, {-4}}}, Axis{{{byte}}}, /*firstBit=*/4};
}

BitLayout upstream::getTinygemmCodes(int64_t k) {
  BitLayout layout = makeSigned(getPaddedRows(4, k, byte));
  // The high half of a byte comes first.
  layout.firstBit = 4;
  layout.columns = {{{-4, 2}, {byte}}};
  return layout;
}

BitLayout upstream::getTinygemmScales(int64_t n) {
  return {16, Axis{{{word}}}, Axis{{{n * word}}}};
}

BitLayout upstream::getTinygemmOffsets(int64_t n) {
  BitLayout layout = getTinygemmScales(n);
  layout.firstBit = layout.bits;
  return layout;
}

BitLayout upstream::getMarlinCodes(int64_t n) {
  return {8, Axis{{{32 * word, 8}, {word, 8}, {256 * word}}},
          Axis{{{2 * byte, 2}, {8 * word, 4}, {byte, 2}, {4 * n * word}}}};
}

BitLayout upstream::getMarlinScales(int bits) {
  int64_t step = bits;
  return {bits, Axis{{{step, 2}, {8 * step, 4}, {2 * step, 4}, {32 * step}}},
          Axis{{{0}}}};
}

BitLayout upstream::getQServeCodes(int64_t k) {
  constexpr int64_t tile = 512 * byte;
  return {4, Axis{{{64 * byte, 8}, {4 * byte, 2}, {4, 2}, {k / 32 * tile}}},
          Axis{{{byte, 4}, {16 * byte, 4}, {8 * byte, 2}, {tile}}}};
}

BitLayout upstream::getQServeGroups(int64_t n) {
  return {8, Axis{{{4 * byte, 8}, {byte, 4}, {32 * byte}}}, Axis{{{n * byte}}}};
}

BitLayout upstream::getChannelsLast(int bits, int64_t n) {
  return getPaddedRows(bits, n, byte).transpose();
}
