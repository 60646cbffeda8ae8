//===- Fields.h - The names that a bundle stores things under ---*- C++ -*-===//
//
// Released names never change, and a field that is added later must be
// optional. Each struct is taken apart whole, so a new member does not compile
// until it is stored.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_LIB_BUNDLE_FIELDS_H
#define QGEMM_LIB_BUNDLE_FIELDS_H

#include "Version1.h"
#include "qgemm/Bundle/Bundle.h"

namespace qgemm::fields {

/// For a value that its enum does not have, these return no name.
inline std::string_view getWord(ElementType type) {
  return type <= ElementType::I64 ? getName(type) : "";
}

inline std::string_view getWord(Operand operand) { return getName(operand); }

inline std::string_view getWord(MoeLayout moeLayout) {
  switch (moeLayout) {
  case MoeLayout::None:
    return "none";
  case MoeLayout::Contiguous:
    return "contiguous";
  case MoeLayout::Masked:
    return "masked";
  case MoeLayout::Ragged:
    return "ragged";
  }
  return {};
}

inline std::string_view getWord(GatedActivation gate) {
  switch (gate) {
  case GatedActivation::None:
    return "none";
  case GatedActivation::Silu:
    return "silu";
  case GatedActivation::RoundedSilu:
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
  case KernelParameter::Kind::ClippedMap:
    return "clipped_map";
  case KernelParameter::Kind::TailMap:
    return "tail_map";
  case KernelParameter::Kind::DramPace:
    return "dram_pace";
  case KernelParameter::Kind::Bridges:
    return "bridges";
  case KernelParameter::Kind::Guarded:
    return "guarded";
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
  // Only version 1 holds quantisers, and it had none of the last three.
  auto &[codes, scale, hasGivenScale, sums, recipe, layout, powerOfTwo,
         tiesAway, floor, sumsCodes, ceiling, hasZero, takesLargest] =
      quantization;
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

void describe(auto &field, Like<GemmSpec> auto &gemm) {
  // A layer's GEMMs are never packed, and their kernels are scheduled already.
  auto &[n, k, a, b, bias, output, fastAccumulation, batchInvariant,
         constantWeights, transposed, packed, gaps, moeLayout, experts, topK,
         alignments, epilogue] = gemm;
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
  field("grouping", moeLayout);
  field("experts", experts);
  field.unlessZero("top_k", topK);
  for (size_t index = 0; index < operandRoles; ++index)
    field.unlessZero("align_" +
                         std::string(getName(static_cast<Operand>(index))),
                     alignments[index]);
}

void describe(auto &field, Like<Extent> auto &extent) {
  auto &[count, ofRows] = extent;
  field("count", count);
  field("of_rows", ofRows);
}

void describe(auto &field, Like<Buffer> auto &buffer) {
  auto &[operand, type, rows, columns, planes, alignment, isConstant, blocking,
         layout] = buffer;
  field("operand", operand);
  field("type", type);
  field("rows", rows);
  field("columns", columns);
  field.unlessZero("planes", planes);
  field("alignment", alignment);
  field("constant", isConstant);
  field("block_rows", blocking.rows);
  field("block_columns", blocking.columns);
  field("column_major", blocking.columnMajor);
  field("layout", layout);
}

void describe(auto &field, Like<Signature> auto &signature) {
  auto &[buffers, moeLayout, experts, columns, topK] = signature;
  field("buffer", buffers);
  field("grouping", moeLayout);
  field("experts", experts);
  field("columns", columns);
  field("top_k", topK);
}

void describe(auto &field, Like<Computation> auto &computation) {
  field("text", computation.text);
  field("gemm", computation.gemms);
  field("signature", computation.signature);
  field("operand", computation.operands);
  field("function", computation.function);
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
  auto &[name, signature, columns, parameters, threads, sharedBytes,
         clusterSize, workRows, workColumns, persistent, blocksPerSm, overlaps,
         halves, band, splits, scratchBytes, prologue] = info;
  field("name", name);
  // Version 1 has neither, as they follow from its problem.
  field.ifThere("signature", signature);
  field.ifThere("columns", columns);
  field("parameter", parameters);
  field("threads", threads);
  field("shared_bytes", sharedBytes);
  field("cluster_size", clusterSize);
  field("work_rows", workRows);
  field("work_columns", workColumns);
  field("persistent", persistent);
  field("blocks_per_sm", blocksPerSm);
  field("overlaps", overlaps);
  field.unlessZero("halves", halves);
  field.ifThere("band", band);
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

void describe(auto &field, Like<std::pair<Operand, Operand>> auto &binding) {
  field("own", binding.first);
  field("outer", binding.second);
}

void describe(auto &field, Like<LayerStep> auto &step) {
  auto &[bindings, kernels, ranges, rowsPerToken] = step;
  field("rows_per_token", rowsPerToken);
  field("binding", bindings);
  field("kernel", kernels);
  field("range", ranges);
}

void describe(auto &field, Like<LayerImage> auto &image) {
  auto &[arch, computation, layouts, temporaries, steps] = image;
  field("arch", arch);
  field("computation", computation);
  field("layout", layouts);
  field("temporary", temporaries);
  field("step", steps);
}

void describe(auto &field, Like<Problem> auto &problem) {
  describe(field, static_cast<GemmSpec &>(problem));
  field("multiplies", problem.hasGemm);
  field("gate", problem.gate);
  field("quantization", problem.quantization);
}

void describe(auto &field, Like<BundleVersion1::Image> auto &image) {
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

template <typename Some>
  requires Like<Some, Bundle> || Like<Some, BundleVersion1>
void describe(auto &field, Some &bundle) {
  auto &[images, layers] = bundle;
  field("image", images);
  field("layer", layers);
}

} // namespace qgemm::fields

#endif // QGEMM_LIB_BUNDLE_FIELDS_H
