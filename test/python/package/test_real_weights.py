"""A published model, quantised by public tools, gives those tools' own outputs.

It downloads the model, so it runs only if QGEMM_REAL_MODEL names one. See docs/python.md.
"""

import os

import pytest
import torch
import transformers
from safetensors.torch import save_file
from support import BOUND, DEVICE, error_of

import qgemm

MODEL = os.environ.get("QGEMM_REAL_MODEL")
pytestmark = pytest.mark.skipif(not MODEL, reason="needs QGEMM_REAL_MODEL")
DEPTH = 2
SENTENCE = "The capital of France is"


@pytest.fixture
def model():
    loaded = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
    # The simulator takes about a second for each projection.
    loaded.model.layers = loaded.model.layers[:DEPTH]
    loaded.config.num_hidden_layers = DEPTH
    return loaded.requires_grad_(False)


def record(model):
    """The input and the output of each projection on a sentence."""
    calls = {}
    for name, module in model.named_modules():
        if name.endswith("_proj"):
            module.register_forward_hook(
                lambda _, inputs, output, name=name: calls.update({name: (inputs[0], output)})
            )
    model(**transformers.AutoTokenizer.from_pretrained(MODEL)(SENTENCE, return_tensors="pt"))
    return calls


def compare(tool, folder, calls):
    checkpoint = qgemm.Checkpoint(folder)
    assert set(checkpoint.list_layers(quantized_only=True)) == set(calls)
    errors = [
        error_of(qgemm.QuantLinear.from_checkpoint(checkpoint, name).to(DEVICE)(x.to(DEVICE)), y)
        for name, (x, y) in calls.items()
    ]
    print(f"\n{tool}: {len(errors)} layers, worst error {max(errors):.2e}")
    assert max(errors) < BOUND


@pytest.mark.parametrize("symmetric", [True, False])
def test_compressed_tensors(symmetric, model, tmp_path):
    from compressed_tensors import quantization as ct
    from compressed_tensors.compressors import ModelCompressor
    from compressed_tensors.quantization.utils import calculate_qparams

    weights = ct.QuantizationArgs(num_bits=4, group_size=64, symmetric=symmetric)
    scheme = ct.QuantizationScheme(targets=["Linear"], weights=weights)
    config = ct.QuantizationConfig(config_groups={"int4": scheme}, ignore=["lm_head"])
    ct.apply_quantization_config(model, config)
    for module in model.modules():
        if hasattr(module, "weight_scale"):
            groups = module.weight.unflatten(1, (-1, weights.group_size))
            scale, zero = calculate_qparams(groups.amin(2), groups.amax(2), weights)
            module.weight_scale.data.copy_(scale)
            module.weight_zero_point.data.copy_(zero)
    calls = record(model)
    compressor = ModelCompressor.from_pretrained_model(model, quantization_format="pack-quantized")
    compressor.compress_model(model)
    model.save_pretrained(tmp_path)
    compressor.update_config(tmp_path)
    compare(f"compressed-tensors, symmetric={symmetric}", tmp_path, calls)

    config = transformers.AutoConfig.from_pretrained(tmp_path)
    ours = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    assert set(qgemm.load_checkpoint(ours, tmp_path)) == set(calls)
    assert torch.equal(ours.lm_head.weight, model.lm_head.weight)


def test_hqq(model, tmp_path):
    from hqq.core.quantize import BaseQuantizeConfig, HQQLinear

    tensors = {}
    for name, module in list(model.named_modules()):
        if name.endswith("_proj"):
            settings = BaseQuantizeConfig(nbits=4, group_size=64)
            layer = HQQLinear(module, settings, compute_dtype=torch.bfloat16, device="cpu")
            model.set_submodule(name, layer)
            tensors |= {f"{name}.{key}": value for key, value in layer.state_dict().items()}
    save_file(tensors, tmp_path / "model.safetensors")
    model.config.quantization_config = {"quant_method": "hqq", "quant_config": settings}
    model.config.save_pretrained(tmp_path)
    compare("hqq", tmp_path, record(model))
