"""Stored layers as one weight: experts as a stack, and projections side by side."""

import pytest
import torch
import writers as w
from support import BOUND, DEVICE, draw, error_of

import qgemm

FP8 = {"quant_method": "fp8", "weight_block_size": [32, 64]}
STATIC = {"quant_method": "fp8", "activation_scheme": "static"}
QKV = "attn.q_proj+k_proj+v_proj"


def blocks(n):
    return w.plain(n=n, block=(32, 64))


def static(n):
    tensors, weight = w.plain(n=n, block=(n, 192))
    return tensors | {".input_scale": 0.01 + 0.01 * torch.rand(())}, weight


def one_order(n):
    """Layers that share their input have the same act-order."""
    tensors, weight = w.gptq(n, group=64)
    order = torch.randperm(192, generator=torch.Generator().manual_seed(1))
    codes = tensors[".qweight"].T[..., None] >> torch.arange(0, 32, 4) & 15
    words = w.pack_words(codes.flatten(1)[:, order], 4).T
    moved = {".qweight": words, ".g_idx": (order // 64).int()}
    return tensors | moved, weight[:, order]


FORMATS = {
    "gptq": (w.gptq_config(), w.gptq),
    "act-order": (w.gptq_config(group_size=64), one_order),
    "packed zeros": (
        w.compressed_config(w.group(symmetric=False)),
        lambda n: w.packed(n, zeros="words"),
    ),
    "nvfp4": ({"quant_method": "modelopt", "quant_algo": "W4A16_NVFP4"}, w.nvfp4),
    "3 bits": (w.gptq_config(bits=3), lambda n: w.gptq(n, bits=3)),
    "nf4": ({"quant_method": "bitsandbytes"}, lambda n: w.nf4(n, nested=True)),
    "mxfp4": (FP8, lambda n: w.mx_pairs(".weight", ".scale", n=n)),
    "blocks": (FP8, blocks),
    "one scale": (STATIC, static),
    "floats": (None, w.floats),
}


def save(folder, config, layers):
    """`layers` maps names to what a writer returns."""
    return w.save(folder, config, {name: each[0] for name, each in layers.items()})


def attention(write, sizes=(64, 16, 48)):
    return {f"attn.{name}_proj": write(n) for name, n in zip("qkv", sizes, strict=True)}


def experts(write, names=("w1", "w3"), count=3):
    return {f"mlp.experts.{index}.{name}": write() for index in range(count) for name in names}


def assert_same(weight, expected):
    torch.testing.assert_close(weight.dequantize().double(), expected, rtol=1e-6, atol=0)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("sizes", [(64, 16, 48), (64, 64, 48)])
def test_joined_layers_keep_their_values(form, sizes, tmp_path):
    config, write = FORMATS[form]
    layers = attention(write, sizes)
    checkpoint = qgemm.Checkpoint(save(tmp_path, config, layers))
    weights = [weight for _, weight in layers.values()]
    assert_same(checkpoint.load_weight(QKV), torch.cat(weights))
    for axis, name in enumerate("nk"):
        shard = checkpoint.load_weight(QKV, shard=f"{name}:1/2", weight_only=True)
        assert_same(shard, torch.cat([weight.chunk(2, axis)[1] for weight in weights]))


def test_joined_blocks_stay_blocks_if_they_line_up(tmp_path):
    folder = save(tmp_path, FP8, attention(blocks, (64, 32, 48)))
    assert "per 32 x 64" in repr(qgemm.Checkpoint(folder).load_weight(QKV))


@pytest.mark.parametrize("form", ["gptq", "nvfp4", "one scale"])
def test_joined_layers_run_with_the_biases_that_they_have(form, run, tmp_path):
    config, write = FORMATS[form]
    layers, bias = attention(write), torch.randn(128).half()
    bias[:64] = 0
    layers["attn.k_proj"][0][".bias"], layers["attn.v_proj"][0][".bias"] = bias[64:].split([16, 48])
    weight = torch.cat([each for _, each in layers.values()])
    folder, a = save(tmp_path, config, layers), draw(3, weight.shape[1])
    expected = a.cpu().double() @ weight.T + bias
    assert error_of(run(folder, a.cpu(), "--weight-only", name=QKV)[0], expected) < BOUND
    layer = qgemm.QuantLinear.from_checkpoint(folder, QKV, weight_only=True).to(DEVICE)
    assert error_of(layer(a), expected) < BOUND


@pytest.mark.parametrize("form", FORMATS)
def test_experts_load_as_a_stack(form, tmp_path):
    config, write = FORMATS[form]
    layers = experts(lambda: write(32), count=11)
    checkpoint = qgemm.Checkpoint(save(tmp_path, config, layers))
    assert checkpoint.list_stacks() == ["mlp.experts.w1", "mlp.experts.w3"]
    weights = torch.stack([weight for _, weight in layers.values()]).unflatten(0, (11, 2))
    assert_same(checkpoint.load_weight("mlp.experts.w3", all_experts="masked"), weights[:, 1])
    assert_same(checkpoint.load_weight("mlp.experts.w3", expert=10), weights[10, 1])
    gate_up = checkpoint.load_weight("mlp.experts.w1+w3", all_experts="ragged", shard="n:0/2")
    assert_same(gate_up, weights[:, :, :16].flatten(1, 2))


@pytest.mark.parametrize("grouping", ["masked", "contiguous", "ragged"])
@pytest.mark.parametrize("form", ["blocks", "one scale"])
def test_tool_checks_a_stack_and_its_quantiser(form, grouping, tool, tmp_path):
    config, write = FORMATS[form]
    ended = tool(
        *("qgemm-run", "--checkpoint", save(tmp_path, config, experts(lambda: write(32)))),
        *("--layer=mlp.experts.w1+w3", f"--all-experts={grouping}", "--live-rows=3,0,5"),
    )
    assert ended.returncode == 0 and "quantize" in ended.stdout, ended.stderr


def test_moe_layer_whose_experts_have_their_own_orders(tmp_path):
    layers = experts(lambda: w.gptq(64, 64, group=32, act_order=True), ["up", "down"])
    layers["mlp.experts.1.up"] = w.gptq(64, 64, group=32)
    checkpoint = qgemm.Checkpoint(save(tmp_path, w.gptq_config(group_size=32), layers))
    up, down = (
        checkpoint.load_weight(f"mlp.experts.{name}", all_experts="ragged").to(DEVICE)
        for name in ("up", "down")
    )
    down.copy_(down)
    x, ids = draw(5, 64), torch.tensor([[2, 0], [1, 2], [0, 1], [2, 1], [2, 0]])
    weights = torch.stack([weight for _, weight in layers.values()]).unflatten(0, (3, 2))[ids]
    hidden = (weights[:, :, 0] @ x.cpu().double()[:, None, :, None]).relu().square()
    out = qgemm.moe(x, ids.to(DEVICE), None, up, down, "relu2")
    assert error_of(out, (weights[:, :, 1] @ hidden).sum(1).squeeze(-1)) < BOUND


def test_largest_static_scale_serves_all(tmp_path):
    layers = experts(lambda: static(32))
    checkpoint = qgemm.Checkpoint(save(tmp_path, STATIC, layers))
    scale = checkpoint.load_static_scale("mlp.experts.w1+w3", all_experts="ragged")
    assert scale == max(tensors[".input_scale"] for tensors, _ in layers.values())


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("mlp.experts.w1", {"mlp.experts.4.w1": w.gptq}, "expert 3 is missing"),
        ("mlp.experts.w1", {"mlp.experts.2.w1": lambda: w.gptq(n=64)}, "2.w1.qweight.* in size"),
        ("mlp.experts.w1", {"mlp.experts.1.w1": lambda: w.floats(32, 192)}, "they differ in"),
        ("mlp.experts.w1+w3", {"mlp.experts.3.w1": w.gptq}, "differ in their experts"),
        ("mlp.experts.w1+w2", {}, "no layer 'mlp.experts.w2'"),
        ("mlp.experts.w1+w1", {}, "twice"),
        ("a+b", dict.fromkeys("ab", lambda: w.gptq(act_order=True)), "differ in act-order"),
    ],
)
def test_what_cannot_be_one_weight_is_refused(name, change, cause, tmp_path):
    layers = experts(w.gptq) | {key: write() for key, write in change.items()}
    checkpoint = qgemm.Checkpoint(save(tmp_path, w.gptq_config(), layers))
    with pytest.raises(ValueError, match=cause):
        checkpoint.load_weight(name, all_experts="masked")
