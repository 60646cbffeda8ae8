"""Each format, from a checkpoint through vLLM's loader to a layer's result."""

import pytest
import torch
from host import Model
from stored import EXPERTS, FORMATS, HIDDEN, TOP_K, measure_error, run_experts, write_model

# vLLM itself has no experts in these.
DENSE_ONLY = ("w8a16-channel", "w4a8", "w8a8-static", "ct-fp8-a16")


@pytest.mark.parametrize("name", [name for name, each in FORMATS.items() if not each.draw_dense])
def test_layers(name, tmp_path):
    has_experts = name not in DENSE_ONLY
    values = write_model(tmp_path, "qwen3_moe" if has_experts else "qwen3", name)
    model, bound = Model(tmp_path), FORMATS[name].bound
    x = torch.randn(5, HIDDEN).bfloat16()
    qkv = torch.cat([values[f"model.layers.0.self_attn.{each}_proj.weight"] for each in "qkv"])
    with model.running():
        assert measure_error(model.find("qkv_proj")(x)[0], x.float() @ qkv.T) < bound
        if has_experts:
            weights, ids = torch.rand(5, EXPERTS).topk(TOP_K)
            # A token that pads a batch.
            ids[3] = -1
            y = model.find("routed_experts").forward_modular(x, weights, ids.int())
            assert measure_error(y, run_experts(values, x, ids, weights)) < 2 * bound
