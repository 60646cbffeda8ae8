"""The options that models give SGLang's MoE layer."""

import pytest
import torch
from host import Model
from sglang.srt.layers.moe.fused_moe_triton import FusedMoE
from stored import EXPERTS, HIDDEN, TOP_K, measure_error, run_experts, write_model
from torch.nn.functional import gelu, silu


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load_with(name="w4a16", **options):
        create = FusedMoE.__init__
        monkeypatch.setattr(FusedMoE, "__init__", lambda *a, **o: create(*a, **o | options))
        values = write_model(tmp_path, "qwen3_moe", name)
        return Model(tmp_path), values

    return load_with


def draw_tokens(count=5):
    weights, ids = torch.rand(count, EXPERTS).topk(TOP_K)
    return torch.randn(count, HIDDEN).bfloat16(), ids, weights


def swiglu_openai(gate, up):
    gate = gate.clamp(max=0.5)
    return gate * torch.sigmoid(1.7 * gate) * (up.clamp(-0.5, 0.5) + 1)


@pytest.mark.parametrize(
    ("options", "activation"),
    [
        ({"swiglu_limit": 0.5}, lambda g, u: silu(g.clamp(max=0.5)) * u.clamp(-0.5, 0.5)),
        ({"gemm1_clamp_limit": 0.5}, lambda g, u: silu(g).clamp(max=0.5) * u.clamp(-0.5, 0.5)),
        (
            {"gemm1_alpha": 1.7, "gemm1_clamp_limit": 0.5, "gate_up_interleaved": False},
            swiglu_openai,
        ),
        ({"activation": "gelu_tanh"}, lambda g, u: gelu(g, approximate="tanh") * u),
    ],
)
def test_activations(options, activation, load):
    (model, values), tokens = load(**options), draw_tokens()
    expected = run_experts(values, *tokens, activation)
    assert measure_error(model.run_experts(*tokens), expected) < 0.016


@pytest.mark.parametrize(("name", "scale"), [("w4a16", 2.5), ("mxfp4a16", 1)])
def test_the_routed_scale_is_applied_unless_the_router_has_it(name, scale, load):
    model, values = load(name, routed_scaling_factor=2.5, serves_fused_mxfp4=False)
    assert model.find("experts").should_fuse_routed_scaling_factor_in_topk == (scale == 1)
    tokens = draw_tokens()
    assert measure_error(model.run_experts(*tokens), scale * run_experts(values, *tokens)) < 0.016


def test_router_weights_on_the_input(load):
    model, values = load(apply_router_weight_on_input=True, top_k=1)
    x, ids, weights = draw_tokens()
    ids, weights = ids[:, :1], weights[:, :1] / 2
    expected = run_experts(values, x * weights, ids, 1)
    assert measure_error(model.run_experts(x, ids, weights), expected) < 0.016


def test_a_rank_without_tokens(load):
    model, _ = load()
    x, ids, weights = draw_tokens(0)
    assert model.run_experts(x, ids, weights).shape == (0, HIDDEN)
    assert model.find("qkv_proj")(x)[0].shape == (0, 3 * HIDDEN)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"activation": "gelu"}, "qgemm's experts lack this form of gelu"),
        ({"gemm1_alpha": 1.7, "gemm1_clamp_limit": 7}, "qgemm's experts lack this form of silu"),
        ({"no_combine": True, "inplace": False}, "the model runs its experts in parts"),
    ],
)
def test_other_forms_are_left(options, reason, load, repacked):
    model, _ = load(**options)
    assert f"left 1: {reason}" in model.line
    assert repacked == [model.find("experts")]
