"""Every variant of a checkpoint gives its own weight's product, or is refused by name."""

import json
import os
import struct

import pytest
import torch
import writers as w
from safetensors.torch import load_file
from support import BOUND, error_of

import qgemm

NAME = "model.layers.0.mlp.down_proj"
AWQ = {"quant_method": "awq", "group_size": 64}
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
BLOCKS = {"n": 192, "k": 320, "block": (128, 128), "name": ".weight_scale_inv"}
DIVIDED = {"quant_method": "fp8", "format": "float8_e4m3fn", "weight_scale_semantics": "inverse"}
HQQ = {"quant_method": "hqq"}
MODELOPT = {"quant_method": "modelopt", "quant_algo": "NVFP4"}
FP8_CHANNEL = {"type": "float", "num_bits": 8, "strategy": "channel"}
INT8_CHANNEL = {"num_bits": 8, "strategy": "channel"}


def compressed(*arguments, **keys):
    return w.compressed_config(w.group(*arguments, **keys))


def changed(write, suffix, change):
    def write_changed():
        tensors, weight = write()
        tensors[suffix] = change(tensors.get(suffix))
        return {end: tensor for end, tensor in tensors.items() if tensor is not None}, weight

    return write_changed


def added(write, suffix, tensor):
    return changed(write, suffix, lambda _: tensor)


@pytest.fixture
def run(tool, tmp_path):
    """The output and the report of a layer, with `a` as its input."""

    def run(folder, a, *flags, name=NAME):
        inputs, output = tmp_path / "a.safetensors", tmp_path / "out.safetensors"
        w.save_tensors(inputs, {"a": a})
        ended = tool(
            *("qgemm-run", "--checkpoint", folder, "--layer", name, "--inputs", inputs),
            *("--output", output, "--out-dtype=f32", "--json", *flags),
        )
        assert ended.returncode == 0, ended.stderr
        return load_file(output)["out"].clone(), json.loads(ended.stdout)

    return run


@pytest.fixture
def expect(run):
    def expect(folder, weight, *flags, name=NAME, bias=0):
        a = torch.randn(3, weight.shape[1]).bfloat16()
        out, _ = run(folder, a, "--weight-only", *flags, name=name)
        assert error_of(out, a.double() @ weight.T + bias) < BOUND

    return expect


@pytest.fixture
def refusal(tool):
    def refusal(folder, *flags, name=NAME):
        ended = tool("qgemm-run", "--checkpoint", folder, "--layer", name, "-m", 1, *flags)
        assert ended.returncode == 2, ended.stderr
        return ended.stderr

    return refusal


