"""The format behind each of vLLM's quantisation methods.

A class is known only by itself: a subclass may store anything.
"""

from collections.abc import Callable
from typing import Any

import torch
from vllm.model_executor.layers.quantization import auto_awq, auto_gptq, fp8, modelopt, mxfp4
from vllm.model_executor.layers.quantization.compressed_tensors import schemes
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors import (
    CompressedTensorsLinearMethod,
)
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors_moe import (
    compressed_tensors_moe_w4a4_mxfp4 as moe_w4a4_mxfp4,
    compressed_tensors_moe_w4a4_nvfp4 as moe_w4a4_nvfp4,
    compressed_tensors_moe_w4a8_fp8 as moe_w4a8_fp8,
    compressed_tensors_moe_w4a8_mxfp4 as moe_w4a8_mxfp4,
    compressed_tensors_moe_w8a8_fp8 as moe_w8a8_fp8,
    compressed_tensors_moe_w8a8_int8 as moe_w8a8_int8,
    compressed_tensors_moe_w8a8_mxfp8 as moe_w8a8_mxfp8,
    compressed_tensors_moe_wna16 as moe_wna16,
)
from vllm.model_executor.layers.quantization.utils import quant_utils as keys

from qgemm_engines import formats
from qgemm_engines.formats import DeclinedError, Packed, Source

# vLLM's method or scheme, which is untyped here.
Method = Any
Reader = Callable[[Method, Source], Packed]


def _read_gptq(method: Method, source: Source) -> Packed:
    return formats.pack_gptq(source, method.quant_config)


def _read_awq(method: Method, source: Source) -> Packed:
    config = method.quant_config
    return formats.pack_integers(
        source, "awq", config.weight_bits, config.group_size, config.zero_point
    )


def _read_words(method: Method, source: Source, activations: Any = "a16") -> Packed:  # noqa: ANN401
    # Each scheme keeps the width its own way, and all have this.
    bits = int(32 / (getattr(method, "pack_factor", None) or method.packed_factor))
    has_zeros = source.has("weight_zero_point")
    return formats.pack_integers(
        source, "compressed-tensors", bits, method.group_size, has_zeros, activations
    )


def _read_wna16(method: Method, source: Source) -> Packed:
    if getattr(method, "input_quant", None) is not None:
        return _read_wna8(method, source)
    return _read_words(method, source)


def _read_wna8(method: Method, source: Source) -> Packed:
    inputs = method.input_quant
    is_per_token = inputs and inputs.dynamic and inputs.symmetric and inputs.strategy == "token"
    if not is_per_token or inputs.num_bits != 8:
        raise DeclinedError("its activations do not have 8 bits and a scale for each token")
    return _read_words(method, source, "a8" if inputs.type == "int" else "a8-fp8")


def _read_w4a8_fp8(method: Method, source: Source) -> Packed:
    return _read_words(method, source, "a8-fp8")


def _read_fp8(method: Method, source: Source) -> Packed:
    # Experts whose shards cut a block have finer ones than the config says.
    block = getattr(method, "scale_block_size", getattr(source.layer, "weight_block_size", None))
    return formats.pack_fp8(source, block, source.find_scaling())


def _read_w8a16_fp8(method: Method, source: Source) -> Packed:
    return formats.pack_fp8(source, method.weight_block_size, None)


def _read_int8(method: Method, source: Source) -> Packed:
    return formats.pack_int8(source, getattr(method, "input_symmetric", True))


def _read_nvfp4(method: Method, source: Source) -> Packed:
    return formats.pack_nvfp4(source)


def _read_mxfp4(method: Method, source: Source) -> Packed:
    key = getattr(method, "activation_key", None)
    return formats.pack_mxfp4(source, key is not None and key.dtype == torch.float8_e4m3fn)


def _read_mxfp8(method: Method, source: Source) -> Packed:
    return formats.pack_mxfp8(source)


