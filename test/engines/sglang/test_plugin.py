"""The switch, the start-up line, what is left to SGLang, LoRA and determinism."""

import sys
from importlib import metadata
from unittest import mock

import pytest
import torch
from harness import IDS, read_entry_points, record_log
from host import Model
from safetensors.torch import load_file, save_file
from sglang.srt import plugins
from sglang.srt.configs.load_config import LoadFormat
from sglang.srt.layers import layernorm
from sglang.srt.layers.quantization.fp8 import Fp8MoEMethod
from sglang.srt.lora.layers import RowParallelLinearWithLoRA
from sglang.srt.model_executor import model_runner
from sglang.srt.models import deepseek_v2, qwen3
from stored import EXPERTS, FORMATS, HIDDEN, INNER, compute_logits, measure_error, write_model

from qgemm._kernel import Kernel
from qgemm_engines.sglang.takeover import Takeover


@pytest.mark.parametrize(
    ("switch", "version", "is_broken", "said"),
    [
        ("", "1.0.1", False, None),
        ("1", "0.5.17", False, "qgemm takes no layers: it knows sglang 1.0, and this is 0.5.17"),
        ("1", "1.0.1", True, None),
        ("1", "1.0.1", False, None),
    ],
)
def test_it_installs_wholly_or_not_at_all(switch, version, is_broken, said, monkeypatch):
    original = mock.Mock()
    monkeypatch.setattr(model_runner, "load_model_with_memory_saver", original)
    monkeypatch.setenv("QGEMM", switch)
    monkeypatch.setattr(metadata, "version", lambda _: version)
    monkeypatch.setattr(plugins, "entry_points", read_entry_points)
    monkeypatch.setattr(plugins, "_plugins_loaded", False)
    sys.modules["qgemm_engines.sglang"].install.cache_clear()
    if is_broken:
        # As when the library is missing, or SGLang has renamed a class.
        monkeypatch.delitem(sys.modules, "qgemm_engines.sglang")
        monkeypatch.setitem(sys.modules, "qgemm_engines.sglang.takeover", None)
    with record_log("sglang") as log:
        plugins.load_plugins()
    is_wanted = (switch, version, is_broken) == ("1", "1.0.1", False)
    assert (model_runner.load_model_with_memory_saver is not original) == is_wanted
    assert log == ([said] if said else [])


def test_one_line_says_what_was_taken(tmp_path):
    write_model(tmp_path, "qwen3_moe", "w4a16")
    assert Model(tmp_path).line.startswith("qgemm took 3 of 4 layers; left 1: not quantised (")


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({"fp8_gemm_runner_backend": "triton"}, "2: a linear backend is chosen"),
        ({"moe_runner_backend": "marlin"}, "1: an MoE backend is chosen"),
        ({"settings": {"enable_lora": True}}, "1: SGLang's LoRA for experts"),
        ({"settings": {"cpu_offload_gb": 1}}, "4: weights are offloaded"),
        ({"settings": {"enable_nvidia_megakernel": True}}, "4: a megakernel is chosen"),
        ({"settings": {"rl_on_policy_target": "fsdp"}}, "4: results must have a trainer's bits"),
        (
            {"settings": {"remote_instance_weight_loader_start_seed_via_transfer_engine": True}},
            "4: weights are copied between processes",
        ),
    ],
    ids=str,
)
def test_settings_that_leave_layers(options, left, tmp_path, repacked):
    write_model(tmp_path, "qwen3_moe", "w4a16")
    assert f"left {left}" in Model(tmp_path, **options).line
    # The router is not quantised.
    assert len(repacked) == min(int(left[0]), 3)


def test_experts_behind_another_dispatcher_are_left(tmp_path, monkeypatch):
    write_model(tmp_path, "qwen3_moe", "fp8-block")
    monkeypatch.setattr(Fp8MoEMethod, "process_weights_after_loading", mock.Mock())
    model = Model(tmp_path, settings={"moe_a2a_backend": "megamoe"})
    assert "left 1: its tokens go through all-to-all kernels" in model.line


def test_other_loaders_leave_everything(tmp_path):
    write_model(tmp_path, "qwen3", "w4a16")
    module = Model(tmp_path).module
    reasons = Takeover(LoadFormat.SHARDED_STATE).finish(module)
    assert reasons == ["the sharded_state loader repacks in its own way"] * 4


def test_a_layer_that_does_not_pack_is_left_untouched(tmp_path, repacked):
    write_model(tmp_path, "qwen3", "nvfp4a16")
    stored, name = load_file(tmp_path / "model.safetensors"), "model.layers.0.mlp."
    stored = {key: each.clone() for key, each in stored.items()}
    stored[name + "up_proj.weight_global_scale"] *= 2
    save_file(stored, tmp_path / "model.safetensors")
    model = Model(tmp_path)
    assert "took 3 of 4 layers; left 1: its fused parts have different global" in model.line
    assert repacked == [model.find("gate_up_proj")]
    codes = torch.cat([stored[f"{name}{each}_proj.weight_packed"] for each in ("gate", "up")])
    assert torch.equal(repacked[0].weight_packed, codes)