VARIANTS = {
    "gptq": (w.gptq_config(), w.gptq),
    "gptq v2": (w.gptq_config(format="gptq_v2"), lambda: w.gptq(version=2)),
    "gptq 8-bit rows": (w.gptq_config(bits=8, group_size=-1), lambda: w.gptq(bits=8, group=192)),
    "gptq unflagged act-order": (w.gptq_config(desc_act=False), lambda: w.gptq(act_order=True)),
    "gptq sym": (w.gptq_config(sym=True), lambda: w.gptq(zero=8)),
    "gptq not really sym": (w.gptq_config(sym=True), w.gptq),
    "gptq first override": (
        w.gptq_config(
            dynamic={
                r"mlp\.down": {"bits": 2},
                "(.*.*)*!": {"bits": 2},
                r"+:z|.*\.\d+\.(?!attn).*down": {"bits": 8, "group_size": 32},
                ".*": {"bits": 3},
            }
        ),
        lambda: w.gptq(bits=8, group=32),
    ),
    "awq": (AWQ | {"version": "GEMM"}, w.awq),
    "packed": (compressed(), w.packed),
    "packed zeros": (compressed(symmetric=False), lambda: w.packed(zeros="words")),
    "packed older zeros": (compressed(symmetric=False), lambda: w.packed(zeros="bytes")),
    "packed 8-bit": (
        compressed(num_bits=8, symmetric=False),
        lambda: w.packed(n=22, bits=8, zeros="words"),
    ),
    "packed act-order": (compressed(actorder="group"), lambda: w.packed(act_order=True)),
    "pattern before class": (
        w.compressed_config(w.group(targets=["re:.*down_proj$"]), w.group(num_bits=8)),
        w.packed,
    ),
    "name before pattern": (
        w.compressed_config(w.group(targets=[NAME]), w.group(targets=["re:.*"], num_bits=8)),
        w.packed,
    ),
    "top-level format": (
        w.compressed_config(w.group(None, **INT8_CHANNEL), format="naive-quantized"),
        lambda: w.plain(torch.int8),
    ),
    "blocks": (
        compressed("float-quantized", type="float", strategy="block", block_structure=[32, "64"]),
        lambda: w.plain(block=(32, 64)),
    ),
    "compressed nvfp4": (
        compressed("nvfp4-pack-quantized", group_size=16),
        lambda: w.nvfp4(inverted=True),
    ),
    "fp8 edge blocks": (FP8, lambda: w.plain(**BLOCKS, scale=torch.float16)),
    "fp8 exponents": (FP8, lambda: w.plain(**BLOCKS, scale=torch.uint8)),
    "fp8 by torch's name": (FP8 | {"fmt": "float8_e4m3fn"}, lambda: w.plain(**BLOCKS)),
    "fp8 one scale": ({"quant_method": "fp8"}, lambda: w.plain(block=(48, 192))),
    "fp8 divisors for rows": (DIVIDED | {"weight_scale_method": "row"}, w.divided),
    "fp8 divisors for blocks": (
        DIVIDED | {"weight_scale_method": "block", "weight_block_size": [16, 64]},
        lambda: w.divided(block=(16, 64)),
    ),
    "fp8 one divisor by override": (
        DIVIDED | {"dynamic": {".*down": {"weight_scale_method": "tensor"}}},
        lambda: w.divided(block=(48, 192)),
    ),
    "awq override": (AWQ | {"dynamic": {".*down": {"group_size": 32}}}, lambda: w.awq(group=32)),
    "autoround override": (
        w.gptq_config(provider="auto-round", iters=9, extra_config={NAME: {"bits": 8}}),
        lambda: w.gptq(bits=8),
    ),
    "harmless keys": (
        w.gptq_config(Damp_Percent=0.1, meta={"any": 1}, rotation=None, new=False, newer={}),
        w.gptq,
    ),
    "scale for the cache": (
        compressed() | {"kv_cache_scheme": {"num_bits": 8}},
        added(w.packed, ".k_scale", torch.tensor(0.5)),
    ),
    "symmetric with zeros": (
        compressed(),
        added(w.packed, ".weight_zero_point", torch.zeros(20, 4, dtype=torch.int8)),
    ),
    "outputs left in 16 bits": (
        w.compressed_config(w.group() | {"output_activations": {"num_bits": 8}}),
        added(w.packed, ".output_scale", torch.tensor(0.5)),
    ),
    "modelopt": (MODELOPT, w.nvfp4),
    "hqq": (HQQ, w.hqq),
    "hqq 8-bit": (HQQ, lambda: w.hqq(bits=8)),
    "hqq odd N": (HQQ, lambda: w.hqq(n=23, k=256)),
    "hqq as floats": (HQQ, lambda: w.hqq(as_float=True)),
    "left in floats": (w.gptq_config(), w.floats),
    "no quantisation": (None, w.floats),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_gives_its_product(variant, expect, tmp_path):
    config, write = VARIANTS[variant]
    tensors, weight = write()
    bias = torch.randn(len(weight)).half()
    expect(w.save(tmp_path, config, {NAME: tensors | {".bias": bias}}), weight, bias=bias)


@pytest.mark.parametrize(
    "variant",
    [
        "gptq",
        "gptq unflagged act-order",
        "awq",
        "packed zeros",
        "packed act-order",
        "fp8 edge blocks",
        "fp8 divisors for blocks",
        "modelopt",
        "hqq",
        "left in floats",
    ],
)
def test_shards_that_cut_groups_give_the_whole(variant, run, tmp_path):
    config, write = VARIANTS[variant]
    tensors, weight = write()
    bias = 10 * torch.randn(len(weight))
    folder = w.save(tmp_path, config, {NAME: tensors | {".bias": bias}})
    a = torch.randn(3, weight.shape[1]).bfloat16()
    expected = a.double() @ weight.T + bias
    halves = [run(folder, a, "--weight-only", f"--shard=n:{part}/2")[0] for part in range(2)]
    assert error_of(torch.cat(halves, 1), expected) < BOUND
    quarters = [run(folder, a, "--weight-only", f"--shard=k:{part}/4")[0] for part in range(4)]
    assert error_of(sum(quarters), expected) < BOUND


def cast(a, codes, scale):
    top = 448 if codes == w.E4M3 else 127
    scaled = (a.float() / scale).clamp(-top - (codes == torch.int8), top)
    return (scaled if codes == w.E4M3 else scaled.round()).to(codes).double() * scale


def amax(a, width):
    return a.float().abs().unflatten(1, (-1, width)).amax(2).repeat_interleave(width, 1)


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
        lambda a: cast(a, w.E4M3, 2 ** (amax(a, 128) / 448).log2().ceil()),
    ),
}


