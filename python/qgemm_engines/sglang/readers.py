"""The format behind each of SGLang's quantisation methods and schemes.

A class is known only by itself: a subclass may store anything.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.layers.quantization import fp8, modelopt_quant, mxfp4, w4afp8, w8a8_fp8, w8a8_int8
from sglang.srt.layers.quantization.awq import awq, schemes as awq_schemes
from sglang.srt.layers.quantization.compressed_tensors import compressed_tensors, schemes
from sglang.srt.layers.quantization.gptq import gptq, schemes as gptq_schemes

from qgemm_engines import formats
from qgemm_engines.formats import DeclinedError, Packed, Source
from qgemm_engines.startup import explain_unknown

# SGLang's method or scheme, and its layer, which are untyped here.
Method = Any
Layer = Any
Reader = Callable[[Source], Packed]


def _read_gptq(scheme: Method, source: Source) -> Packed:
    return formats.pack_gptq(source, scheme.quant_config)


def _read_awq(scheme: Method, source: Source) -> Packed:
    # SGLang subtracts the stored zeros, even where the config says that there are none.
    config = scheme.quant_config
    return formats.pack_integers(source, "awq", config.weight_bits, config.group_size, True)


def _read_wna16(scheme: Method, source: Source) -> Packed:
    if scheme.has_g_idx:
        raise DeclinedError("it has act-order")
    bits, has_zeros = 32 // scheme.pack_factor, not scheme.symmetric
    return formats.pack_integers(source, "compressed-tensors", bits, scheme.group_size, has_zeros)


def _read_wna16_experts(scheme: Method, source: Source) -> Packed:
    if scheme.actorder not in (None, "static", "weight") or not scheme.sym:
        raise DeclinedError("its experts have act-order or zero points")
    # SGLang transposes them as it loads.
    return formats.pack_integers(source, "gptq", scheme.num_bits, scheme.group_size, False)


def _read_w4a8_fp8_words(scheme: Method, source: Source) -> Packed:
    return formats.pack_integers(
        source, "compressed-tensors", scheme.num_bits, scheme.group_size, False, "a8-fp8"
    )


def _read_w4a8_fp8_pairs(method: Method, source: Source) -> Packed:
    return source.pack(
        "w4a8-fp8",
        "static",
        "weight",
        "weight_scale_inv",
        layout="pairs",
        group_size=method.quant_config.group_size,
        act_granularity="tensor",
    )


def _read_fp8(method: Method, source: Source) -> Packed:
    if source.get("weight").dtype != torch.float8_e4m3fn or getattr(method, "use_mxfp8", False):
        raise DeclinedError("it is not stored as FP8 with float scales")
    # Experts whose shards cut a block have finer ones than the config says.
    block = getattr(method, "w2_weight_block_size", None) if source.prefix == "w2_" else None
    block = block or getattr(method, "weight_block_size", None)
    # Marlin is SGLang's choice where activations stay in 16 bits, as on Ampere.
    scaling = None if getattr(method, "use_marlin", False) else source.find_scaling()
    return formats.pack_fp8(source, block, scaling)


def _read_w8a16_fp8(scheme: Method, source: Source) -> Packed:
    return formats.pack_fp8(source, None, None)


def _read_int8(method: Method, source: Source) -> Packed:
    return formats.pack_int8(source, getattr(method, "input_symmetric", True))


def _read_nvfp4(method: Method, source: Source) -> Packed:
    if source.has("pre_quant_scale"):
        raise DeclinedError("its input has AWQ's scales")
    return formats.pack_nvfp4(source)


def _read_mxfp4(method: Method, source: Source) -> Packed:
    return formats.pack_mxfp4(source, False)


# These leave everything to their layer's `scheme`.
_DELEGATES = (
    awq.AWQLinearMethod,
    awq.AWQMoEMethod,
    compressed_tensors.CompressedTensorsFusedMoEMethod,
    compressed_tensors.CompressedTensorsLinearMethod,
    gptq.GPTQMarlinLinearMethod,
    gptq.GPTQMarlinMoEMethod,
)

_READERS: dict[type, Callable[[Method, Source], Packed]] = {
    awq_schemes.AWQLinearScheme: _read_awq,
    awq_schemes.AWQMarlinLinearScheme: _read_awq,
    awq_schemes.AWQMoEScheme: _read_awq,
    gptq_schemes.GPTQMarlinLinearScheme: _read_gptq,
    gptq_schemes.GPTQMarlinMoEScheme: _read_gptq,
    schemes.CompressedTensorsWNA16: _read_wna16,
    schemes.CompressedTensorsWNA16MoE: _read_wna16_experts,
    schemes.CompressedTensorsW4AFP8MoE: _read_w4a8_fp8_words,
    schemes.CompressedTensorsW8A8Fp8: _read_fp8,
    schemes.CompressedTensorsW8A8Fp8MoE: _read_fp8,
    schemes.CompressedTensorsW8A16Fp8: _read_w8a16_fp8,
    schemes.CompressedTensorsW8A8Int8: _read_int8,
    schemes.CompressedTensorsW4A16Fp4: _read_nvfp4,
    schemes.CompressedTensorsW4A16Nvfp4MoE: _read_nvfp4,
    schemes.CompressedTensorsW4A16Mxfp4: _read_mxfp4,
    schemes.CompressedTensorsW4A16Mxfp4MoE: _read_mxfp4,
    fp8.Fp8LinearMethod: _read_fp8,
    fp8.Fp8MoEMethod: _read_fp8,
    modelopt_quant.ModelOptFp8LinearMethod: _read_fp8,
    modelopt_quant.ModelOptFp8MoEMethod: _read_fp8,
    modelopt_quant.ModelOptFp4LinearMethod: _read_nvfp4,
    modelopt_quant.ModelOptNvFp4A16LinearMethod: _read_nvfp4,
    modelopt_quant.ModelOptNvFp4FusedMoEMethod: _read_nvfp4,
    mxfp4.Mxfp4MoEMethod: _read_mxfp4,
    w4afp8.W4AFp8MoEMethod: _read_w4a8_fp8_pairs,
    w8a8_fp8.W8A8Fp8LinearMethod: _read_fp8,
    w8a8_fp8.W8A8FP8MoEMethod: _read_fp8,
    w8a8_int8.W8A8Int8LinearMethod: _read_int8,
    w8a8_int8.W8A8Int8MoEMethod: _read_int8,
}


def find_reader(layer: Layer) -> Reader:
    method = getattr(layer, "quant_method", None)
    owner = layer.scheme if type(method) in _DELEGATES else method
    if type(owner) not in _READERS:
        raise DeclinedError(explain_unknown(owner))
    return functools.partial(_READERS[type(owner)], owner)
