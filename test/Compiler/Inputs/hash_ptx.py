"""Prints a hash of the PTX of a broad set of kernels, to show when a change alters one.

After a change that is meant to: python hash_ptx.py > ptx-hashes.txt
"""

import hashlib
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

GEMMS = [
    *("fp8-block", "fp8", "w8a8", "w4a8-channel", "w4a8-group", "w4a8-fp8", "w4a16", "w8a16"),
    *("w8a16-fp8", "nvfp4-a16", "mxfp4-a16", "mxfp4-fp8", "bf16"),
]
VARIANTS = [
    "fp8 --bias --fast-accumulation",
    "fp8-block --row-origin 64 --column-origin 32",
    "fp8-block --experts 8",
    "fp8-block --experts 8 --contiguous",
    "fp8-block --experts 8 --ending silu-mul-fp8",
    "fp8-block --experts 8 --contiguous --ending silu-mul",
    "fp8-block --ending silu-mul-fp8 --schedule 'tile = [128, 128, 128]'",
    "w8a8 --act-zero-point --out-dtype f32",
    "w4a16 --ending silu-mul --schedule 'swap = true'",
    *("w2a16", "w3a16", "w5a16", "w6a16", "w7a16", "nf4-a16", "w4a8", "mxfp8", "mxfp8-a16"),
    "w4a16 --act-order",
    "w4a16 --transposed --act-dtype f16",
    "w4a16 --batch-invariant --align out:2",
    "bf16 --schedule 'tile = [64, 64, 128], split_k = 2, teams = 2'",
    "bf16 --schedule 'multicast = a'",
]
ROWS = [
    *("quant-fp8", "quant-int8", "quant-nvfp4", "silu-mul", "silu-mul-fp8", "silu-mul-nvfp4"),
    "quant-fp8 --quant-granularity block --scale-layout packed",
    "quant-fp8 --quant-granularity static",
    "quant-int8 --row-sums",
    "silu-mul-fp8 --quant-granularity token",
    "silu-mul-fp8 --experts 8 --scale-layout column-major",
]
SIZES = "-n 4096 -k 2048"
CASES = [
    *(f"{each} {SIZES} -m {m} --arch sm_90a" for each in GEMMS + VARIANTS for m in (16, 4096)),
    *(f"{each} {SIZES} -m 200 --arch sm_89" for each in GEMMS),
    *(f"{each} {SIZES} -m 1 --arch sm_80" for each in ("w8a8", "w4a16", "w4a16 --act-order")),
    *(f"{each} -k {k} --arch sm_90a" for each in ROWS for k in (200, 28672)),
]


def describe(case: str) -> str:
    command = ["qgemm-compile", "--scheme", *shlex.split(case)]
    ptx = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return f"{hashlib.sha256(ptx).hexdigest()[:12]} {case}"


with ThreadPoolExecutor(4) as pool:
    print(*pool.map(describe, CASES), sep="\n")