@pytest.mark.parametrize("variant", INPUTS)
def test_activations_are_quantised_as_the_config_says(variant, run, tmp_path):
    config, write, quantize = INPUTS[variant]
    tensors, weight = write()
    tensors[".input_scale"] = torch.tensor([2**-8]).bfloat16()
    a = torch.randn(5, weight.shape[1]).bfloat16()
    out, report = run(w.save(tmp_path, config, {NAME: tensors}), a)
    assert [kernel["ops"] for kernel in report["kernels"]] == [["quantize"], ["matmul"]]
    assert error_of(out, quantize(a) @ weight.T) < 2e-3


def test_report_says_that_nvfp4_activations_are_not_quantised(run, tmp_path):
    folder = w.save(tmp_path, MODELOPT, {NAME: w.nvfp4()[0]})
    assert "NVFP4 activations stay in 16 bits" in run(folder, torch.ones(1, 96).half())[1]["note"]


def test_fp8_activations_stay_in_16_bits_on_a_gpu_without_fp8(run, tmp_path):
    tensors, weight = w.plain(**BLOCKS)
    a = torch.randn(3, 320).bfloat16()
    out, report = run(w.save(tmp_path, FP8, {NAME: tensors}), a, "--arch=sm_80")
    assert "no FP8 arithmetic" in report["note"] and error_of(out, a.double() @ weight.T) < BOUND


@pytest.mark.parametrize(
    ("config", "name", "stem"),
    [({"quant_method": "mxfp4"}, "experts.down_proj", "_"), (None, "block.0.mlp.mlp2", "_weight.")],
)
def test_one_expert_of_a_stack(config, name, stem, expect, refusal, tool, tmp_path):
    tensors, weights = w.mxfp4(stem=stem)
    folder = w.save(tmp_path, config, {name: tensors})
    expect(folder, weights[2], "--expert=2", name=name, bias=tensors["_bias"][2])
    assert "expert 3 was asked for" in refusal(folder, "--expert=3", name=name)
    whole = tool("qgemm-run", "--checkpoint", folder, "--layer", name, "--all-experts=masked")
    assert "3, masked" in whole.stdout and whole.returncode == 0


def test_gpt2_stores_its_weights_transposed(expect, tmp_path):
    tensors, weight = w.floats(24, 24)
    folder = w.save(tmp_path, None, {"h.0.attn.c_proj": tensors}, model_type="gpt2")
    expect(folder, weight.T, name="h.0.attn.c_proj")


def test_deepseeks_router_does_not_add_its_bias(expect, tmp_path):
    name, (tensors, weight) = "layers.0.ffn.gate", w.floats()
    layers = {name: tensors | {".bias": torch.ones(24)}}
    expect(w.save(tmp_path, None, layers, model_type="deepseek_v4"), weight, name=name)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_config_as_people_save_it(encoding, expect, tmp_path):
    tensors, weight = w.gptq(version=2)
    config = {"Quant_Method": "GPTQ", "bits": "4", "group_size": 128.0, "format": "GPTQ_V2"}
    folder = w.save(tmp_path, None, {NAME: tensors})
    text = json.dumps(
        {"limit": float("inf"), "text_config": {"quantization_config": config}}, indent=1
    )
    (folder / "config.json").write_text(text, encoding=encoding, newline="\r\n")
    expect(folder, weight)


