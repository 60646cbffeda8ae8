"""Tiny models from real writers give answers that do not come from qgemm, or are refused by name.

They are in the folder models/ of QGEMM_GOLDEN_DIR.
"""

import os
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
LAYER_CAUSES = {
    "llama-bnb-nf4": "'bitsandbytes'",
    "llama-bnb-nf4-nested": "'bitsandbytes'",
    **{f"llama-ct-w{bits}a16": f"{bits}-bit codes" for bits in (2, 3, 5, 6)},
    **{f"llama-gptqmodel-{bits}bit": f"{bits}-bit codes" for bits in (2, 3)},
    "llama-gptqmodel-hadamard": "'rotation'",
}
EXPERTS = "experts.*which is no linear layer"
MODEL_CAUSES = LAYER_CAUSES | {
    "deepseekv3-ct-w4a16": EXPERTS,
    "deepseekv4-fp8-mxfp4": "wkv', which is no linear layer",
    "gemma3-ct-w4a16": "'language_model.*which is no linear layer",
    "gptneox-ct-w4a16": "'lm_head.weight' is missing",
    "gptoss-mxfp4": EXPERTS,
    "mixtral-ct-w4a16": EXPERTS,
    "qwen3moe-ct-w4a16": EXPERTS,
    "qwen3moe-fp8-block": EXPERTS,
    "qwen3moe-w4afp8": EXPERTS,
    "starcoder2-awq-act-scales": "no place for .*act.scales",
}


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
def test_model(folder):
    io, facts = read_answers(folder)
    config = transformers.AutoConfig.from_pretrained(folder)
    model = getattr(transformers, facts["auto_class"]).from_config(config, dtype=torch.bfloat16)
    if cause := MODEL_CAUSES.get(folder.name):
        before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        with pytest.raises(ValueError, match=cause):
            qgemm.load_checkpoint(model, folder, weight_only=True)
        torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0, equal_nan=True)
    else:
        assert qgemm.load_checkpoint(model, folder, weight_only=True)
        logits = model.to(DEVICE).eval()(input_ids=io["input_ids"].to(DEVICE)).logits
        assert error_of(logits, io["logits"]) <= float(facts["bound"])
