"""A tiny model of each of many architectures: quantised as it loads, saved, and loaded again."""

import re
import warnings

import pytest
import torch
import transformers
from support import DEVICE, error_of

import qgemm

TOKENS = torch.arange(3, 8, device=DEVICE)[None]
# By every name that some config has for them.
SIZES = {
    64: "hidden_size intermediate_size moe_intermediate_size shared_expert_intermediate_size "
    "intermediate_size_mlp shared_intermediate_size ffn_dim ffn_hidden_size word_embed_proj_dim "
    "d_ff encoder_ffn_dim decoder_ffn_dim n_inner vocab_size embedding_size attention_hidden_size",
    32: "head_dim d_kv rotary_dim q_lora_rank kv_lora_rank v_head_dim",
    16: "qk_rope_head_dim qk_nope_head_dim",
    # Each token takes every expert, so no rounding can change its routing.
    2: "num_attention_heads num_key_value_heads decoder_attention_heads num_experts "
    "num_local_experts n_routed_experts num_experts_per_tok",
    1: "num_hidden_layers num_decoder_layers decoder_layers n_group topk_group",
    0: "first_k_dense_replace pad_token_id bos_token_id eos_token_id decoder_start_token_id",
}
CAUSAL = """
    llama mistral qwen2 qwen3 gemma gemma2 gemma3_text phi phi3 gpt2 gptj gpt_neox gpt_bigcode opt
    bloom falcon mpt starcoder2 stablelm cohere olmo2 granite glm4 codegen mamba rwkv
    mixtral qwen2_moe qwen3_moe olmoe gpt_oss deepseek_v3 granitemoe llama4_text
"""
KINDS = dict.fromkeys(CAUSAL.split(), transformers.AutoModelForCausalLM)
KINDS |= dict.fromkeys(("bert", "roberta"), transformers.AutoModel)
KINDS |= dict.fromkeys(("t5", "bart"), transformers.AutoModelForSeq2SeqLM)
# What the warning must name. The others have none.
LEFT = {
    "mamba": "MambaMixer reads it",
    "qwen2_moe": "shared_expert_gate.*router",
    "llama4_text": "(?s)experts': a stack of experts.*Llama4Router",
    "rwkv": "attention.output': RwkvModel reads it",
}


def configure(kind):
    default = transformers.AutoConfig.for_model(kind)
    sizes = {name: size for size, names in SIZES.items() for name in names.split()}
    known = default.to_dict().keys() | default.attribute_map.keys()
    sizes = {default.attribute_map.get(k, k): v for k, v in sizes.items() if k in known}
    if kind == "codegen":
        sizes |= {"n_head": 4, "rotary_dim": 16}
    if kind == "rwkv":
        # Its initialisation divides by one less, and it halves the second layer's outputs.
        sizes |= {"num_hidden_layers": 2, "rescale_every": 1}
    if kind == "deepseek_v3":
        del sizes["head_dim"]
    return transformers.AutoConfig.for_model(kind, **sizes)


def run(model):
    more = {"decoder_input_ids": TOKENS} if model.config.is_encoder_decoder else {}
    return model.to(DEVICE)(input_ids=TOKENS, **more)[0]


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_is_right_or_names_what_it_left(kind, tmp_path):
    twin = KINDS[kind].from_config(configure(kind), dtype=torch.bfloat16).eval()
    for name, tensor in twin.named_parameters():
        # Otherwise the layers would hardly show beside the residual.
        if name.endswith("bias") or (tensor.ndim > 1 and min(tensor.shape) > 1):
            tensor.normal_(0, 0.1)
    twin.save_pretrained(tmp_path / "floats")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = qgemm.from_pretrained(tmp_path / "floats", KINDS[kind], "w8a16")
    left = [str(each.message) for each in caught if "not quantised" in str(each.message)]
    assert len(left) == (kind in LEFT) and all(re.search(LEFT[kind], each) for each in left), left
    assert any(isinstance(module, qgemm.QuantLinear) for module in model.modules())
    # RWKV's first call rescales its weights in place.
    model.save_pretrained(tmp_path / "ours")
    found = run(model)
    assert error_of(found, run(twin.float())) < 3e-2
    assert torch.equal(run(qgemm.from_pretrained(tmp_path / "ours", KINDS[kind])), found)
