"""Models with real shapes and formats, and random weights."""

import zlib
from dataclasses import dataclass
from typing import Any

import torch

Config = dict[str, Any]

_COMMON = {
    "dtype": "bfloat16",
    "hidden_act": "silu",
    "head_dim": 128,
    "num_attention_heads": 32,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": False,
}
# Llama-3.1-8B and Qwen3-30B-A3B.
_LLAMA = _COMMON | {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "rms_norm_eps": 1e-5,
}
_QWEN = _COMMON | {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "num_hidden_layers": 48,
    "hidden_size": 2048,
    "moe_intermediate_size": 768,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "norm_topk_prob": True,
    "num_key_value_heads": 4,
    "vocab_size": 151936,
    "rms_norm_eps": 1e-6,
}
_FLOAT_LAYERS = ["lm_head", *(f"model.layers.{layer}.mlp.gate" for layer in range(48))]


def _describe(storage: str, weights: Config, inputs: Config | None = None) -> Config:
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    return {
        "quant_method": "compressed-tensors",
        "quantization_status": "compressed",
        "format": storage,
        "ignore": _FLOAT_LAYERS,
        "config_groups": {"group_0": group},
    }


_W4A16 = _describe(
    "pack-quantized", {"type": "int", "num_bits": 4, "strategy": "group", "group_size": 128}
)
_FP8 = _describe(
    "float-quantized",
    {"type": "float", "num_bits": 8, "strategy": "channel"},
    {"type": "float", "num_bits": 8, "strategy": "token", "dynamic": True},
)
_FP8_BLOCK = {
    "quant_method": "fp8",
    "activation_scheme": "dynamic",
    "weight_block_size": [128, 128],
    "ignored_layers": _FLOAT_LAYERS,
}


@dataclass(frozen=True)
class Model:
    config: Config
    # What an engine needs of the card.
    gibibytes: int
    # The most that log-probabilities may differ from the default kernels', on average.
    bound: float


MODELS = {
    "llama-w4a16": Model(_LLAMA | {"quantization_config": _W4A16}, 14, 0.02),
    "qwen-w4a16": Model(_QWEN | {"quantization_config": _W4A16}, 23, 0.02),
    "llama-fp8": Model(_LLAMA | {"quantization_config": _FP8}, 17, 0.06),
    "qwen-fp8-block": Model(_QWEN | {"quantization_config": _FP8_BLOCK}, 38, 0.06),
}


def fill(name: str, tensor: torch.Tensor) -> None:
    """By its name alone, with values that keep the activations and the routing varied."""
    generator = torch.Generator(tensor.device).manual_seed(zlib.crc32(name.encode()))
    kind = name.rpartition(".")[2]
    if "packed" in kind:
        # Without -8, so that the codes' mean is zero.
        nibbles = tensor.view(torch.uint8)
        high = torch.empty_like(nibbles).random_(1, 16, generator=generator)
        nibbles.random_(1, 16, generator=generator).add_(high, alpha=16)
    elif "weight_scale" in kind:
        tensor.uniform_(0.001, 0.002, generator=generator)
    elif tensor.dtype == torch.float8_e4m3fn:
        # As wide as the int4 codes.
        values = torch.empty_like(tensor, dtype=torch.bfloat16)
        tensor.copy_(values.normal_(0, 4.3, generator=generator))
    elif kind == "weight" and "norm" in name:
        tensor.fill_(1)
    elif kind == "weight":
        tensor.normal_(0, 1 if "embed" in name else tensor.shape[-1] ** -0.5, generator=generator)
