"""Whole models, against float32 twins in Transformers."""

import json
from unittest import mock

import pytest
import torch
from harness import link_golden, needs_golden
from host import Model
from safetensors.torch import load_file
from sglang.srt.compilation.torch_compile_decoration import patch_model
from sglang.srt.distributed import parallel_state
from sglang.srt.models import deepseek_v2
from sglang.srt.models.deepseek_common.attention_forward_methods import forward_mha
from stored import HIDDEN, measure_error, write_model


def check_golden(io, model, bound):
    assert measure_error(model.compute_logits(io["input_ids"][0]), io["logits"][0]) < bound


@needs_golden
@pytest.mark.parametrize(
    "name",
    [
        "gptoss-mxfp4",
        "llama-autoround",
        "llama-autoround-awq",
        "llama-ct-mxfp4a16",
        "llama-ct-w4a16",
        "llama-fp8-static",
        "llama-gptqmodel-awq",
        "llama-modelopt-fp8",
        "llama-modelopt-nvfp4a16",
        "mixtral-ct-w4a16",
        "qwen3moe-ct-w4a16",
        "qwen3moe-fp8-block",
    ],
)
def test_golden(name, tmp_path):
    io = load_file(link_golden(name, tmp_path))
    # SGLang reads AWQ without zero points only in F16.
    model = Model(tmp_path, dtype="float16" if "awq" in name else "bfloat16")
    assert "took 0" not in model.line
    # The stored logits are of activations that are not quantised.
    check_golden(io, model, 0.1 if "fp8" in name else 0.02)


@needs_golden
@pytest.mark.parametrize("is_fused", [False, True])
def test_deepseek(is_fused, tmp_path, monkeypatch, repacked):
    """It has latent attention, a scaled sum, and a shared expert that SGLang may route."""
    io = load_file(link_golden("deepseekv3-ct-w4a16", tmp_path))
    changes = {"moe_layer_freq": 1, "topk_method": "noaux_tc", "scoring_func": "sigmoid"}
    model = Model(
        tmp_path,
        json_model_override_args=json.dumps(changes),
        enforce_shared_experts_fusion=is_fused,
    )
    assert "left 1: the model reads its weight" in model.line
    latent = model.find("kv_b_proj")
    assert repacked == [latent]
    assert (model.find("mlp").num_fused_shared_experts == 1) == is_fused
    # Stand-ins for Marlin and the KV cache. Only on CUDA do experts apply the routed scale.
    weight = latent.scheme.dequantize_weight(latent)
    latent.forward = lambda x: (x @ weight.T.to(x.dtype), None)
    attention = model.find("self_attn")
    attention.dispatch_attn_forward_method = lambda _: deepseek_v2.AttnForwardMethod.MHA
    attention._set_mla_kv_buffer = mock.Mock()
    monkeypatch.setattr(forward_mha, "get_attn_backend", lambda: mock.Mock(resolve=lambda _: None))
    monkeypatch.setattr(deepseek_v2, "_is_cuda", True)
    # Its router would have Inductor compile for the CPU.
    with torch.compiler.set_stance("force_eager"):
        check_golden(io, model, 0.02)


@pytest.mark.parametrize("name", ["fp8-static", "w4a16"])
def test_one_compiled_graph_serves_any_batch(name, tmp_path):
    write_model(tmp_path, "qwen3_moe", name, attention_bias=True)
    model, graphs = Model(tmp_path), []
    qkv, mlp = model.find("qkv_proj"), model.find("mlp")

    def run(x):
        return qkv(x)[0], mlp(x)

    def backend(module, inputs):
        graphs.append(str(module.graph))
        return torch._dynamo.lookup_backend("aot_eager")(module, inputs)

    torch._dynamo.reset()
    compiled = torch.compile(run, backend=backend, fullgraph=True, dynamic=True)
    with patch_model(model.module, True, 4, parallel_state.get_tp_group()), torch.no_grad():
        for count, stance in ((9, "default"), (7, "fail_on_recompile")):
            x = torch.randn(count, HIDDEN).bfloat16()
            expected = run(x)
            with torch.compiler.set_stance(stance):
                assert all(map(torch.equal, compiled(x), expected))
    assert "qgemm_engines.project" in graphs[-1] and "qgemm.launch" in graphs[-1]
