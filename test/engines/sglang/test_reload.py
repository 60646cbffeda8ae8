"""New weights, through SGLang's own updater, at the addresses that CUDA graphs hold."""

import pytest
import torch
from harness import IDS, link_golden, needs_golden
from host import Model
from safetensors.torch import load_file, save_file
from sglang.srt.model_executor.model_runner_components.weight_exporter import WeightExporter
from stored import EXPERTS, HIDDEN, TOP_K, measure_error, write_model


def list_addresses(model):
    return {key: each.data_ptr() for key, each in model.module.named_parameters()}


def write_update(folder, name, is_new=lambda key: True):
    """Returns the tensors that change, and the logits of a server that starts with them."""
    for seed, each in enumerate(("old", "new")):
        write_model(folder / each, "qwen3_moe", name, seed)
    old, new = (load_file(folder / each / "model.safetensors") for each in ("old", "new"))
    changed = {key: each.clone() for key, each in new.items() if is_new(key)}
    save_file(old | changed, folder / "new/model.safetensors")
    return list(changed.items()), Model(folder / "new").compute_logits(IDS)


@pytest.mark.parametrize("name", ["awq", "fp8-static", "modelopt-nvfp4"])
def test_from_disk(name, tmp_path):
    (_, expected), model = write_update(tmp_path, name), Model(tmp_path / "old")
    addresses = list_addresses(model)
    assert measure_error(model.compute_logits(IDS), expected) > 0.5
    assert model.make_updater().update_weights_from_disk(str(tmp_path / "new"), "auto")[0]
    assert addresses == list_addresses(model)
    assert torch.equal(model.compute_logits(IDS), expected)


@pytest.mark.parametrize("name", ["w4a16", "gptq-8bit", "fp8-block"])
def test_parts_of_layers_with_requests_between_them(name, tmp_path):
    changed, expected = write_update(
        tmp_path, name, lambda key: "k_proj" in key or "experts.2.up_proj" in key
    )
    model = Model(tmp_path / "old")
    addresses, before, updater = (
        list_addresses(model),
        model.compute_logits(IDS),
        model.make_updater(),
    )
    updater.begin_weight_update()
    assert torch.equal(model.compute_logits(IDS), before)
    for part in (changed[:1], changed[1:]):
        assert updater.load_weights_from_distributed(part)[0]
    assert updater.end_weight_update(run_post_load=False) is None
    assert addresses == list_addresses(model)
    assert torch.equal(model.compute_logits(IDS), expected) and not torch.equal(expected, before)


@needs_golden
def test_padding_that_no_checkpoint_writes_stays_zero(tmp_path):
    link_golden("gptoss-mxfp4", tmp_path)
    model = Model(tmp_path)
    before = model.compute_logits(IDS % 24)
    assert model.make_updater().update_weights_from_disk(str(tmp_path), "auto")[0]
    assert torch.equal(model.compute_logits(IDS % 24), before)


def test_a_checkpoint_that_does_not_pack_is_rolled_back(tmp_path):
    tensors = dict(write_update(tmp_path, "nvfp4a16")[0])
    tensors["model.layers.0.mlp.experts.1.up_proj.weight_global_scale"] *= 2
    save_file(tensors, tmp_path / "new/model.safetensors")
    model = Model(tmp_path / "old")
    before = model.compute_logits(IDS)
    is_done, message = model.make_updater().update_weights_from_disk(str(tmp_path / "new"), "auto")
    assert not is_done and "Rolled back" in message
    assert torch.equal(model.compute_logits(IDS), before)


def test_balanced_experts_survive_an_update(tmp_path):
    write_model(tmp_path, "qwen3_moe", "awq")
    model = Model(tmp_path, settings={"enable_eplb": True})
    x, (weights, ids) = torch.randn(2, HIDDEN).bfloat16(), torch.rand(2, EXPERTS).topk(TOP_K)
    expected, updater = model.run_experts(x, ids, weights), model.make_updater()
    for stack in model.find("mlp").get_moe_weights():
        stack.copy_(stack.roll(1, 0))
    updater.begin_weight_update()
    updater.end_weight_update(run_post_load=True)
    assert torch.equal(model.run_experts(x, (ids + 1) % EXPERTS, weights), expected)


def test_packed_weights_are_not_exported(tmp_path):
    write_model(tmp_path, "qwen3", "w4a16")
    exporter = WeightExporter.__new__(WeightExporter)
    module = Model(tmp_path).module
    exporter.get_model = lambda: module
    with pytest.raises(RuntimeError, match="qgemm has packed"):
        exporter.save_sharded_model(str(tmp_path / "saved"))
