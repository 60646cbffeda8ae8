"""Every variant of a checkpoint gives its own weight's product, or is refused by name."""

import json
import os

import pytest
import torch
import writers as w
from configs import (
    AUTOROUND,
    AWQ,
    BLOCKS,
    BNB,
    DIVIDED,
    FBGEMM,
    FP8,
    HQQ,
    INT8_CHANNEL,
    MODELOPT,
    MX,
    added,
    as_exponents,
    changed,
    compressed,
    modelopt,
    mxfp8,
)
from support import BOUND, error_of
from test_activations import INPUTS
from writers import NAME

import qgemm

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
    **{
        f"packed {bits}-bit": (
            compressed(num_bits=bits, symmetric=False),
            lambda bits=bits: w.packed(bits=bits, zeros="words"),
        )
        for bits in (2, 3, 5, 6, 7)
    },
    "gptq 2-bit": (w.gptq_config(bits=2), lambda: w.gptq(bits=2, act_order=True)),
    "gptq 3-bit": (w.gptq_config(bits=3), lambda: w.gptq(bits=3, act_order=True)),
    "gptq 3-bit sym": (w.gptq_config(bits=3, sym=True), lambda: w.gptq(bits=3, zero=4)),
    "gptq 3-bit planes": (
        w.gptq_config(bits=3, format="gptq_p"),
        lambda: w.gptq(bits=3, version=2, planes=(2, 1)),
    ),
    "gptq 7-bit planes": (w.gptq_config(bits=7), lambda: w.gptq(bits=7, planes=(4, 2, 1))),
    "auto-round 5-bit": (AUTOROUND | {"bits": 5}, lambda: w.gptq(bits=5)),
    "nf4": (BNB, w.nf4),
    "nf4 nested across rows": (BNB, lambda: w.nf4(k=160, nested=True)),
    "nf4 as floats": (BNB, changed(w.nf4, ".weight", lambda b: b.view(-1, 2).view(torch.bfloat16))),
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
    "modelopt weight-only": (modelopt("W4A16_NVFP4", quant_method="modelopt_fp4"), w.nvfp4),
    "modelopt nested": ({"quantization": {"quant_algo": "FP8"}}, lambda: w.plain(block=(48, 192))),
    "modelopt rows": (
        modelopt("FP8_PER_CHANNEL_PER_TOKEN"),
        changed(w.plain, ".weight_scale", torch.flatten),
    ),
    "modelopt blocks": (
        modelopt("FP8_PB_WO", group_size=64),
        changed(
            lambda: w.plain(n=128, block=(64, 64)), ".weight_scale", lambda s: s[:, None, :, None]
        ),
    ),
    "modelopt int8": (modelopt("W8A16"), lambda: w.plain(torch.int8)),
    "modelopt mxfp4": (modelopt("W4A16_MXFP4"), lambda: w.mx_pairs(".weight")),
    "modelopt by its module": (
        modelopt(
            "MIXED_PRECISION",
            quantized_layers={
                "model.layers.0": {"quant_algo": "FP8"},
                "model.layers.0.mlp": {"quant_algo": "MXFP8", "group_size": 32},
            },
        ),
        mxfp8,
    ),
    "compressed mxfp4": (compressed("mxfp4-pack-quantized", **MX), w.mx_pairs),
    "compressed mxfp8": (compressed("mxfp8-quantized", num_bits=8, **MX), mxfp8),
    "int4 in bytes": (compressed("int-quantized"), w.int4_bytes),
    "any class": (compressed(targets=["FalconLinear"]), w.packed),
    "the class that fits": (
        w.compressed_config(
            w.group(targets=["Embedding"]), w.group(num_bits=8), w.group(targets=["MoELinear"])
        ),
        w.packed,
    ),
    "awq without zero_point": (AWQ | {"zero_point": False}, lambda: w.awq(zero=8)),
    "awq that has zeros after all": (AWQ | {"zero_point": False}, w.awq),
    "auto-round": (AUTOROUND | {"packing_format": "auto_round:auto_gptq"}, w.gptq),
    "auto-round's own zeros": (
        AUTOROUND | {"packing_format": "auto_round", "bits": 8},
        lambda: w.gptq(bits=8, version=2),
    ),
    "auto-round of old": (
        AUTOROUND | {"quant_method": "intel/auto-round", "backend": "auto_round:exllamav2"},
        lambda: w.gptq(version=2),
    ),
    "auto-round by pattern": (
        AUTOROUND
        | {
            "packing_format": "auto_round:auto_awq",
            "extra_config": {".*mlp.*": {"group_size": 32}, r"mlp\.down": {"group_size": 64}},
        },
        w.awq,
    ),
    "auto-round mxfp4": (AUTOROUND | {"data_type": "mx_fp", "group_size": 32}, w.mx_pairs),
    "auto-round nvfp4": (AUTOROUND | {"data_type": "nv_fp"}, lambda: w.nvfp4(inverted=True)),
    "auto-round fp8": (
        AUTOROUND | {"data_type": "fp", "bits": 8, "group_size": [128, 128]},
        lambda: w.plain(**BLOCKS),
    ),
    "fbgemm": (FBGEMM, added(w.plain, ".input_scale_ub", torch.tensor([1.5]))),
    "mxfp8": ({"quant_method": "mxfp8"}, lambda: mxfp8(".weight_scale_inv")),
    "w4afp8 expert": ({"quant_method": "w4afp8"}, w.int4_pairs),
    "w4afp8 dense": ({"quant_method": "w4afp8"}, lambda: w.plain(**BLOCKS)),
    "deepseek 32 x 32": (
        FP8 | {"weight_block_size": [32, 32]},
        changed(
            lambda: w.plain(block=(32, 32), name=".scale", scale=torch.uint8),
            ".scale",
            as_exponents,
        ),
    ),
    "deepseek expert": (
        FP8,
        changed(lambda: w.mx_pairs(".weight", ".scale", torch.int8), ".scale", as_exponents),
    ),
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
        "packed 5-bit",
        "gptq 3-bit",
        "nf4",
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