@pytest.mark.parametrize(
    ("file", "keys", "write"),
    [
        (
            "quantize_config.json",
            {"bits": 4, "group_size": 128, "checkpoint_format": "gptq_v2"},
            lambda: w.gptq(version=2),
        ),
        ("quant_config.json", {"w_bit": 4, "q_group_size": 64, "version": "GEMM"}, w.awq),
        ("hf_quant_config.json", {"quantization": {"quant_algo": "NVFP4"}}, w.nvfp4),
    ],
)
def test_side_config(file, keys, write, expect, tmp_path):
    tensors, weight = write()
    (tmp_path / file).write_text(json.dumps(keys))
    expect(w.save(tmp_path, None, {NAME: tensors}), weight)


def split(folder, tensors):
    """Gives each tensor a file of its own, which is a link as in a hub's cache."""
    w.save(folder, w.gptq_config(), {})
    (folder / "model.safetensors").unlink()
    places = {name: f"model-{index}.safetensors" for index, name in enumerate(tensors)}
    for name, file in places.items():
        w.save_tensors(folder.parent / file, {name: tensors[name]})
        (folder / file).symlink_to(f"../{file}")
    write_index(folder, places)
    return places


def write_index(folder, places):
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def test_layer_across_linked_files(expect, tmp_path):
    tensors, weight = w.gptq()
    split(tmp_path / "snapshot", w.flatten({NAME: tensors}))
    expect(tmp_path / "snapshot", weight)


@pytest.mark.parametrize(
    ("place", "cause"),
    [
        ("../model-0.safetensors", "points outside the folder"),
        ("{parent}/model-0.safetensors", "points outside the folder"),
        ("model-1.safetensors", "which lacks it"),
        ("absent.safetensors", "absent.safetensors': No such file"),
        ("pipe", "it is not a file"),
    ],
)
def test_bad_index(place, cause, refusal, tmp_path):
    folder = tmp_path / "snapshot"
    places = split(folder, w.flatten({NAME: w.gptq()[0]}))
    os.mkfifo(folder / "pipe")
    write_index(folder, places | {NAME + ".qweight": place.format(parent=tmp_path)})
    assert cause in refusal(folder)


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("model.safetensors", lambda data: data[:-9], "cut short"),
        ("model.safetensors", lambda _: b"version https://git-lfs.example/spec", "Git LFS pointer"),
        ("config.json", lambda data: data[:-9], "is not JSON"),
    ],
)
def test_damaged_file(file, damage, cause, refusal, tmp_path):
    path = w.save(tmp_path, w.gptq_config(), {NAME: w.gptq()[0]}) / file
    path.write_bytes(damage(path.read_bytes()))
    message = refusal(tmp_path)
    assert cause in message and file in message


