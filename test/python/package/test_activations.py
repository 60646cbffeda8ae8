"""A checkpoint's activations are quantised as its config says, or are said to stay in 16 bits."""

import warnings

import pytest
import torch
import writers as w
from configs import (
    AUTOROUND,
    BLOCKS,
    FBGEMM,
    FP8,
    FP8_CHANNEL,
    INT8_CHANNEL,
    MODELOPT,
    MX,
    added,
    compressed,
    modelopt,
    mxfp8,
)
from support import BOUND, DEVICE, error_of
from writers import NAME

import qgemm


def cast(a, codes, scale):
    top = 448 if codes == w.E4M3 else 127
    scaled = (a.float() / scale).clamp(-top - (codes == torch.int8), top)
    return (scaled if codes == w.E4M3 else scaled.round()).to(codes).double() * scale


def amax(a, width):
    return a.float().abs().unflatten(1, (-1, width)).amax(2).repeat_interleave(width, 1)


def find_powers(a, width):
    return 2 ** (amax(a, width) / 448).log2().ceil()


def cast_around(a, scale, zero):
    return ((a.float() / scale + zero).round().clamp(-128, 127).double() - zero) * scale


def cast_by_range(a):
    least, most = a.float().aminmax(dim=1, keepdim=True)
    scale = (most.clamp(min=0) - least.clamp(max=0)) / 255
    return cast_around(a, scale, (-least.clamp(max=0) / scale).round() - 128)


STATIC = {"strategy": "tensor", "dynamic": False}
INPUTS = {
    "int8 tokens": (
        compressed("int-quantized", {"strategy": "token"}, **INT8_CHANNEL),
        lambda: w.plain(torch.int8),
        lambda a: cast(a, torch.int8, amax(a, 192) / 127),
    ),
    "int8 static": (
        compressed("int-quantized", STATIC, **INT8_CHANNEL),
        lambda: w.plain(torch.int8),
        lambda a: cast(a, torch.int8, 2**-8),
    ),
    "fp8 static": (
        compressed("float-quantized", STATIC | {"type": "float"}, **FP8_CHANNEL),
        w.plain,
        lambda a: cast(a, w.E4M3, 2**-8),
    ),
    "fp8 tokens on int4": (
        compressed(inputs={"strategy": "token", "type": "float"}),
        lambda: w.packed(k=192),
        lambda a: cast(a, w.E4M3, amax(a, 192) / 448),
    ),
    "fp8 powers of two": (
        FP8 | {"scale_fmt": "ue8m0"},
        lambda: w.plain(**BLOCKS | {"k": 256}),
        lambda a: cast(a, w.E4M3, find_powers(a, 128)),
    ),
    "int8 tokens on int4 in bytes": (
        compressed("int-quantized", {"strategy": "token"}),
        w.int4_bytes,
        lambda a: cast(a, torch.int8, amax(a, 192) / 127),
    ),
    "int8 asymmetric tokens": (
        compressed("int-quantized", {"strategy": "token", "symmetric": False}, **INT8_CHANNEL),
        lambda: w.plain(torch.int8),
        cast_by_range,
    ),
    "int8 asymmetric static": (
        compressed("int-quantized", STATIC | {"symmetric": False}, **INT8_CHANNEL),
        added(lambda: w.plain(torch.int8), ".input_zero_point", torch.tensor([-40]).char()),
        lambda a: cast_around(a, 2**-8, -40),
    ),
    "int8 dynamic tensor": (
        compressed("int-quantized", {"strategy": "tensor"}, **INT8_CHANNEL),
        lambda: w.plain(torch.int8),
        lambda a: cast(a, torch.int8, amax(a, 192).max() / 127),
    ),
    "fp8 dynamic tensor": (
        compressed("float-quantized", {"strategy": "tensor", "type": "float"}, **FP8_CHANNEL),
        w.plain,
        lambda a: cast(a, w.E4M3, amax(a, 192).max() / 448),
    ),
    "fbgemm": (FBGEMM, w.plain, lambda a: cast(a, w.E4M3, amax(a, 192).clamp(max=1.5) / 448)),
    "modelopt static": (modelopt("FP8"), w.plain, lambda a: cast(a, w.E4M3, 2**-8)),
    "modelopt static on mxfp4": (
        modelopt("W4A8_MXFP4_FP8"),
        lambda: w.mx_pairs(".weight"),
        lambda a: cast(a, w.E4M3, 2**-8),
    ),
    "mxfp8 on mxfp4": (
        compressed("mxfp4-pack-quantized", MX | {"strategy": "group"}, num_bits=4, **MX),
        w.mx_pairs,
        lambda a: cast(a, w.E4M3, find_powers(a, 32)),
    ),
    "auto-round fp8 tokens": (
        AUTOROUND | {"data_type": "fp", "bits": 8, "act_bits": 8, "act_group_size": -1},
        w.plain,
        lambda a: cast(a, w.E4M3, amax(a, 192) / 448),
    ),
    "w4afp8": (
        {"quant_method": "w4afp8"},
        w.int4_pairs,
        lambda a: cast(a, w.E4M3, amax(a, 256) / 448),
    ),
    "deepseek expert among 32 x 32": (
        FP8 | {"scale_fmt": "ue8m0", "weight_block_size": [32, 32]},
        lambda: w.mx_pairs(".weight", ".scale"),
        lambda a: cast(a, w.E4M3, find_powers(a, 32)),
    ),
}


