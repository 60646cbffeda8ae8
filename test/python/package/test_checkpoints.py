"""Every variant of a checkpoint gives its own weight's product, or is refused by name."""

import json
import os

import pytest
import torch
import writers as w
from safetensors.torch import load_file
from support import BOUND, error_of

NAME = "model.layers.0.mlp.down_proj"
AWQ = {"quant_method": "awq", "group_size": 64}
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
BLOCKS = {"n": 192, "k": 320, "block": (128, 128), "name": ".weight_scale_inv"}
HQQ = {"quant_method": "hqq"}
MODELOPT = {"quant_method": "modelopt", "quant_algo": "NVFP4"}
FP8_CHANNEL = {"type": "float", "num_bits": 8, "strategy": "channel"}
INT8_CHANNEL = {"num_bits": 8, "strategy": "channel"}


def compressed(*arguments, **keys):
    return w.compressed_config(w.group(*arguments, **keys))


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
    "modelopt": (MODELOPT, w.nvfp4),
    "hqq": (HQQ, w.hqq),
    "hqq 8-bit": (HQQ, lambda: w.hqq(bits=8)),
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


def changed(write, suffix, change):
    def write_changed():
        tensors, weight = write()
        tensors[suffix] = change(tensors.get(suffix))
        return {end: tensor for end, tensor in tensors.items() if tensor is not None}, weight

    return write_changed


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


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--shard=n:0/5"], "N = 32 cannot be cut into 5"),
        (["--shard=n:2/2"], "--shard is 'n:2/2'"),
        (["--group-size=64"], "--group-size"),
        (["--output={folder}/model.safetensors"], "would destroy the input"),
    ],
)
def test_flag_that_does_not_fit(flags, cause, refusal, tmp_path):
    folder = w.save(tmp_path, w.gptq_config(), {NAME: w.gptq(act_order=True)[0]})
    assert cause in refusal(folder, *(flag.format(folder=folder) for flag in flags))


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
