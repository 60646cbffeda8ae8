"""The switch, the start-up line, reloading, LoRA and batch invariance."""

import sys
from importlib import metadata
from unittest import mock

import pytest
import torch
from harness import IDS, read_entry_points, record_log
from host import Model
from safetensors.torch import load_file
from stored import FORMATS, HIDDEN, compute_logits, measure_error, write_model
from vllm import envs
from vllm.config import LoRAConfig
from vllm.lora.layers import RowParallelLinearWithLoRA
from vllm.model_executor.model_loader import reload
from vllm.model_executor.model_loader.reload import direct

import qgemm_engines
from qgemm_engines.vllm.router import QgemmRouterMethod


@pytest.fixture
def log():
    with record_log("vllm") as lines:
        yield lines


def test_the_entry_point_is_declared():
    [point] = read_entry_points("vllm.general_plugins")
    assert point.load() is qgemm_engines.load_vllm


@pytest.mark.parametrize(
    ("switch", "version", "said"),
    [("", "0.36.0", []), ("0", "0.36.0", []), ("1", "0.360.1", ["knows vllm 0.36", "0.360.1"])],
)
def test_nothing_changes_without_the_switch_or_a_known_release(
    switch, version, said, monkeypatch, log
):
    monkeypatch.setenv("QGEMM", switch)
    monkeypatch.setattr(metadata, "version", lambda _: version)
    with mock.patch.object(sys.modules["qgemm_engines.vllm"], "install") as install:
        qgemm_engines.load_vllm()
    install.assert_not_called()
    assert len(log) == bool(said) and all(each in log[0] for each in said)


def test_a_misspelt_switch_is_refused(monkeypatch):
    monkeypatch.setenv("QGEMM", "yes please")
    with pytest.raises(ValueError, match="must be 1 or 0"):
        qgemm_engines.load_vllm()


def test_one_line_says_what_was_taken(tmp_path, log):
    write_model(tmp_path, "qwen3_moe", "w4a16")
    Model(tmp_path)
    [line] = log
    assert line.startswith("qgemm took 4 of 4 layers (")


def test_a_router_keeps_its_weight_as_stored(tmp_path):
    write_model(tmp_path, "qwen3_moe", "w4a16")
    router = Model(tmp_path).find("mlp.gate")
    stored = load_file(tmp_path / "model.safetensors")["model.layers.0.mlp.gate.weight"]
    assert isinstance(router.quant_method, QgemmRouterMethod)
    assert torch.equal(router.weight, stored)
    x = torch.randn(5, stored.shape[1]).bfloat16()
    with torch.no_grad():
        for weight in (stored, stored.flip(0)):
            router.weight.copy_(weight)
            assert measure_error(router(x)[0], x.float() @ weight.float().T) < 4e-3


def test_a_router_of_another_type_is_left(tmp_path, log):
    write_model(tmp_path, "qwen3_moe", "w4a16")
    Model(tmp_path, dtype="float16")
    assert "took 3 of 4 layers; left 1: the router is not in BF16" in log[0]


def test_a_layer_that_is_left_is_untouched(tmp_path, log):
    write_model(tmp_path, "qwen3", "w4a16")
    model = Model(tmp_path, linear_backend="marlin")
    assert "took 0 of 4 layers; left 4: a linear backend is chosen" in log[0]
    layer, stored = model.find("o_proj"), load_file(tmp_path / "model.safetensors")
    assert torch.equal(layer.weight_packed, stored["model.layers.0.self_attn.o_proj.weight_packed"])
    layer.scheme.kernel.process_weights_after_loading.assert_called_once()


def test_the_compile_cache_follows_what_was_taken(tmp_path):
    keys = []
    for name in ("w4a16", "w4a16", "w4a16-zeros"):
        write_model(tmp_path, "qwen3", name)
        Model(tmp_path)
        keys.append(envs.compile_factors()["QGEMM"])
    assert keys[0] == keys[1] != keys[2]


