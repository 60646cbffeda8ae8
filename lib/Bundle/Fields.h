//===- Fields.h - The names that a bundle stores things under ---*- C++ -*-===//
//
// Released names never change, and a field that is added later must be
// optional. Each struct is taken apart whole, so a new member does not compile
// until it is stored.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_BUNDLE_FIELDS_H
#define QGEMM_LIB_BUNDLE_FIELDS_H

#include "qgemm/Bundle/Bundle.h"

namespace qgemm::fields {

/// For a value that its enum does not have, these return no name.
inline std::string_view getWord(ElementType type) {
  return type <= ElementType::I64 ? getName(type) : "";
}

inline std::string_view getWord(Operand operand) {
  return static_cast<size_t>(operand) < operandKinds ? getName(operand) : "";
}

inline std::string_view getWord(Grouping grouping) {
  switch (grouping) {
  case Grouping::None:
    return "none";
  case Grouping::Contiguous:
    return "contiguous";
  case Grouping::Masked:
    return "masked";
  }
  return {};
}

inline std::string_view getWord(Gate gate) {
  switch (gate) {
  case Gate::None:
    return "none";
  case Gate::Silu:
    return "silu";
  case Gate::RoundedSilu:
    return "rounded_silu";
  }
  return {};
}

inline std::string_view getWord(Recipe recipe) {
  switch (recipe) {
  case Recipe::InverseScale:
    return "inverse_scale";
  case Recipe::InverseAmax:
    return "inverse_amax";
  case Recipe::Ratio:
    return "ratio";
  case Recipe::Divide:
    return "divide";
  }
  return {};
}

inline std::string_view getWord(ScaleLayout layout) {
  switch (layout) {
  case ScaleLayout::Plain:
    return "plain";
  case ScaleLayout::Packed:
    return "packed";
  case ScaleLayout::Swizzled:
    return "swizzled";
  }
  return {};
}

inline std::string_view getWord(KernelParameter::Kind kind) {
  switch (kind) {
  case KernelParameter::Kind::Rows:
    return "rows";
  case KernelParameter::Kind::Address:
    return "address";
  case KernelParameter::Kind::RowStride:
    return "row_stride";
  case KernelParameter::Kind::PlaneStride:
    return "plane_stride";
  case KernelParameter::Kind::TensorMap:
    return "tensor_map";
  case KernelParameter::Kind::Scratch:
    return "scratch";
  }
  return {};
}

/// One description serves a writer's const value, and a reader's mutable one.
template <typename Given, typename T>
concept Like = std::same_as<std::remove_const_t<Given>, T>;

void describe(auto &field, Like<BlockAxis> auto &axis) {
  auto &[size, origin] = axis;
  field("size", size);
  field("origin", origin);
}

void describe(auto &field, Like<Scale> auto &scale) {
  auto &[type, blocking] = scale;
  auto &[rows, columns, columnMajor] = blocking;
  field("type", type);
  field("rows", rows);
  field("columns", columns);
  field("column_major", columnMajor);
}

void describe(auto &field, Like<Format> auto &format) {
  auto &[codes, scale, outerScale, zero, offset, hasGroupIndex, sums,
         groupCount] = format;
  field("codes", codes);
  field("scale", scale);
  field("outer_scale", outerScale);
  field("zero", zero);
  field("offset", offset);
  field("has_group_index", hasGroupIndex);
  field("sums", sums);
  field.unlessZero("group_count", groupCount);
}

void describe(auto &field, Like<Quantization> auto &quantization) {
  auto &[codes, scale, hasGivenScale, sums, recipe, layout, powerOfTwo,
         tiesAway, floor, sumsCodes] = quantization;
  field("codes", codes);
  field("scale", scale);
  field("has_given_scale", hasGivenScale);
  field("sums", sums);
  field("recipe", recipe);
  field("layout", layout);
  field("power_of_two", powerOfTwo);
  field("ties_away", tiesAway);
  field("floor", floor);
  field.unlessZero("sums_codes", sumsCodes);
}

void describe(auto &field, Like<Problem> auto &problem) {
  // A layer's problem is never packed.
  auto &[n, k, a, b, bias, output, fastAccumulation, batchInvariant,
         constantWeights, transposed, packed, gaps, multiplies, gate,
         quantization, grouping, experts, alignments] = problem;
  field("n", n);
  field("k", k);
  field("a", a);
  field("b", b);
  field("bias", bias);
  field("output", output);
  field("fast_accumulation", fastAccumulation);
  field("batch_invariant", batchInvariant);
  field("constant_weights", constantWeights);
  field("transposed", transposed);
  field("multiplies", multiplies);
  field("gate", gate);
  field("quantization", quantization);
  field("grouping", grouping);
  field("experts", experts);
  for (size_t index = 0; index < operandKinds; ++index)
    field.unlessZero("align_" +
                         std::string(getName(static_cast<Operand>(index))),
                     alignments[index]);
}

void describe(auto &field, Like<KernelParameter> auto &parameter) {
  auto &[kind, operand, boxRows, boxColumns, swizzle] = parameter;
  field("kind", kind);
  field("operand", operand);
  field.unlessZero("box_rows", boxRows);
  field.unlessZero("box_columns", boxColumns);
  field.unlessZero("swizzle", swizzle);
}

void describe(auto &field, Like<KernelInfo> auto &info) {
  // The problem is the layer's, packed.
  auto &[name, problem, parameters, threads, sharedBytes, clusterSize, workRows,
         workColumns, persistent, blocksPerSm, overlaps, splits, scratchBytes,
         prologue] = info;
  field("name", name);
  field("parameter", parameters);
  field("threads", threads);
  field("shared_bytes", sharedBytes);
  field("cluster_size", clusterSize);
  field("work_rows", workRows);
  field("work_columns", workColumns);
  field("persistent", persistent);
  field("blocks_per_sm", blocksPerSm);
  field("overlaps", overlaps);
  field("splits", splits);
  field.unlessZero("scratch_bytes", scratchBytes);
  field("prologue", prologue);
}

void describe(auto &field, Like<KernelImage> auto &kernel) {
  auto &[info, cubin, capability, ptx] = kernel;
  field("launch", info);
  field("cubin", cubin);
  field("capability", capability);
  field("ptx", ptx);
}

void describe(auto &field, Like<RowRanges::value_type> auto &range) {
  field("most_rows", range.first);
  field("kernel", range.second);
}

void describe(auto &field, Like<LayerImage> auto &image) {
  auto &[arch, problem, layout, kernels, ranges] = image;
  field("arch", arch);
  field("problem", problem);
  field("layout", layout);
  field("kernel", kernels);
  field("range", ranges);
}

void describe(auto &field, Like<Bundle::Layer> auto &layer) {
  auto &[name, image] = layer;
  field("name", name);
  field("image", image);
}

void describe(auto &field, Like<Bundle> auto &bundle) {
  auto &[images, layers] = bundle;
  field("image", images);
  field("layer", layers);
}

} // namespace qgemm::fields

#endif // QGEMM_LIB_BUNDLE_FIELDS_H