def test_layers_below_a_module_with_its_own_kernels_are_left(tmp_path, monkeypatch, repacked):
    write_model(tmp_path, "qwen3", "w4a16")
    monkeypatch.setattr(qwen3.Qwen3Attention, "__module__", "sglang.srt.models.kimi_k3")
    model = Model(tmp_path)
    assert "left 2: the model reads its weight" in model.line
    assert repacked == [model.find("qkv_proj"), model.find("o_proj")]


def test_sglang_does_not_quantise_for_our_layers(tmp_path):
    write_model(tmp_path, "llama", "fp8-static")
    layer = Model(tmp_path).find("o_proj")
    assert layernorm._fp8_static_input_scale(layer) is None


def test_deepseeks_mlp_does_not_take_our_bytes_for_deepgemm(tmp_path, monkeypatch):
    values = write_model(tmp_path, "qwen3", "fp8-block")

    def make_mlp(quant_config, prefix, **_):
        return deepseek_v2.DeepseekV2MLP(HIDDEN, INNER, "silu", quant_config, False, prefix, 100.0)

    def gate(y, out, limit):
        out.copy_(torch.nn.functional.silu(y[:, :INNER]) * y[:, INNER:])

    monkeypatch.setattr(qwen3, "Qwen3MLP", make_mlp)
    monkeypatch.setattr(deepseek_v2, "silu_and_mul_clamp", gate, raising=False)
    logits = Model(tmp_path).compute_logits(IDS)
    assert measure_error(logits, compute_logits(tmp_path, values, IDS)) < 0.12


def test_warming_up_makes_the_calls_of_a_step(tmp_path):
    write_model(tmp_path, "qwen3_moe", "fp8-static", attention_bias=True)
    model = Model(tmp_path)
    layers = [model.find(name) for name in ("qkv_proj", "o_proj", "experts")]
    assert len({layer.quant_method.identify_kernels(layer) for layer in layers}) == 3
    x, ids = torch.randn(3, HIDDEN).bfloat16(), torch.tensor([[0, 1]] * 3)
    with mock.patch.object(Kernel, "run", autospec=True, side_effect=Kernel.run) as run:
        for layer in layers:
            layer.quant_method.warm_up(layer)
        warmed = [call.args[0] for call in run.call_args_list]
        run.reset_mock()
        layers[0](x), layers[1](x), model.run_experts(x, ids, ids.float())
    assert [call.args[0] for call in run.call_args_list] == warmed != []


def test_the_dummy_loader(tmp_path):
    write_model(tmp_path, "qwen3_moe", "gptq")
    model = Model(tmp_path, load_format="dummy")
    assert "took 3 of 4" in model.line and model.compute_logits(IDS).isfinite().all()


def test_lora_adds_to_our_layer(tmp_path):
    values = write_model(tmp_path, "qwen3", "w4a16")
    model, x = Model(tmp_path, settings={"enable_lora": True}), torch.randn(3, HIDDEN).bfloat16()
    a, b = (torch.randn(shape).bfloat16() / 8 for shape in ((8, HIDDEN), (HIDDEN, 8)))

    def forward_with_base(layer, x, run_base, lora_a, lora_b, *arguments, **options):
        return run_base().add_(x @ lora_a.T @ lora_b.T)

    backend = mock.MagicMock(forward_with_base=forward_with_base, supports_lora_a_overlap=False)
    layer = RowParallelLinearWithLoRA(model.find("o_proj"), backend)
    # `set_lora_info` pins memory, which needs a GPU.
    vars(layer).update(set_lora=True, lora_a=a, lora_b=b, output_offset=None, lora_offsets=None)
    merged = values["model.layers.0.self_attn.o_proj.weight"] + b.float() @ a.float()
    assert measure_error(layer(x)[0], x.float() @ merged.T) < FORMATS["w4a16"].bound


def test_deterministic_inference(tmp_path):
    write_model(tmp_path, "qwen3_moe", "w4a16")
    model = Model(tmp_path, settings={"enable_deterministic_inference": True})
    qkv, experts = model.find("qkv_proj"), model.find("experts")
    for resident in (*qkv.quant_method._residents, *experts.quant_method._residents):
        assert "batch_invariant" in str(resident.format)
    x, (weights, ids) = torch.randn(70, HIDDEN).bfloat16(), torch.rand(70, EXPERTS).topk(2)
    assert torch.equal(qkv(x)[0][:1], qkv(x[:1])[0])
    many, one = (model.run_experts(x[:m], ids[:m], weights[:m]) for m in (70, 1))
    assert torch.equal(many[:1], one)
