"""Writes and reads safetensors files, sharing no code with the tools."""

import json
import struct
import sys
from pathlib import Path

E4M3_ONE = b"\x38"


def write(path: Path, scale: float) -> None:
    """A case in which out[m, n] is 128 * scale * (m + 1), as an f32 [2, 3]."""
    tensors = {
        "a": ("F8_E4M3", [2, 128], E4M3_ONE * 256),
        "a_scale": ("F32", [2, 1], struct.pack("<2f", 1, 2)),
        "b": ("F8_E4M3", [3, 128], E4M3_ONE * 384),
        "b_scale": ("F32", [1, 1], struct.pack("<f", scale)),
    }
    save(path, "fp8_block_gemm", tensors)


def write_overflow(path: Path) -> None:
    """A QServe case in which channel 8, whose scale is stored second, leaves int8."""
    tensors = {
        "a": ("I8", [1, 32], bytes(32)),
        "a_scale": ("F16", [1], bytes(2)),
        "qweight": ("I8", [32, 16], b"\xff" * 512),
        "w_scale": ("F16", [32], bytes(64)),
        "scale_i8": ("I8", [1, 32], bytes([1, 16] + [1] * 30)),
        "zero_i8": ("I8", [1, 32], struct.pack("b", -100) * 32),
    }
    save(path, "qserve_w4a8_per_group", tensors)


def write_gate(path: Path) -> None:
    """Two by one rows [g, u], with a g so large that silu(g) is g."""
    save(path, "silu_and_mul", {"x": ("F16", [2, 1, 2], struct.pack("<4e", 32, 2, 64, -1))})


def save(path: Path, op: str, tensors: dict[str, tuple[str, list[int], bytes]]) -> None:
    header: dict[str, object] = {"__metadata__": {"op": op, "out_dtype": "f32"}}
    data = b""
    for name, (dtype, shape, contents) in tensors.items():
        offsets = [len(data), len(data) + len(contents)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += contents
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def show(path: Path) -> None:
    contents = path.read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    for name, entry in json.loads(contents[8:start]).items():
        first, end = entry["data_offsets"]
        code = {"F32": "<f", "F16": "<e"}.get(entry["dtype"], "B")
        values = struct.iter_unpack(code, contents[start + first : start + end])
        print(name, entry["dtype"], entry["shape"], [value for (value,) in values])


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]), float(sys.argv[3]))
    elif sys.argv[1] == "write-gate":
        write_gate(Path(sys.argv[2]))
    elif sys.argv[1] == "write-overflow":
        write_overflow(Path(sys.argv[2]))
    else:
        show(Path(sys.argv[2]))