REFUSALS = {
    "3-bit codes": (w.gptq_config(bits=3), w.gptq),
    "'marlin'": (w.gptq_config(checkpoint_format="marlin"), w.gptq),
    "disagree": (w.gptq_config(checkpoint_format="gptq", format="gptq_v2"), w.gptq),
    "'int16'": (w.gptq_config(pack_dtype="int16"), w.gptq),
    "the wrong version": (w.gptq_config(sym=True), lambda: w.gptq(zero=8, version=2)),
    "scales' has shape [2, 32]": (w.gptq_config(group_size=64), w.gptq),
    "'group_size' = '0'": (w.gptq_config(group_size=0), w.gptq),
    "qweight' is missing": (w.gptq_config(), changed(w.gptq, ".qweight", lambda _: None)),
    "in group 2": (w.gptq_config(), changed(w.gptq, ".g_idx", lambda index: index + 1)),
    "scales' has a NaN": (w.gptq_config(), changed(w.gptq, ".scales", lambda scales: scales / 0)),
    "pattern '(?<=a)b'": (w.gptq_config(dynamic={"(?<=a)b": {}}), w.gptq),
    "pattern 'proj": (w.gptq_config(dynamic={r"proj\Z": {}}), w.gptq),
    "'gemv'": (AWQ | {"version": "GEMV"}, w.awq),
    "'bitsandbytes'": ({"quant_method": "bitsandbytes"}, w.floats),
    "no 'quantization_config'": (None, w.gptq),
    "axis 0": (HQQ, lambda: w.hqq(axis=0)),
    "2-bit codes": (HQQ, lambda: w.hqq(bits=2)),
    "into the next": (HQQ, lambda: w.hqq(group=128)),
    "in pairs, but there are 69": (HQQ, added(w.hqq, ".shape", torch.tensor([23, 192]))),
    "'rotation' = 'hadamard'": (w.gptq_config(rotation="hadamard"), w.gptq),
    "'rotation_config'": (w.gptq_config(rotation_config={"block_size": 32}), w.gptq),
    "'spinquant_config'": (AWQ | {"spinquant_config": {"r1": True}}, w.awq),
    "'adapter'": (w.gptq_config(dynamic={".*": {"adapter": {"rank": 8}}}), w.gptq),
    "'sub_block_structure'": (compressed(sub_block_structure=[1, 16]), w.packed),
    "'input_transform'": (w.compressed_config(w.group() | {"input_transform": 1}), w.packed),
    "'shift'": (HQQ | {"quant_config": {"mlp": {"weight_quant_params": {"shift": 0}}}}, w.hqq),
    "'fp8_dtype_flavor'": (FP8 | {"fp8_dtype_flavor": "fnuz"}, lambda: w.plain(**BLOCKS)),
    "'weight_scale_semantics'": (DIVIDED | {"weight_scale_semantics": "log"}, w.divided),
    "or a zero": (DIVIDED, changed(w.divided, ".weight_scale_inv", torch.zeros_like)),
    "'activation' is not": (w.gptq_config(activation={"mode": "w4afp8"}), w.gptq),
    "'act_bits' is not": (AWQ | {"act_bits": 4}, w.awq),
    "'data_type'": (w.gptq_config(data_type="mx_fp"), w.gptq),
    "'packing_format'": (w.gptq_config(packing_format="auto_round"), w.gptq),
    "'llm-awq'": (AWQ | {"backend": "llm-awq"}, w.awq),
    "'output_activations'": (
        w.compressed_config(w.group() | {"output_activations": {"num_bits": 8}}),
        w.packed,
    ),
    "'scale_dtype'": (
        compressed(inputs={"strategy": "token", "type": "float", "scale_dtype": "torch.uint8"}),
        lambda: w.packed(k=192),
    ),
    "lora_A.weight' is not": (w.gptq_config(), added(w.gptq, ".lora_A.weight", torch.ones(2, 192))),
    "input_scale' is not": (AWQ, added(w.awq, ".input_scale", torch.ones(192))),
    "pre_quant_scale' is not": (None, added(w.floats, ".pre_quant_scale", torch.ones(40))),
    "weight_scale' is not": (
        FP8,
        added(lambda: w.plain(**BLOCKS), ".weight_scale", torch.ones(2, 3)),
    ),
    "says [48, 190]": (
        compressed("int-quantized", **INT8_CHANNEL),
        added(lambda: w.plain(torch.int8), ".weight_shape", torch.tensor([48, 190])),
    ),
    "zero_point' is not": (compressed(), lambda: w.packed(zeros="bytes")),
    "AWQ variant": (MODELOPT, changed(w.nvfp4, ".pre_quant_scale", lambda _: torch.ones(96))),
    "finite and above 0": (MODELOPT, changed(w.nvfp4, ".weight_scale_2", torch.zeros_like)),
    "'transform_config'": (compressed() | {"transform_config": {"u": {}}}, w.packed),
    "'ignore' names it": (compressed() | {"ignore": ["re:.*mlp"]}, w.packed),
    "targets it": (compressed(targets=["re:down_proj"]), w.packed),
    "zero_point' is missing": (compressed(symmetric=False), w.packed),
    "asymmetric activations": (
        compressed("int-quantized", STATIC | {"symmetric": False}, **INT8_CHANNEL),
        lambda: w.plain(torch.int8),
    ),
    "weight' is 'F32'": (None, lambda: w.floats(dtype=torch.float32)),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusal_names_its_cause(cause, refusal, tmp_path):
    config, write = REFUSALS[cause]
    assert cause in refusal(w.save(tmp_path, config, {NAME: write()[0]}))


@pytest.mark.parametrize("file", ["quantize_config.json", "quantization_config.json"])
def test_key_in_a_side_config_is_not_ignored(file, refusal, tmp_path):
    (tmp_path / file).write_text(json.dumps(AWQ | {"rotation": "random"}))
    assert "'rotation'" in refusal(w.save(tmp_path, AWQ, {NAME: w.awq()[0]}))


NAN, INFINITY = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("variant", "suffix", "value"),
    [
        ("gptq", ".scales", NAN),
        ("gptq sym", ".scales", -INFINITY),
        ("packed", ".weight_scale", NAN),
        ("hqq", ".zero", INFINITY),
        ("fp8 edge blocks", ".weight", NAN),
        ("fp8 edge blocks", ".weight_scale_inv", INFINITY),
        ("fp8 exponents", ".weight_scale_inv", 255),
        ("fp8 divisors for rows", ".weight_scale_inv", INFINITY),
        ("modelopt", ".weight_scale", NAN),
        ("modelopt", ".weight_scale_2", INFINITY),
        ("int8 tokens", ".weight_scale", NAN),
        ("fp8 static", ".input_scale", NAN),
        ("left in floats", ".weight", INFINITY),
        ("awq", ".bias", NAN),
    ],
)
def test_value_that_is_not_finite_is_refused_everywhere(variant, suffix, value, refusal, tmp_path):
    config, write, *_ = (VARIANTS | INPUTS)[variant]
    tensors, weight = write()
    sound = tensors.get(suffix, torch.ones(len(weight) if suffix == ".bias" else 1))
    values = sound.float().contiguous()
    values.view(-1)[-1] = value
    folder = w.save(tmp_path, config, {NAME: tensors | {suffix: values.to(sound.dtype)}})
    assert f"{suffix}' " in refusal(folder)
    with pytest.raises(ValueError, match=f"{suffix}' (has a NaN|is .* must be finite)"):
        qgemm.QuantLinear.from_checkpoint(folder, NAME)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--shard=n:0/5"], "N = 32 cannot be cut into 5"),
        (["--shard=n:2/2"], "--shard is 'n:2/2'"),
        (["--all-experts=masked"], "--all-experts needs a stack"),
        (["--expert=0"], "--expert needs a stack"),
        (["--group-size=64"], "--group-size"),
        (["--output={folder}/model.safetensors"], "would destroy the input"),
    ],
)
def test_flag_that_does_not_fit(flags, cause, refusal, tmp_path):
    folder = w.save(tmp_path, w.gptq_config(), {NAME: w.gptq(act_order=True)[0]})
    assert cause in refusal(folder, *(flag.format(folder=folder) for flag in flags))


