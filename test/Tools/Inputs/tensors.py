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
    header: dict[str, object] = {"__metadata__": {"op": "fp8_block_gemm", "out_dtype": "f32"}}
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
        values = struct.iter_unpack("<f", contents[start + first : start + end])
        print(name, entry["dtype"], entry["shape"], [value for (value,) in values])


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]), float(sys.argv[3]))
    else:
        show(Path(sys.argv[2]))