def _read_modelopt(method: Method, source: Source) -> Packed:
    weight, activation = method.spec.weight, method.spec.activation
    if getattr(source.layer, "_retain_weight_for_gather", False):
        raise DeclinedError("the model reads its weight")
    if weight == keys.kNvfp4Static:
        return formats.pack_nvfp4(source)
    if weight == keys.kMxfp8Static:
        return formats.pack_mxfp8(source)
    if weight in (keys.kFp8StaticTensorSym, keys.kFp8StaticChannelSym):
        return formats.pack_fp8(source, None, None if activation is None else source.find_scaling())
    raise DeclinedError(f"qgemm does not read ModelOpt's {weight}")


_SCHEMES: dict[type, Reader] = {
    schemes.CompressedTensorsWNA16: _read_wna16,
    schemes.CompressedTensorsWNA8Int: _read_wna8,
    schemes.CompressedTensorsW4A8Fp8: _read_w4a8_fp8,
    schemes.CompressedTensorsW8A8Fp8: _read_fp8,
    schemes.CompressedTensorsW8A16Fp8: _read_w8a16_fp8,
    schemes.CompressedTensorsW8A8Int8: _read_int8,
    schemes.CompressedTensorsW8A8Mxfp8: _read_mxfp8,
    schemes.CompressedTensorsW4A4Fp4: _read_nvfp4,
    schemes.CompressedTensorsW4A4Mxfp4: _read_mxfp4,
    schemes.CompressedTensorsW4A8Mxfp4: lambda _, source: formats.pack_mxfp4(source, True),
}


def _read_compressed_tensors(method: Method, source: Source) -> Packed:
    scheme = source.layer.scheme
    if type(scheme) not in _SCHEMES:
        raise DeclinedError(f"qgemm does not read {type(scheme).__name__}")
    return _SCHEMES[type(scheme)](scheme, source)


READERS: dict[type, Reader] = {
    CompressedTensorsLinearMethod: _read_compressed_tensors,
    auto_gptq.AutoGPTQLinearMethod: _read_gptq,
    auto_awq.AutoAWQLinearMethod: _read_awq,
    auto_awq.AutoAWQMarlinLinearMethod: _read_awq,
    fp8.Fp8LinearMethod: _read_fp8,
    modelopt.ModelOptLinearMethod: _read_modelopt,
    moe_wna16.CompressedTensorsWNA16MoEMethod: _read_wna16,
    moe_w4a8_fp8.CompressedTensorsW4A8Fp8MoEMethod: _read_w4a8_fp8,
    moe_w8a8_fp8.CompressedTensorsW8A8Fp8MoEMethod: _read_fp8,
    moe_w8a8_int8.CompressedTensorsW8A8Int8MoEMethod: _read_int8,
    moe_w8a8_mxfp8.CompressedTensorsW8A8Mxfp8MoEMethod: _read_mxfp8,
    moe_w4a4_nvfp4.CompressedTensorsW4A4Nvfp4MoEMethod: _read_nvfp4,
    moe_w4a4_mxfp4.CompressedTensorsW4A4Mxfp4MoEMethod: _read_mxfp4,
    moe_w4a8_mxfp4.CompressedTensorsW4A8Mxfp4MoEMethod: _read_mxfp4,
    auto_gptq.AutoGPTQMoEMethod: _read_gptq,
    auto_awq.AutoAWQMoEMethod: _read_awq,
    fp8.Fp8MoEMethod: _read_fp8,
    modelopt.ModelOptFp8MoEMethod: _read_fp8,
    modelopt.ModelOptMxFp8FusedMoE: _read_mxfp8,
    modelopt.ModelOptNvFp4FusedMoE: _read_nvfp4,
    mxfp4.GptOssMxfp4MoEMethod: _read_mxfp4,
    mxfp4.Mxfp4MoEMethod: _read_mxfp4,
    mxfp4.PackedMxfp4MoEMethod: _read_mxfp4,
}