@pytest.mark.parametrize("variant", INPUTS)
def test_activations_are_quantised_as_the_config_says(variant, run, tmp_path):
    config, write, quantize = INPUTS[variant]
    tensors, weight = write()
    tensors[".input_scale"] = torch.tensor([2**-8]).bfloat16()
    a = torch.randn(5, weight.shape[1]).bfloat16()
    out, report = run(w.save(tmp_path, config, {NAME: tensors}), a)
    assert [kernel["ops"] for kernel in report["kernels"]][-2:] == [["quantize"], ["matmul"]]
    assert error_of(out, quantize(a) @ weight.T) < 2e-3


@pytest.mark.parametrize("variant", [name for name in INPUTS if name.startswith("int8")])
def test_python_quantises_them_alike(variant, tmp_path):
    config, write, quantize = INPUTS[variant]
    tensors, weight = write()
    folder = w.save(tmp_path, config, {NAME: tensors | {".input_scale": torch.tensor([2**-8])}})
    layer = qgemm.QuantLinear.from_checkpoint(folder, NAME, out_dtype=torch.float32).to(DEVICE)
    a = (torch.randn(6, 192) + torch.arange(-3, 3)[:, None]).half()
    assert error_of(layer(a.to(DEVICE).view(2, 3, -1)).flatten(0, 1), quantize(a) @ weight.T) < 2e-3


def test_transformers_name_for_a_static_scale(tmp_path):
    tensors = w.plain(block=(48, 192))[0] | {".activation_scale": torch.tensor(0.25)}
    config = {"quant_method": "fp8", "activation_scheme": "static"}
    assert (
        qgemm.Checkpoint(w.save(tmp_path, config, {NAME: tensors})).load_static_scale(NAME) == 0.25
    )


def test_python_says_once_that_activations_stay_in_16_bits(tmp_path):
    checkpoint = qgemm.Checkpoint(w.save(tmp_path, MODELOPT, {name: w.nvfp4()[0] for name in "ab"}))
    with warnings.catch_warnings(record=True, action="always") as caught:
        checkpoint.load_weight("a", weight_only=True)
        assert not caught
        qgemm.QuantLinear.from_checkpoint(checkpoint, "a")
        checkpoint.load_weight("b")
    [warning] = caught
    assert "NVFP4 activations stay in 16 bits" in str(warning.message)
    assert warning.filename == __file__


def test_report_says_that_nvfp4_activations_are_not_quantised(run, tmp_path):
    folder = w.save(tmp_path, MODELOPT, {NAME: w.nvfp4()[0]})
    assert "NVFP4 activations stay in 16 bits" in run(folder, torch.ones(1, 96).half())[1]["note"]


def test_mxfp8_activations_stay_in_16_bits_on_fp8_weights(run, tmp_path):
    config = compressed("mxfp8-quantized", MX | {"strategy": "group"}, num_bits=8, **MX)
    tensors, weight = mxfp8()
    a = torch.randn(3, weight.shape[1]).bfloat16()
    out, report = run(w.save(tmp_path, config, {NAME: tensors}), a)
    assert "MXFP8 activations stay in 16 bits" in report["note"]
    assert error_of(out, a.double() @ weight.double().T) < 2e-3


def test_fp8_activations_stay_in_16_bits_on_a_gpu_without_fp8(run, tmp_path):
    tensors, weight = w.plain(**BLOCKS)
    a = torch.randn(3, 320).bfloat16()
    out, report = run(w.save(tmp_path, FP8, {NAME: tensors}), a, "--arch=sm_80")
    assert "no FP8 arithmetic" in report["note"] and error_of(out, a.double() @ weight.T) < BOUND
