"""Tiny checkpoints in each tool's format, written from the formats' descriptions alone."""

import json
from dataclasses import dataclass
from functools import partial

import torch
import transformers
from safetensors.torch import save_file

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])
AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]


def to_words(codes, bits):
    """Along the last axis, the first lowest."""
    stream = (codes[..., None] >> torch.arange(bits) & 1).flatten(-2)
    return (stream.unflatten(-1, (-1, 32)) << torch.arange(32)).sum(-1).to(torch.int32)


def draw_scales(rows, columns, k, spread, dtype=torch.float32):
    """They give codes of that spread outputs as large as the inputs."""
    return ((0.5 + torch.rand(rows, columns)) / (spread * k**0.5)).to(dtype)


def widen(scale, n, k):
    rows, columns = scale.shape
    wide = scale.float().repeat_interleave(-(-n // rows), 0)
    return wide.repeat_interleave(-(-k // columns), 1)[:n, :k]


def draw_integers(n, k, layout, bits=4, group=128, has_zeros=False):
    middle, groups = 1 << bits - 1, 1 if group == -1 else k // group
    codes = torch.randint(1, 2 * middle, (n, k))
    zeros = middle + torch.randint(-2, 3, (n, groups)) * has_zeros
    scale = draw_scales(n, groups, k, 0.6 * middle, torch.bfloat16)
    values = (codes - widen(zeros, n, k)) * widen(scale, n, k)
    if layout == "gptq":
        words = {"qweight": to_words(codes, bits).T, "qzeros": to_words(zeros.T - 1, bits)}
        return words | {"scales": scale.T, "g_idx": (torch.arange(k) // group).int()}, values
    if layout == "awq":
        qweight, qzeros = (
            to_words(each.T.unflatten(1, (-1, 8))[..., AWQ_ORDER].flatten(1), bits)
            for each in (codes, zeros)
        )
        return {"qweight": qweight, "qzeros": qzeros, "scales": scale.T}, values
    tensors = {"weight_packed": to_words(codes, bits), "weight_scale": scale}
    if has_zeros:
        tensors["weight_zero_point"] = to_words(zeros.T, bits).T
    return tensors | {"weight_shape": torch.tensor([n, k])}, values


def draw_bytes(n, k, dtype, unit, static=False, name="weight_scale"):
    codes = (torch.randn(n, k) * 30).clamp(-127, 127).to(dtype)
    shape = {"tensor": (1, 1), "channel": (n, 1), "block": (-(-n // 128), k // 128)}[unit]
    scale = draw_scales(*shape, k, 30)
    tensors = {"weight": codes, name: scale.reshape(1) if unit == "tensor" else scale}
    if static:
        tensors["input_scale"] = torch.tensor([5 / 127 if dtype == torch.int8 else 32 / 448])
    return tensors, codes.float() * widen(scale, n, k)


def draw_pairs(n, k):
    codes = torch.randint(0, 16, (n, k))
    return (codes[:, ::2] | codes[:, 1::2] << 4).to(torch.uint8), E2M1[codes]


def draw_nvfp4(n, k, writer, quantizes=False):
    pairs, values = draw_pairs(n, k)
    scale, outer = (50 + 100 * torch.rand(n, k // 16)).to(torch.float8_e4m3fn), 1 / (300 * k**0.5)
    if writer == "modelopt":
        tensors = {"weight": pairs, "weight_scale_2": torch.tensor(outer)}
        tensors["input_scale"] = torch.tensor(0.01)
    else:
        tensors = {"weight_packed": pairs, "weight_global_scale": torch.tensor([1 / outer])}
        if quantizes:
            tensors["input_global_scale"] = torch.tensor([100.0])
    return tensors | {"weight_scale": scale}, values * widen(scale, n, k) * outer


def draw_mxfp4(n, k):
    pairs, values = draw_pairs(n, k)
    exponents = torch.randint(-7, -4, (n, k // 32))
    tensors = {"weight_packed": pairs, "weight_scale": (127 + exponents).to(torch.uint8)}
    return tensors, values * widen(2.0**exponents, n, k)


def draw_mxfp8(n, k, name="weight_scale"):
    codes = (torch.randn(n, k) * 30).to(torch.float8_e4m3fn)
    exponents = torch.randint(-10, -7, (n, k // 32))
    tensors = {"weight": codes, name: (127 + exponents).to(torch.uint8)}
    return tensors, codes.float() * widen(2.0**exponents, n, k)


def draw_signed_pairs(n, k):
    codes, scale = torch.randint(-7, 8, (n, k)), draw_scales(n, k // 128, k, 5)
    pairs = (codes[:, ::2] & 15 | codes[:, 1::2] << 4).to(torch.int8)
    tensors = {"weight": pairs, "weight_scale_inv": scale, "input_scale": torch.tensor([1 / 16])}
    return tensors, codes * widen(scale, n, k)


def draw_floats(n, k):
    weight = (torch.randn(n, k) / k**0.5).bfloat16()
    return {"weight": weight}, weight.float()


@dataclass(frozen=True)
class Format:
    config: dict
    # From N and K to a layer's tensors, and the values that they stand for.
    draw: object
    # Of a layer's relative error. Quantised activations take most of it.
    bound: float = 0.008
    # For the other layers, if only experts have this format.
    draw_dense: object = None


FLOAT_LAYERS = ["lm_head", "model.layers.0.mlp.gate"]


def compressed(storage, weights, inputs=None):
    group = {"targets": ["Linear"], "format": storage, "input_activations": inputs}
    group["weights"] = {"symmetric": True, "dynamic": False} | weights
    return {
        "quant_method": "compressed-tensors",
        "quantization_status": "compressed",
        "format": storage,
        "ignore": FLOAT_LAYERS,
        "config_groups": {"group_0": group},
    }


def codes(kind, bits, strategy, **more):
    return {"type": kind, "num_bits": bits, "strategy": strategy, "symmetric": True, **more}


def fp8(scheme, **more):
    return {
        "quant_method": "fp8",
        "activation_scheme": scheme,
        "ignored_layers": FLOAT_LAYERS,
        **more,
    }


def modelopt(algorithm, **more):
    return {"quant_method": "modelopt", "quant_algo": algorithm, "ignore": FLOAT_LAYERS, **more}


def gptq(bits):
    config = {
        "quant_method": "gptq",
        "bits": bits,
        "group_size": 64,
        "sym": True,
        "desc_act": False,
    }
    return Format(config, partial(draw_integers, layout="gptq", bits=bits, group=64))


draw_words = partial(draw_integers, layout="compressed-tensors")
draw_fp8 = partial(draw_bytes, dtype=torch.float8_e4m3fn)
draw_int8 = partial(draw_bytes, dtype=torch.int8)
INT4 = codes("int", 4, "group", group_size=128)
NVFP4 = codes("float", 4, "tensor_group", group_size=16)
MXFP4 = codes("float", 4, "group", group_size=32, scale_dtype="torch.uint8")
MXFP8 = MXFP4 | {"num_bits": 8}
FP8_TOKENS, INT8_TOKENS = (codes(kind, 8, "token", dynamic=True) for kind in ("float", "int"))
FP8_GROUPS = codes("float", 8, "group", group_size=128, dynamic=True)
FP8_BOUND, INT8_BOUND = 0.04, 0.02

FORMATS = {
    "w4a16": Format(compressed("pack-quantized", INT4), draw_words),
    "w4a16-zeros": Format(
        compressed("pack-quantized", INT4 | {"group_size": 32, "symmetric": False}),
        partial(draw_words, group=32, has_zeros=True),
    ),
    "w8a16-channel": Format(
        compressed("pack-quantized", codes("int", 8, "channel")),
        partial(draw_words, bits=8, group=-1),
    ),
    **{
        f"w{bits}a16": Format(
            compressed("pack-quantized", INT4 | {"num_bits": bits}), partial(draw_words, bits=bits)
        )
        for bits in (2, 3, 6)
    },
    "w4a8": Format(compressed("pack-quantized", INT4, INT8_TOKENS), draw_words, INT8_BOUND),
    "w4afp8": Format(compressed("pack-quantized", INT4, FP8_TOKENS), draw_words, FP8_BOUND),
    "w8a8": Format(
        compressed("int-quantized", codes("int", 8, "channel"), INT8_TOKENS),
        partial(draw_int8, unit="channel"),
        INT8_BOUND,
    ),
    "w8a8-static": Format(
        compressed("int-quantized", codes("int", 8, "tensor"), codes("int", 8, "tensor")),
        partial(draw_int8, unit="tensor", static=True),
        INT8_BOUND,
    ),
    "ct-fp8": Format(
        compressed("float-quantized", codes("float", 8, "channel"), FP8_TOKENS),
        partial(draw_fp8, unit="channel"),
        FP8_BOUND,
    ),
    "ct-fp8-block": Format(
        compressed(
            "float-quantized", codes("float", 8, "block", block_structure=[128, 128]), FP8_GROUPS
        ),
        partial(draw_fp8, unit="block"),
        FP8_BOUND,
    ),
    "ct-fp8-a16": Format(
        compressed("float-quantized", codes("float", 8, "channel")),
        partial(draw_fp8, unit="channel"),
    ),
    "nvfp4a16": Format(compressed("nvfp4-pack-quantized", NVFP4), partial(draw_nvfp4, writer="ct")),
    "nvfp4": Format(
        compressed("nvfp4-pack-quantized", NVFP4, NVFP4 | {"dynamic": "local"}),
        partial(draw_nvfp4, writer="ct", quantizes=True),
    ),
    "mxfp4a16": Format(compressed("mxfp4-pack-quantized", MXFP4), draw_mxfp4),
    "mxfp4-fp8": Format(
        compressed("mxfp4-pack-quantized", MXFP4, FP8_GROUPS), draw_mxfp4, FP8_BOUND
    ),
    "ct-mxfp8": Format(compressed("mxfp8-quantized", MXFP8, MXFP8 | {"dynamic": True}), draw_mxfp8),
    "modelopt-mxfp8": Format(modelopt("MXFP8"), draw_mxfp8),
    "gptq": gptq(4),
    "gptq-8bit": gptq(8),
    "awq": Format(
        {"quant_method": "awq", "bits": 4, "group_size": 64, "zero_point": True, "version": "gemm"}
        | {"modules_to_not_convert": FLOAT_LAYERS},
        partial(draw_integers, layout="awq", group=64, has_zeros=True),
    ),
    "fp8-tensor": Format(fp8("dynamic"), partial(draw_fp8, unit="tensor"), FP8_BOUND),
    "fp8-static": Format(fp8("static"), partial(draw_fp8, unit="tensor", static=True), FP8_BOUND),
    "fp8-block": Format(
        fp8("dynamic", weight_block_size=[128, 128]),
        partial(draw_fp8, unit="block", name="weight_scale_inv"),
        FP8_BOUND,
    ),
    "modelopt-fp8": Format(
        modelopt("FP8"), partial(draw_fp8, unit="tensor", static=True), FP8_BOUND
    ),
    "modelopt-nvfp4": Format(
        modelopt("NVFP4", group_size=16), partial(draw_nvfp4, writer="modelopt")
    ),
    "w4afp8-experts": Format(
        {"quant_method": "w4afp8"},
        draw_signed_pairs,
        FP8_BOUND,
        partial(draw_fp8, unit="block", name="weight_scale_inv"),
    ),
    "ct-w4afp8-experts": Format(
        compressed("pack-quantized", INT4, FP8_TOKENS) | {"ignore": [*FLOAT_LAYERS, "re:.*attn.*"]},
        draw_words,
        FP8_BOUND,
        draw_floats,
    ),
}

HIDDEN, INNER, HEAD, EXPERTS, TOP_K, VOCABULARY = 256, 256, 128, 4, 2, 64
ARCHITECTURES = {
    "llama": "LlamaForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
    "qwen3_moe": "Qwen3MoeForCausalLM",
}


def write_model(folder, family, name, seed=0, **changes):
    """One decoder layer. Returns the float32 `state_dict` that it stands for."""
    torch.manual_seed(seed)
    config = {
        "architectures": [ARCHITECTURES[family]],
        "model_type": family,
        "dtype": "bfloat16",
        "hidden_size": HIDDEN,
        "intermediate_size": INNER,
        "head_dim": HEAD,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "num_hidden_layers": 1,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": 64,
        "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0},
        "tie_word_embeddings": False,
        "quantization_config": FORMATS[name].config,
    }
    layer, mlps = "model.layers.0.", ["mlp."]
    norms = {"model.norm": HIDDEN, layer + "input_layernorm": HIDDEN}
    norms[layer + "post_attention_layernorm"] = HIDDEN
    if family != "llama":
        norms |= {f"{layer}self_attn.{each}_norm": HEAD for each in "qk"}
    floats = {f"{key}.weight": 0.5 + torch.rand(width) for key, width in norms.items()}
    floats["model.embed_tokens.weight"] = torch.randn(VOCABULARY, HIDDEN)
    floats["lm_head.weight"] = torch.randn(VOCABULARY, HIDDEN) / HIDDEN**0.5
    if family == "qwen3_moe":
        config |= {"num_experts": EXPERTS, "num_experts_per_tok": TOP_K, "norm_topk_prob": True}
        config["moe_intermediate_size"] = INNER
        floats[layer + "mlp.gate.weight"] = torch.randn(EXPERTS, HIDDEN) / HIDDEN**0.5
        mlps = [f"mlp.experts.{expert}." for expert in range(EXPERTS)]
    shapes = {f"self_attn.{each}_proj": (HIDDEN, HIDDEN) for each in "qkvo"}
    for mlp in mlps:
        shapes |= {mlp + "gate_proj": (INNER, HIDDEN), mlp + "up_proj": (INNER, HIDDEN)}
        shapes[mlp + "down_proj"] = (HIDDEN, INNER)
    for key, (n, _) in shapes.items():
        if changes.get("mlp_bias" if "mlp" in key else "attention_bias"):
            floats[f"{layer}{key}.bias"] = torch.randn(n) / 2

    tensors = {key: each.bfloat16() for key, each in floats.items()}
    values = {key: each.float() for key, each in tensors.items()}
    for key, shape in shapes.items():
        draw = (".experts." not in key and FORMATS[name].draw_dense) or FORMATS[name].draw
        parts, values[f"{layer}{key}.weight"] = draw(*shape)
        tensors |= {f"{layer}{key}.{part}": each.contiguous() for part, each in parts.items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config | changes))
    save_file(tensors, folder / "model.safetensors")
    return values


def measure_error(result, expected):
    return float((result.float() - expected).norm() / expected.norm())


def run_experts(values, x, ids, weights, activation=lambda g, u: torch.nn.functional.silu(g) * u):
    """The layer's routed experts in float32."""
    out = torch.zeros(x.shape)
    for expert in range(EXPERTS):
        gate, up, down = (
            values[f"model.layers.0.mlp.experts.{expert}.{each}_proj.weight"]
            for each in ("gate", "up", "down")
        )
        y = activation(x.float() @ gate.T, x.float() @ up.T) @ down.T
        out += (weights * (ids == expert)).sum(-1, keepdim=True) * y
    return out


def compute_logits(folder, values, ids):
    """Of the float32 twin in Transformers."""
    config = transformers.AutoConfig.from_pretrained(folder)
    del config.quantization_config
    twin = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    state = {key: each for key, each in values.items() if ".experts." not in key}
    if len(state) < len(values):
        experts = "model.layers.0.mlp.experts."
        gate, up, down = (
            torch.stack([values[f"{experts}{e}.{each}_proj.weight"] for e in range(EXPERTS)])
            for each in ("gate", "up", "down")
        )
        state |= {experts + "gate_up_proj": torch.cat((gate, up), 1), experts + "down_proj": down}
    twin.load_state_dict(state)
    with torch.no_grad():
        return twin.eval()(ids[None]).logits[0]
