"""Whole models, against float32 twins in Transformers."""

import pytest
import torch
from harness import link_golden, needs_golden
from host import Model
from safetensors.torch import load_file
from stored import FORMATS, compute_logits, measure_error, write_model
from torch._functorch._aot_autograd.autograd_cache import normalize_placeholder_names
from transformers import AutoModelForCausalLM, Mxfp4Config
from vllm.compilation.backends import split_graph

from qgemm_engines.projection import project
from qgemm_engines.vllm.fusion import fuse

IDS = torch.tensor([3, 17, 60, 5, 9, 41])


def compile_fused(model, inspect=lambda module: None):
    """Also returns each `project` as its count of layers, and whether it has a norm and an add."""
    calls = []

    def backend(module, inputs):
        fuse(module, model.config)
        for node in module.graph.find_nodes(op="call_function", target=project):
            _, _, _, biases, norm, _, residual = (*node.args, None, None, None)[:7]
            calls.append((len(biases), norm is not None, residual is not None))
        inspect(module)
        return torch._dynamo.lookup_backend("aot_eager")(module, inputs)

    torch._dynamo.reset()
    compiled = torch.compile(model.module.forward, backend=backend, fullgraph=True)

    def run(ids, positions):
        for each in (ids, positions):
            torch._dynamo.mark_dynamic(each, 0)
        return compiled(ids, positions)

    return run, calls


# vLLM runs Llama through Transformers' code, and has its own for Qwen3.
@pytest.mark.parametrize(
    ("family", "name", "changes"),
    [
        ("llama", "w4a16", {"mlp_bias": True, "attention_bias": True}),
        ("llama", "ct-fp8", {}),
        ("qwen3", "fp8-block", {}),
        ("qwen3", "fp8-static", {}),
    ],
)
def test_norms_and_gates_fuse(family, name, changes, tmp_path):
    values = write_model(tmp_path, family, name, **changes)
    model, expected = Model(tmp_path), compute_logits(tmp_path, values, IDS)
    run, calls = compile_fused(model)
    bound = 3 * FORMATS[name].bound
    assert measure_error(model.compute_logits(IDS), expected) < bound
    assert measure_error(model.compute_logits(IDS.clone(), run), expected) < bound
    assert measure_error(model.compute_logits(IDS[:3], run), expected[:3]) < bound
    assert calls == [(1, True, False), (1, False, False), (2, True, True)]


def test_the_norm_before_experts_is_taken(tmp_path):
    values = write_model(tmp_path, "qwen3_moe", "w4a16")
    model = Model(tmp_path)
    # On a GPU, vLLM hides the layer in this op.
    model.find("mlp.experts")._forward_entry = torch.ops.vllm.moe_forward
    run, calls = compile_fused(model)
    logits = model.compute_logits(IDS.clone(), run)
    assert measure_error(logits, compute_logits(tmp_path, values, IDS)) < 0.024
    assert calls == [(1, True, False), (1, False, False), (0, True, True)]


def test_values_with_other_uses_are_kept(tmp_path):
    values = write_model(tmp_path, "qwen3", "w4a16")
    model, seen = Model(tmp_path), {}
    for name in ("input_layernorm", "gate_up_proj"):
        model.find(name).register_forward_hook(lambda _, __, y, name=name: seen.update({name: y}))
    run, calls = compile_fused(model)
    logits = model.compute_logits(IDS.clone(), run)
    assert measure_error(logits, compute_logits(tmp_path, values, IDS)) < 0.024
    assert calls == [(1, False, False), (1, False, False), (1, True, True), (1, False, False)]


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_layers_share_their_compiled_pieces(family, tmp_path):
    """vLLM compiles one piece for all whose code is the same but for its inputs' names."""
    write_model(tmp_path, family, "w4a16")
    model = Model(tmp_path, load_format="dummy", hf_overrides={"num_hidden_layers": 3})
    codes = []

    @torch._functorch.config.patch(autograd_cache_normalize_inputs=True)
    def list_pieces(module):
        for piece in split_graph(module, ["host::attend"])[1]:
            if not piece.is_splitting_graph:
                with normalize_placeholder_names(piece.graph):
                    codes.append(piece.graph.code)

    model.compute_logits(IDS.clone(), compile_fused(model, list_pieces)[0])
    _, second, third, _ = codes
    assert second == third


@needs_golden
@pytest.mark.parametrize(
    "name",
    [
        "llama-ct-w4a16",
        "llama-ct-mxfp4a16",
        "llama-modelopt-fp8",
        "llama-modelopt-nvfp4a16",
        "llama-autoround-awq",
        "mixtral-ct-w4a16",
        "qwen3moe-ct-w4a16",
        "qwen3moe-fp8-block",
    ],
)
def test_golden(name, tmp_path):
    io, model = load_file(link_golden(name, tmp_path)), Model(tmp_path)
    # The stored logits are of activations that are not quantised.
    bound = 0.1 if "fp8" in name else 0.03
    assert measure_error(model.compute_logits(io["input_ids"][0]), io["logits"][0]) < bound


@needs_golden
def test_gpt_oss_experts(tmp_path):
    """Alone, since the stand-in for attention has no sinks."""
    link_golden("gptoss-mxfp4", tmp_path)
    model, x = Model(tmp_path), torch.randn(5, 128).bfloat16()
    options = {"quantization_config": Mxfp4Config(dequantize=True), "dtype": torch.float32}
    twin = AutoModelForCausalLM.from_pretrained(tmp_path, **options).model.layers[0].mlp.experts
    weights, ids = torch.rand(5, twin.num_experts).topk(2)
    with model.running():
        y = model.find("routed_experts").forward_modular(x, weights, ids.int())
        assert measure_error(y, twin.float()(x.float(), ids, weights)) < 8e-3
