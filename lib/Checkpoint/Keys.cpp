//===- Keys.cpp - The keys that a quantisation config may have ------------===//
//
// A key that we do not know may change what the tensors mean, as `rotation`
// does. So each is listed here: one that a reader applies, one that the tensors
// repeat, or one that says nothing of how a layer computes.
//
//===----------------------------------------------------------------------===//

#include "Config.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace qgemm;

/// Names, with spaces between them.
using Keys = StringRef;

static constexpr Keys origin =
    "quant_method method producer provider quant_library autoround_version "
    "transformers_version model_name_or_path model_file_base_name "
    "_name_or_path meta comment comments _comment description note notes "
    "remarks";

/// The tensors show which layers are quantised.
static constexpr Keys selection =
    "ignore ignored_layers ignored_modules exclude_modules skip_modules "
    "lm_head modules_to_convert modules_to_not_convert block_name_to_quantize "
    "modules_in_block_to_quantize inside_layer_modules quant_block_list "
    "to_quant_block_names module_name_preceding_first_block "
    "packed_modules_mapping supported_types in_blocks";

/// How the codes were chosen.
static constexpr Keys calibration =
    "act_group_aware amp batch_size cache_block_outputs damp_auto_increment "
    "damp_percent dataset device enable_alg_ext enable_full_range "
    "enable_minmax_tuning enable_norm_bias_tuning enable_quanted_input foem "
    "gptaq gradient_accumulate_steps hessian hyb_act fallback failsafe iters "
    "low_gpu_mem_usage lr minmax_lr mock_quantization model_seqlen mse "
    "n_samples nsamples offload_to_disk offload_to_disk_path pack_impl "
    "pad_token_id parallel_packing seqlen smooth smoother static_groups "
    "tokenizer train_bs true_sequential use_quant_input v2 v2_alpha "
    "v2_memory_device";

/// Which of another library's kernels would run them.
static constexpr Keys loading =
    "backend dequantize disable_exllama disable_exllamav2 do_fuse "
    "exllama_config fuse_max_seq_len is_checkpoint_fp8_serialized "
    "max_input_length modules_to_fuse run_compressed use_cuda_fp16 use_exllama "
    "use_exllama_v2 use_optimized_inference";

/// How attention may round its own operands, which no linear layer sees.
static constexpr Keys attention =
    "attention_input_activations kv_cache_deployment_supported "
    "kv_cache_quant_algo kv_cache_quantized_layers kv_cache_schema_version "
    "kv_cache_scheme static_attention_dtype static_attention_granularity "
    "static_kv_dtype static_kv_granularity";

/// GPTQModel and AutoRound write these whatever the method.
static constexpr Keys exported =
    "bits group_size sym desc_act format checkpoint_format pack_dtype dynamic "
    "extra_config data_type scale_dtype packing_format act_bits act_data_type "
    "act_dynamic act_group_size act_sym";

static SmallVector<Keys, 2> getKeysOf(StringRef method) {
  if (method == "gptq")
    return {exported, "is_marlin_format activation"};
  if (method == "awq")
    return {exported, "version zero_point w_bit q_group_size"};
  if (method == "fp8")
    return {exported, "fmt activation_scheme scale_fmt weight_block_size "
                      "weight_scale_method weight_scale_semantics "
                      "expert_dtype store_dtype"};
  if (method == "auto-round")
    return {exported, "fmt activation_scheme weight_block_size"};
  if (method == "bitsandbytes")
    return {"load_in_4bit load_in_8bit _load_in_4bit _load_in_8bit "
            "bnb_4bit_compute_dtype bnb_4bit_quant_storage bnb_4bit_quant_type "
            "bnb_4bit_use_double_quant llm_int8_enable_fp32_cpu_offload "
            "llm_int8_skip_modules llm_int8_threshold"};
  if (method == "mxfp8")
    return {"activation_scheme weight_block_size"};
  if (method == "w4afp8")
    return {"activation_scheme group_size weight_block_size "
            "moe_activation_scheme"};
  if (method == "fbgemm_fp8")
    return {"activation_scale_ub"};
  if (method == "compressed-tensors")
    return {"config_groups format version quantization_status sparsity_config "
            "moe_sparsity_config global_compression_ratio"};
  if (method == "modelopt")
    return {"quant_algo group_size config_groups quantized_layers"};
  if (method == "hqq")
    return {"quant_config"};
  return {};
}

static Error checkKeys(Settings settings, ArrayRef<Keys> known) {
  for (StringRef key : settings.getKeys())
    if (settings.isSet(key) && none_of(known, [&](Keys keys) {
          return is_contained(split(keys, ' '), key.lower());
        }))
      return makeInputError("the config's {0} = {1} is not supported, and may "
                            "change what the layers compute",
                            quote(key), quote(settings.getWord(key)));
  return Error::success();
}

/// Empty unless it is an object. Its reader refuses any other value.
static Settings getObject(Settings settings, StringRef key) {
  return expectedToOptional(settings.getSection(key)).value_or(Settings());
}

static SmallVector<Settings> getMembers(Settings settings) {
  return to_vector(map_range(settings.getKeys(), [&](StringRef key) {
    return getObject(settings, key);
  }));
}

/// One of `config_groups`.
static Error checkGroup(Settings group) {
  for (Settings values : getMembers(group))
    if (Error error = checkKeys(
            values, Keys("num_bits type symmetric strategy group_size "
                         "block_structure dynamic actorder scale_dtype "
                         "zp_dtype observer observer_kwargs")))
      return error;
  return checkKeys(
      group,
      Keys("targets format weights input_activations output_activations"));
}

/// HQQ's `quant_config` has one set of parameters, or one for each kind of
/// layer. Each layer's tensors repeat them.
static Error checkHqq(Settings settings) {
  if (!settings.find("weight_quant_params")) {
    for (Settings member : getMembers(settings))
      if (Error error = checkHqq(member))
        return error;
    return Error::success();
  }
  if (Error error = checkKeys(getObject(settings, "weight_quant_params"),
                              Keys("nbits channel_wise group_size optimize "
                                   "round_zero axis view_as_float")))
    return error;
  return checkKeys(settings, Keys("weight_quant_params scale_quant_params "
                                  "zero_quant_params offload_meta"));
}

Error qgemm::checkKeysAreKnown(Settings settings) {
  SmallVector<Keys> known{origin, selection, calibration, loading, attention};
  known.append(getKeysOf(settings.getWord("quant_method")));
  if (Error error = checkKeys(settings, known))
    return error;
  for (StringRef overrides : {"dynamic", "extra_config", "quantized_layers"})
    for (Settings member : getMembers(getObject(settings, overrides)))
      if (Error error = checkKeys(member, known))
        return error;
  for (Settings group : getMembers(getObject(settings, "config_groups")))
    if (Error error = checkGroup(group))
      return error;
  return checkHqq(getObject(settings, "quant_config"));
}