@pytest.mark.parametrize(
    "flags",
    [
        ["--all-experts=masked"],
        ["--expert=1", "--emit=bundle"],
        ["--schedule=stages = 2", "--emit=bundle"],
        ["--live-rows=1"],
        ["--emit=mlir"],
    ],
)
def test_flag_that_a_whole_checkpoint_would_ignore(flags, tool, tmp_path):
    layers = {f"experts.{index}.down_proj": w.gptq()[0] for index in range(2)}
    ended = tool("qgemm-compile", "--checkpoint", w.save(tmp_path, w.gptq_config(), layers), *flags)
    assert ended.returncode == 2 and flags[0].partition("=")[0] in ended.stderr


def test_all_experts_of_a_layer_that_is_no_stack(tmp_path):
    checkpoint = qgemm.Checkpoint(w.save(tmp_path, w.gptq_config(), {NAME: w.gptq()[0]}))
    with pytest.raises(ValueError, match="needs a stack of experts"):
        checkpoint.load_weight(NAME, all_experts="contiguous")


def test_names_reach_no_terminal_raw(tool, refusal, tmp_path):
    name, escaped = "é\n\x1b[2J\x9b\u202e", r"é\u000a\u001b[2J\u009b\u202e"
    folder = w.save(tmp_path, w.gptq_config(), {name: w.gptq()[0], name + "2": w.gptq(bits=8)[0]})
    listing = tool("qgemm-run", "--checkpoint", folder).stdout.splitlines()
    assert [line.split()[0] for line in listing] == [escaped, escaped + "2"]
    entries = tool("qgemm-run", "--checkpoint", folder, "--json").stdout
    assert json.loads(entries)["layers"][0]["name"] == name
    report = tool("qgemm-run", "--checkpoint", folder, "--layer", name, "-m", 1).stdout
    assert escaped in report
    errors = [refusal(folder, name=name + "2"), refusal(folder, name="other")]
    (folder / "model.safetensors").unlink()
    write_index(folder, {"a": name})
    errors.append(refusal(folder))
    assert all(error.removesuffix("\n").isprintable() for error in errors)
    assert entries.replace("\n", "").isprintable()