def test_fp8_codes_are_not_copied(tmp_path):
    write_model(tmp_path, "qwen3", "fp8-block")
    with mock.patch.object(torch.Tensor, "clone", side_effect=AssertionError):
        layer = Model(tmp_path).find("o_proj")
    stored = load_file(tmp_path / "model.safetensors")["model.layers.0.self_attn.o_proj.weight"]
    assert torch.equal(layer.weight, stored.view(torch.uint8).flatten())


@pytest.mark.parametrize("mode", ["direct", "layerwise"])
@pytest.mark.parametrize("name", ["w4a16-zeros", "fp8-static"])
def test_a_reload_keeps_every_address(name, mode, tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_RELOAD_MODE", mode)
    write_model(tmp_path / "old", "qwen3_moe", name)
    write_model(tmp_path / "new", "qwen3_moe", name, seed=1)
    expected, model = Model(tmp_path / "new").compute_logits(IDS), Model(tmp_path / "old")
    module, config = model.module, model.config.model_config
    addresses = {key: each.data_ptr() for key, each in module.named_parameters()}
    assert measure_error(model.compute_logits(IDS), expected) > 0.5
    weights = load_file(tmp_path / "new/model.safetensors").items()
    with model.running():
        if mode == "direct":
            direct.begin_direct_reload(module)
            module.load_weights(weights)
            direct.finish_direct_reload(module, config, torch.device("cpu"))
        else:
            reload.initialize_layerwise_reload(module)
            module.load_weights(weights)
            reload.finalize_layerwise_reload(module, config)
    assert addresses == {key: each.data_ptr() for key, each in module.named_parameters()}
    assert torch.equal(model.compute_logits(IDS), expected)


def test_experts_can_be_rebalanced(tmp_path):
    write_model(tmp_path, "qwen3_moe", "w4a16-zeros")
    model = Model(tmp_path)
    experts, x = model.find("routed_experts"), torch.randn(2, HIDDEN).bfloat16()
    ids, weights = torch.tensor([[0, 1], [2, 0]], dtype=torch.int32), torch.rand(2, 2)
    with model.running():
        expected = experts.forward_modular(x, weights, ids)
        for stack in experts.get_expert_weights():
            stack.copy_(stack.roll(1, 0))
        assert torch.equal(experts.forward_modular(x, weights, ids + 1), expected)


def test_lora_adds_to_our_layer(tmp_path):
    values = write_model(tmp_path, "qwen3", "w4a16")
    model, x = Model(tmp_path), torch.randn(3, HIDDEN).bfloat16()
    a, b = (torch.randn(shape).bfloat16() / 8 for shape in ((8, HIDDEN), (HIDDEN, 8)))

    def add_lora_linear(y, x, lora_a, lora_b, *arguments, **options):
        return y.add_(x @ lora_a[0][0, 0].T @ lora_b[0][0, 0].T)

    with model.running():
        layer = RowParallelLinearWithLoRA(model.find("o_proj"))
        layer.create_lora_weights(1, LoRAConfig(max_lora_rank=8, lora_dtype=torch.bfloat16))
        layer.set_mapping(mock.Mock(add_lora_linear=add_lora_linear))
        layer.set_lora(0, a, b)
        y, _ = layer(x)
    merged = values["model.layers.0.self_attn.o_proj.weight"] + b.float() @ a.float()
    assert measure_error(y, x.float() @ merged.T) < FORMATS["w4a16"].bound


def test_batch_invariance(tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    values = write_model(tmp_path, "qwen3_moe", "w4a16")
    model = Model(tmp_path)
    qkv, experts = model.find("qkv_proj"), model.find("routed_experts")
    for resident in (qkv.quant_method._resident, *experts.quant_method._residents):
        assert "batch_invariant" in str(resident.format)
    x, (weights, ids) = torch.randn(70, HIDDEN).bfloat16(), torch.rand(70, 4).topk(2)
    with model.running():
        assert torch.equal(qkv(x)[0][:1], qkv(x[:1])[0])
        many, one = (experts.forward_modular(x[:m], weights[:m], ids[:m].int()) for m in (70, 1))
    assert torch.equal(many[:1], one)
    assert measure_error(model.compute_logits(IDS), compute_logits(tmp_path, values, IDS)) < 0.024
