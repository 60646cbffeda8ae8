"""Writes a checkpoint shaped like Llama-3.1-8B, whose tensors are holes in a sparse file.

usage: hollow_llama.py FOLDER gptq|fp8 [PROJECTION...]
"""

import json
import math
import struct
import sys
from pathlib import Path

PROJECTIONS = {
    "self_attn.q_proj": (4096, 4096),
    "self_attn.k_proj": (1024, 4096),
    "self_attn.v_proj": (1024, 4096),
    "self_attn.o_proj": (4096, 4096),
    "mlp.gate_proj": (14336, 4096),
    "mlp.up_proj": (14336, 4096),
    "mlp.down_proj": (4096, 14336),
}
CONFIGS: dict[str, dict[str, object]] = {
    "gptq": {"bits": 4, "group_size": 128, "sym": False},
    "fp8": {"activation_scheme": "dynamic", "weight_block_size": [128, 128]},
}
WIDTHS = {"F8_E4M3": 1, "F16": 2, "BF16": 2, "I32": 4, "F32": 4}

Tensors = dict[str, tuple[str, list[int]]]


def describe_layer(method: str, n: int, k: int) -> Tensors:
    if method == "fp8":
        return {"weight": ("F8_E4M3", [n, k]), "weight_scale_inv": ("F32", [n // 128, k // 128])}
    return {
        "qweight": ("I32", [k // 8, n]),
        "qzeros": ("I32", [k // 128, n // 8]),
        "scales": ("F16", [k // 128, n]),
    }


def save(path: Path, tensors: Tensors) -> None:
    header, end = {}, 0
    for name, (dtype, shape) in tensors.items():
        start, end = end, end + math.prod(shape) * WIDTHS[dtype]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)


def main(folder: Path, method: str, only: list[str]) -> None:
    tensors = {
        f"model.layers.{index}.{projection}.{name}": tensor
        for index in range(32)
        for projection in only or PROJECTIONS
        for name, tensor in describe_layer(method, *PROJECTIONS[projection]).items()
    }
    if not only:
        tensors["lm_head.weight"] = ("BF16", [128256, 4096])
    folder.mkdir(exist_ok=True)
    save(folder / "model.safetensors", tensors)
    config = {"quantization_config": {"quant_method": method, **CONFIGS[method]}}
    (folder / "config.json").write_text(json.dumps(config))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
