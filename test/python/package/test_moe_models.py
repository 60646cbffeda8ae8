"""`qgemm.moe` in place of the experts of Transformers' own MoE blocks, which run in float32."""

import importlib

import pytest
from support import DEVICE, draw

import qgemm

H, INNER, E = 128, 128, 8
# Of a token, in 16 bits and where e4m3 rounds the inputs of both GEMMs.
BOUND, FP8_BOUND = 2**-6, 2**-3.5


def build(folder, block, config, **sizes):
    pytest.importorskip("transformers")
    module = importlib.import_module(f"transformers.models.{folder}.modeling_{folder}")
    settings = getattr(module, config)(hidden_size=H, experts_implementation="eager", **sizes)
    built = getattr(module, block)(settings).eval().requires_grad_(False)
    for parameter in built.parameters():
        parameter.normal_(0, H**-0.5)
    return built.to(DEVICE)


def pack(matrices, scheme, bias=None):
    """The model is left with the values that the codes stand for."""
    if bias is not None:
        bias = bias.normal_().copy_(bias.bfloat16()).bfloat16()
    weight = qgemm.quantize_weight(matrices, scheme, bias=bias)
    matrices.copy_(weight.dequantize())
    return weight


def check(found, expected, bound):
    errors = (found - expected).norm(dim=-1) / expected.norm(dim=-1)
    assert found.shape == expected.shape
    assert errors.max() < bound


def route(router, x):
    _, weights, ids = router(x.float().flatten(0, 1))
    return (each.unflatten(0, x.shape[:2]) for each in (ids, weights))


@pytest.mark.parametrize(
    ("names", "sizes", "scheme"),
    [
        (
            ("qwen3_moe", "Qwen3MoeSparseMoeBlock", "Qwen3MoeConfig"),
            {"num_experts": E, "num_experts_per_tok": 4, "moe_intermediate_size": INNER},
            "w4a16",
        ),
        (
            ("mixtral", "MixtralSparseMoeBlock", "MixtralConfig"),
            {"num_local_experts": E, "num_experts_per_tok": 2, "intermediate_size": INNER},
            "bf16",
        ),
    ],
)
def test_qwen3_and_mixtral(names, sizes, scheme):
    block, x = build(*names, **sizes), draw(2, 3, H)
    weights = pack(block.experts.gate_up_proj, scheme), pack(block.experts.down_proj, scheme)
    check(qgemm.moe(x, *route(block.gate, x), *weights), block(x.float()), BOUND)


def test_gpt_oss():
    sizes = {"num_local_experts": E, "num_experts_per_tok": 4, "intermediate_size": 96}
    block, x = build("gpt_oss", "GptOssMLP", "GptOssConfig", **sizes), 5 * draw(2, 3, H)
    experts = block.experts
    gate_up = pack(experts.gate_up_proj.mT, "mxfp4-a16", experts.gate_up_proj_bias)
    down = pack(experts.down_proj.mT, "mxfp4-a16", experts.down_proj_bias)
    out = qgemm.moe(x, *route(block.router, x), gate_up, down, "swiglu-openai", order="interleaved")
    check(out, block(x.float())[0], BOUND)


@pytest.mark.parametrize(("scheme", "bound"), [("fp8-block", FP8_BOUND), ("w8a16-fp8", BOUND)])
def test_deepseek_v3(scheme, bound):
    """Its router folds the routed scale into the weights."""
    sizes = {"n_routed_experts": E, "num_experts_per_tok": 3, "moe_intermediate_size": INNER}
    names = "deepseek_v3", "DeepseekV3MoE", "DeepseekV3Config"
    block, x = build(*names, **sizes, n_group=2, topk_group=1), draw(2, 3, H)
    weights = pack(block.experts.gate_up_proj, scheme), pack(block.experts.down_proj, scheme)
    shared = block.shared_experts(x.float()).bfloat16()
    check(qgemm.moe(x, *route(block.gate, x), *weights, shared=shared), block(x.float()), bound)
