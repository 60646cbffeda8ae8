"""Everything that can be timed, and on which schemes."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata

from .cases import Case
from .errors import InputError

OURS = "qgemm"
YARDSTICK = "cublas-bf16"
UNFUSED = "qgemm-unfused"
# Another build of qgemm.
BASELINE = "qgemm-baseline"
VARIANTS = {name: f"{OURS}-{name}" for name in ("no-pdl", "invariant", "sm_80", "sm_86", "sm_89")}


def is_ours(name: str) -> bool:
    return name.startswith(OURS)


def list_native(case: Case, variants: Sequence[str]) -> list[str]:
    """What qgemm-bench times. Without a product, a row's bits never depend on M."""
    names = [OURS, *(VARIANTS[each] for each in variants)]
    if case.multiplies:
        return [YARDSTICK, *names]
    pair = [UNFUSED] if case.scheme == "silu-mul-nvfp4" else []
    return [name for name in names if name != VARIANTS["invariant"]] + pair


@dataclass(frozen=True)
class Peer:
    name: str
    # As pip knows it.
    package: str
    # "module:function" under adapters/.
    adapter: str
    schemes: tuple[str, ...]
    # Whether it compiles kernels into a cache on disk, which other processes can fill.
    compiles: bool = False

    def find_version(self) -> str | None:
        """None unless it is installed, and torch too."""
        try:
            metadata.version("torch")
            return metadata.version(self.package)
        except metadata.PackageNotFoundError:
            return None


BLOCK = ("fp8-block",)
MASKED = ("fp8-block-masked",)
INT4 = ("w4a16", "w4a16-hqq")
INT4_BACKWARD = ("w4a16-t", "w4a16-hqq-t")
FP8_WEIGHTS = ("w8a16-fp8", "w8a16-fp8-f16")
INT8 = ("w8a8", "w8a8-f16")
W4A8 = ("w4a8-channel", "w4a8-group")
OTHER_WIDTHS = ("w2a16", "w3a16", "w5a16", "w6a16", "w7a16")
WEIGHT_ONLY = (*INT4, *FP8_WEIGHTS, "w8a16")

PEERS = (
    Peer("cublas", "torch", "pytorch:matmul", ("f16", "bf16")),
    Peer("cublaslt", "torch", "pytorch:scale_blocks", BLOCK),
    Peer("cublaslt-per-row", "torch", "pytorch:scale_rows", ("fp8",)),
    Peer("cublaslt-per-tensor", "torch", "pytorch:scale_tensors", ("fp8",)),
    Peer("torch-int-mm", "torch", "pytorch:int_mm", INT8),
    Peer("tinygemm", "torch", "pytorch:tinygemm", INT4),
    Peer("dequantize-matmul", "torch", "pytorch:dequantize", WEIGHT_ONLY + INT4_BACKWARD),
    Peer("deepgemm-pdl", "sgl-deep-gemm", "deepgemm:multiply", BLOCK + MASKED, True),
    Peer(
        "humming-pdl",
        "humming-kernels",
        "humming:multiply",
        (*BLOCK, *MASKED, *WEIGHT_ONLY, *OTHER_WIDTHS, *INT8, *W4A8, "fp8", "w4a8-fp8"),
        True,
    ),
    Peer("humming-symmetric", "humming-kernels", "humming:multiply_symmetric", W4A8, True),
    Peer("flashinfer", "flashinfer-python", "flashinfer:multiply", BLOCK, True),
    Peer("tilelang", "tilelang", "tilelang:multiply", BLOCK, True),
    Peer("gemlite", "gemlite", "gemlite:multiply", INT4, True),
    Peer("torchao-hqq-triton", "torchao", "torchao:multiply", INT4 + INT4_BACKWARD, True),
    Peer("sglang-triton", "sglang", "sglang:triton", (*BLOCK, "silu-mul-fp8"), True),
    Peer("vllm-triton", "vllm", "vllm:triton", BLOCK, True),
    Peer("cutlass-vllm", "vllm", "vllm:cutlass", (*BLOCK, *INT8, "fp8")),
    Peer("marlin-vllm", "vllm", "vllm:marlin", ("w4a16", *FP8_WEIGHTS)),
    Peer("machete", "vllm", "vllm:machete", ("w4a16",)),
)


def choose_peers(names: Sequence[str]) -> list[Peer]:
    """A name is a peer's or its package's, or "all" or "none"."""
    known = ["all", "none", *(name for peer in PEERS for name in (peer.name, peer.package))]
    for name in names:
        if name not in known:
            listed = ", ".join(dict.fromkeys(known))
            raise InputError(f"there is no peer {name!r}; there are: {listed}")
    return [peer for peer in PEERS if {"all", peer.name, peer.package} & set(names)]