def test_codes_in_bytes_are_held_as_4_bits(tmp_path):
    folder = w.save(tmp_path, compressed("int-quantized"), {NAME: w.int4_bytes()[0]})
    assert qgemm.Checkpoint(folder).load_weight(NAME).b.numel() == 48 * 192 // 2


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
    w.write_index(folder, places)
    return places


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
    w.write_index(folder, places | {NAME + ".qweight": place.format(parent=tmp_path)})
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
    "1-bit codes": (compressed(num_bits=1), w.packed),
    "from GPTQModel 4": (
        w.gptq_config(bits=3, meta={"quantizer": ["gptqmodel:4.2.5"]}),
        lambda: w.gptq(bits=3),
    ),
    "32 at a time": (w.gptq_config(bits=5), w.gptq),
    "not NF4's table": (BNB, changed(w.nf4, ".weight.quant_map", torch.neg)),
    "absmax' has a NaN": (BNB, changed(w.nf4, ".weight.absmax", lambda scales: scales / 0)),
    "'fp4'": (BNB | {"bnb_4bit_quant_type": "fp4"}, w.nvfp4),
    "'load_in_8bit'": (BNB | {"load_in_8bit": True}, lambda: w.plain(torch.int8)),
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
    "'quant_algo' = 'w4a8_awq'": (modelopt("W4A8_AWQ"), w.nvfp4),
    "'quantized_layers' does not": (modelopt("MIXED_PRECISION"), w.nvfp4),
    "'mxfp6-pack-quantized'": (compressed("mxfp6-pack-quantized"), w.mx_pairs),
    "does not fit the config's 4 bits": (
        compressed("int-quantized"),
        changed(w.int4_bytes, ".weight", lambda codes: codes + 1),
    ),
    "which class it has": (
        w.compressed_config(
            w.group(targets=["Up"]), w.group(targets=["Down"], inputs={"strategy": "token"})
        ),
        w.packed,
    ),
    "'expert_dtype' = 'int4'": (FP8 | {"expert_dtype": "int4"}, lambda: w.mx_pairs(".weight")),
    "must be [1, 32]": ({"quant_method": "mxfp8", "weight_block_size": [1, 64]}, mxfp8),
    "'auto_round:mlx'": (AUTOROUND | {"packing_format": "auto_round:mlx"}, w.gptq),
    "'mx_int'": (AUTOROUND | {"data_type": "mx_int"}, w.mx_pairs),
    "'aqlm'": ({"quant_method": "aqlm"}, w.floats),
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
    "weight_scale_inv' has shape [48]": ({"quant_method": "fp8"}, w.divided),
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
    "need the strategy 'token'": (
        compressed("int-quantized", {"strategy": "tensor", "symmetric": False}, **INT8_CHANNEL),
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


def test_all_experts_of_a_layer_that_is_no_stack(tmp_path):
    checkpoint = qgemm.Checkpoint(w.save(tmp_path, w.gptq_config(), {NAME: w.gptq()[0]}))
    with pytest.raises(ValueError, match="needs a stack of experts"):
        checkpoint.load_weight(NAME, all_experts="contiguous")


def test_compiled_layer_has_its_quantiser_and_its_product(tool, tmp_path):
    folder = w.save(tmp_path, FP8, {NAME: w.plain(**BLOCKS)[0]})
    ptx = tool("qgemm-compile", "--checkpoint", folder, "--layer", NAME).stdout
    assert ptx.count(".entry") == 2