def save_hollow(folder, layers, shards, padding=0):
    """Experts whose tensors are holes, each named as a target of the config."""
    names = [f"model.experts.{index}.down_proj" for index in range(layers)]
    group = w.group("float-quantized", targets=names, **FP8_CHANNEL)
    w.save(folder, w.compressed_config(group), {})
    (folder / "model.safetensors").unlink()
    parts = {".weight": ("F8_E4M3", [128, 128], 2**14), ".weight_scale": ("F32", [128, 1], 512)}
    places = {}
    for shard in range(shards):
        header, end, path = {}, 0, folder / f"model-{shard}.safetensors"
        for name in names[shard::shards]:
            for suffix, (dtype, shape, size) in parts.items():
                offsets = [end, end := end + size]
                header[name + suffix] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        text = json.dumps(header).encode().ljust(padding)
        path.write_bytes(struct.pack("<Q", len(text)) + text)
        os.truncate(path, 8 + len(text) + end)
        places |= dict.fromkeys(header, path.name)
    write_index(folder, places)
    return folder


def test_header_may_be_as_long_as_upstream_allows(tool, tmp_path):
    folder = save_hollow(tmp_path, 2, 1, padding=100_000_000)
    assert tool("qgemm-run", "--checkpoint", folder).stdout.count("N = 128") == 2


def test_listing_is_linear_in_tensors_and_shards(tool, tmp_path):
    def measure(layers, shards):
        """The processor's time, which other work on the machine does not add to."""
        folder = save_hollow(tmp_path / str(layers), layers, shards)
        before = sum(os.times()[2:4])
        assert tool("qgemm-run", "--checkpoint", folder).stdout.count("N = 128") == layers
        return sum(os.times()[2:4]) - before

    assert measure(40_000, 400) < 2 * 10 * measure(4_000, 40)


def test_listing_shows_every_layer(tool, refusal, tmp_path):
    layers = {
        "layers.10": w.hqq(bits=8)[0],
        "layers.2": w.hqq(axis=0)[0],
        "layers.3": w.hqq(group=24)[0],
        "lm_head": w.floats()[0],
        "norm": {".weight": torch.ones(4)},
    }
    ended = tool("qgemm-run", "--checkpoint", w.save(tmp_path, HQQ, layers), "--json")
    assert ended.returncode == 0
    assert [
        (layer["name"], layer.get("scheme")) for layer in json.loads(ended.stdout)["layers"]
    ] == [
        ("layers.2", None),
        ("layers.3", None),
        ("layers.10", "w8a16"),
        ("lm_head", "bf16"),
    ]
    text = tool("qgemm-compile", "--checkpoint", tmp_path).stdout
    assert "layers.2   unsupported: HQQ's axis 0" in text
    assert "the nearest name is 'lm_head'" in refusal(tmp_path, name="lmhead")


def test_compiled_layer_has_its_quantiser_and_its_product(tool, tmp_path):
    folder = w.save(tmp_path, FP8, {NAME: w.plain(**BLOCKS)[0]})
    ptx = tool("qgemm-compile", "--checkpoint", folder, "--layer", NAME).stdout
    assert ptx.count(".entry") == 2
