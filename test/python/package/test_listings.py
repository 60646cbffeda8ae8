"""The tools' listing of a whole checkpoint."""

import json
import os
import struct

import pytest
import torch
import writers as w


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
    layers = {f"layers.{index}.down_proj": w.gptq()[0] for index in range(2)}
    ended = tool("qgemm-compile", "--checkpoint", w.save(tmp_path, w.gptq_config(), layers), *flags)
    assert ended.returncode == 2 and flags[0].partition("=")[0] in ended.stderr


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
    w.write_index(folder, {"a": name})
    errors.append(refusal(folder))
    assert all(error.removesuffix("\n").isprintable() for error in errors)
    assert entries.replace("\n", "").isprintable()


def save_hollow(folder, layers, shards, padding=0):
    """Experts whose tensors are holes, each named as a target of the config."""
    names = [f"model.experts.{index}.down_proj" for index in range(layers)]
    group = w.group("float-quantized", targets=names, type="float", num_bits=8, strategy="channel")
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
    w.write_index(folder, places)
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
    ended = tool(
        "qgemm-run", "--checkpoint", w.save(tmp_path, {"quant_method": "hqq"}, layers), "--json"
    )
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


def test_experts_are_listed_as_stacks_on_request(tool, tmp_path):
    layers = {f"experts.{index}.w2": w.gptq()[0] for index in range(3)} | {"o_proj": w.gptq()[0]}
    folder = w.save(tmp_path, w.gptq_config(), layers)

    def list_layers(*flags):
        listing = json.loads(tool("qgemm-run", "--checkpoint", folder, "--json", *flags).stdout)
        return {layer["name"]: layer["experts"] for layer in listing["layers"]}

    assert list_layers() == dict.fromkeys(layers, 0)
    assert list_layers("--all-experts=ragged") == {"experts.w2": 3, "o_proj": 0}
