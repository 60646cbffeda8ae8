"""Quantized matrix multiplication for PyTorch. docs/python.md is the manual."""

from qgemm._checkpoint import Checkpoint
from qgemm._format import WeightFormat, WeightView
from qgemm._functions import matmul, matmul_quantize
from qgemm._layer import Layer
from qgemm._library import UnsupportedError, library
from qgemm._linear import QuantLinear
from qgemm._models import load_checkpoint, swap_linear_layers
from qgemm._moe import moe
from qgemm._norm import matmul_prenorm, rms_norm
from qgemm._packing import check_supported, pack_weight, quantize_weight
from qgemm._pretrained import from_pretrained
from qgemm._quantizers import (
    Quantized,
    quantize_fp8,
    quantize_int8,
    quantize_nvfp4,
    silu_mul,
    silu_mul_fp8,
    silu_mul_nvfp4,
)
from qgemm._weight import PackedWeight

__version__: str = library.qgemm_version().decode()

__all__ = [
    "Checkpoint",
    "Layer",
    "PackedWeight",
    "QuantLinear",
    "Quantized",
    "UnsupportedError",
    "WeightFormat",
    "WeightView",
    "check_supported",
    "from_pretrained",
    "load_checkpoint",
    "matmul",
    "matmul_prenorm",
    "matmul_quantize",
    "moe",
    "pack_weight",
    "quantize_fp8",
    "quantize_int8",
    "quantize_nvfp4",
    "quantize_weight",
    "rms_norm",
    "silu_mul",
    "silu_mul_fp8",
    "silu_mul_nvfp4",
    "swap_linear_layers",
]
