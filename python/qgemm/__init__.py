"""Quantized matrix multiplication for PyTorch. docs/python.md is the manual."""

from qgemm._checkpoint import Checkpoint
from qgemm._functions import (
    Quantized,
    matmul,
    matmul_quantize,
    quantize_fp8,
    quantize_int8,
    quantize_nvfp4,
    silu_mul,
    silu_mul_fp8,
    silu_mul_nvfp4,
)
from qgemm._library import UnsupportedError, library
from qgemm._linear import QuantLinear
from qgemm._models import load_checkpoint, swap_linear_layers
from qgemm._packing import pack_weight, quantize_weight
from qgemm._weight import PackedWeight

__version__: str = library.qgemm_version().decode()

__all__ = [
    "Checkpoint",
    "PackedWeight",
    "QuantLinear",
    "Quantized",
    "UnsupportedError",
    "load_checkpoint",
    "matmul",
    "matmul_quantize",
    "pack_weight",
    "quantize_fp8",
    "quantize_int8",
    "quantize_nvfp4",
    "quantize_weight",
    "silu_mul",
    "silu_mul_fp8",
    "silu_mul_nvfp4",
    "swap_linear_layers",
]
