"""Each format, from a checkpoint through SGLang's loader to a layer's result, and back."""

import functools

import pytest
import torch
from host import Model
from sglang.srt.layers.moe.fused_moe_triton import FusedMoE
from sglang.srt.layers.quantization import fp8
from stored import EXPERTS, FORMATS, HIDDEN, TOP_K, measure_error, run_experts, write_model

# SGLang itself cannot load these, and keeps its own MXFP8.
UNREAD = ("w2a16", "w3a16", "w6a16", "w4a8", "w4afp8", "w8a8-static", "ct-mxfp8", "modelopt-mxfp8")
# It has no experts in these.
DENSE_ONLY = ("w4a16-zeros", "w8a8", "ct-fp8-a16")
CASES = [(name, None) for name in FORMATS if name not in UNREAD]
CASES += [("w8a8", "w8a8_int8"), ("ct-fp8", "w8a8_fp8")]


@pytest.mark.parametrize(("name", "quantization"), CASES)
def test_layers(name, quantization, tmp_path, monkeypatch):
    # As Granite's. Qwen's loader skips the codes of compressed-tensors' MXFP4 experts otherwise.
    create = functools.partialmethod(FusedMoE.__init__, serves_fused_mxfp4=False)
    monkeypatch.setattr(FusedMoE, "__init__", create)
    has_experts = quantization or name not in DENSE_ONLY
    values = write_model(tmp_path, "qwen3_moe" if has_experts else "qwen3", name)
    model, bound = Model(tmp_path, quantization=quantization), FORMATS[name].bound
    taken = 1 if name == "ct-w4afp8-experts" else 3 if has_experts else 4
    assert f"took {taken} of 4" in model.line

    x = torch.randn(5, HIDDEN).bfloat16()
    qkv = torch.cat([values[f"model.layers.0.self_attn.{each}_proj.weight"] for each in "qkv"])
    assert measure_error(model.find("qkv_proj")(x)[0], x.float() @ qkv.T) < bound
    if has_experts:
        weights, ids = torch.rand(5, EXPERTS).topk(TOP_K)
        # A token that pads a batch.
        ids[3] = -1
        y = model.run_experts(x, ids, weights)
        assert measure_error(y, run_experts(values, x, ids, weights)) < 2 * bound

    # An update that writes nothing changes nothing.
    parameters = model.module.named_parameters()
    packed = {key: each.data.view(-1).view(torch.uint8) for key, each in parameters}
    before, updater = {key: each.clone() for key, each in packed.items()}, model.make_updater()
    updater.begin_weight_update()
    assert updater.end_weight_update(run_post_load=True) is None
    assert [key for key, each in packed.items() if not torch.equal(each, before[key])] == []


@pytest.mark.parametrize("name", ["fp8-static", "fp8-block"])
def test_activations_stay_in_16_bits_where_marlin_would_keep_them(name, tmp_path, monkeypatch):
    monkeypatch.setattr(fp8, "_is_cuda", True)
    monkeypatch.setattr(fp8, "can_auto_enable_marlin_fp8", lambda: True)
    weight = write_model(tmp_path, "qwen3", name)["model.layers.0.self_attn.o_proj.weight"]
    x = torch.randn(5, HIDDEN).bfloat16()
    assert measure_error(Model(tmp_path).find("o_proj")(x)[0], x.float() @ weight.T) < 0.008
