"""Tiny models from real writers give answers that do not come from qgemm, or are refused by name.

They are in the folder models/ of QGEMM_GOLDEN_DIR.
"""

import os
import re
from pathlib import Path

import pytest
import torch
import transformers
import writers as w
from safetensors import safe_open
from safetensors.torch import load_file
from support import BOUND, DEVICE, error_of

import qgemm

GOLDEN = os.environ.get("QGEMM_GOLDEN_DIR")
FOLDERS = sorted(path.parent for path in Path(GOLDEN or "").glob("models/*/io.safetensors"))
pytestmark = [
    pytest.mark.skipif(not FOLDERS, reason="QGEMM_GOLDEN_DIR names no folder with models/"),
    pytest.mark.parametrize("folder", FOLDERS or [Path("none")], ids=lambda path: path.name),
]

# Why its layer is refused. Any other must be right.
LAYER_CAUSES = {"llama-gptqmodel-hadamard": "'rotation'"}


def read_answers(folder):
    with safe_open(folder / "io.safetensors", "pt") as file:
        return load_file(folder / "io.safetensors"), file.metadata()


def test_layer_from_python(folder):
    io, facts = read_answers(folder)
    options = {"weight_only": True, "act_dtype": torch.bfloat16}
    if cause := LAYER_CAUSES.get(folder.name):
        with pytest.raises(ValueError, match=cause):
            qgemm.QuantLinear.from_checkpoint(folder, facts["layer"], **options)
    else:
        layer = qgemm.QuantLinear.from_checkpoint(folder, facts["layer"], **options).to(DEVICE)
        assert error_of(layer(io["a"].to(DEVICE)), io["expected"]) < BOUND


def test_every_layer_can_run_as_configured(folder, tool):
    ended = tool("qgemm-run", "--checkpoint", folder, "--all-experts=ragged")
    if "needs a stack" in ended.stderr:
        ended = tool("qgemm-run", "--checkpoint", folder)
    if cause := LAYER_CAUSES.get(folder.name):
        assert cause in ended.stdout + ended.stderr
    else:
        refused = [line for line in ended.stdout.splitlines() if "unsupported" in line]
        assert ended.returncode == 0 and all("weight' is 'F32'" in line for line in refused)


def test_layer_from_the_tool(folder, tool, tmp_path):
    io, facts = read_answers(folder)
    inputs, output = tmp_path / "a.safetensors", tmp_path / "out.safetensors"
    w.save_tensors(inputs, {"a": io["a"]})
    ended = tool(
        *("qgemm-run", "--checkpoint", folder, "--layer", facts["layer"], "--weight-only"),
        *("--inputs", inputs, "--output", output),
    )
    if cause := LAYER_CAUSES.get(folder.name):
        assert ended.returncode == 2 and cause in ended.stderr
    else:
        assert ended.returncode == 0, ended.stderr
        assert error_of(load_file(output)["out"], io["expected"]) < BOUND


@torch.no_grad()
def test_model(folder, tmp_path):
    io, facts = read_answers(folder)
    kind, tokens = getattr(transformers, facts["auto_class"]), io["input_ids"].to(DEVICE)
    options = {"dtype": torch.bfloat16, "device_map": DEVICE}
    if cause := LAYER_CAUSES.get(folder.name):
        with pytest.raises(ValueError, match=cause):
            qgemm.from_pretrained(folder, kind, weight_only=True, **options)
        return
    model = qgemm.from_pretrained(folder, kind, weight_only=True, **options)
    floats = [each for each in (*model.parameters(), *model.buffers()) if each.is_floating_point()]
    assert sum(each.numel() for each in floats) <= int(facts["float_budget"])
    logits = model(input_ids=tokens).logits
    assert error_of(logits, io["logits"]) <= float(facts["bound"])

    model.save_pretrained(tmp_path)
    assert torch.equal(
        qgemm.from_pretrained(tmp_path, kind, **options)(input_ids=tokens).logits, logits
    )
    built = kind.from_config(transformers.AutoConfig.from_pretrained(folder), dtype=torch.bfloat16)
    assert qgemm.load_checkpoint(built, folder, weight_only=True)
    assert error_of(built.to(DEVICE).eval()(input_ids=tokens).logits, io["logits"]) <= float(
        facts["bound"]
    )

    if not re.search("fp8|a8|mixed", folder.name):
        return
    model = qgemm.from_pretrained(folder, kind, **options)
    logits = model(input_ids=tokens).logits
    # e4m3 rounds by up to 1 / 16, and the stored logits have no such rounding.
    assert error_of(logits, io["logits"]) < 1 / 16
    model.save_pretrained(tmp_path)
    assert torch.equal(
        qgemm.from_pretrained(tmp_path, kind, device_map=DEVICE)(input_ids=tokens).logits, logits
    )
