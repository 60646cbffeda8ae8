"""SGLang reads its environment as it is imported. Ranks inherit it."""

import os
import tempfile
from importlib import util
from pathlib import Path

import pytest

MODELS = Path(util.find_spec("sglang").origin).parent / "srt/models"
USED = {"deepseek_v2", "gpt_oss", "llama", "mixtral", "qwen3", "qwen3_moe"}
os.environ |= {
    "QGEMM": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "SGLANG_CACHE_DIR": tempfile.mkdtemp(),
    # Importing them all takes longer than the tests.
    "SGLANG_DISABLED_MODEL_ARCHS": ",".join({each.stem for each in MODELS.iterdir()} - USED),
    # No statistics, and no address but loopback.
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "SGLANG_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}


@pytest.fixture
def repacked(monkeypatch):
    """The layers that SGLang would have repacked for Marlin, which needs a GPU."""
    layers, schemes = [], "sglang.srt.layers.quantization.compressed_tensors.schemes"
    for kind in ("WNA16", "WNA16MoE", "W4A16Fp4"):
        name = f"{schemes}.CompressedTensors{kind}.process_weights_after_loading"
        monkeypatch.setattr(name, lambda _, layer: layers.append(layer))
    return layers
