"""Humming, with its heuristics' kernel for each M, and dependent launch on."""

import json

import torch
from humming.forward import humming_forward
from humming.layer import HummingLayer
from humming.tune import get_heuristics_config
from torch import Tensor

from ..errors import RunError
from ..kernel import Kernel
from ..operands import Operands, pack_codes, pad_token_scales

EIGHT_BIT_TYPES = {torch.float8_e4m3fn: "float8e4m3", torch.int8: "int8"}
WEIGHT_NAMES = ("weight", "weight_scale", "zero_point", "weight_scale_2")


def convert_weight(operands: Operands) -> tuple[dict[str, object], dict[str, Tensor]]:
    """Its description of the weight, and the tensors of a checkpoint."""
    rows, columns = operands.get_block("b_scale")
    if operands.case.n % rows:
        raise RunError("N must be a multiple of the scales' block")
    config: dict[str, object] = {"dtype": "float8e4m3", "group_size": columns}
    if rows > 1:
        config["group_size_n"] = rows
    scale = operands["b_scale"].float()
    if "b_outer_scale" in operands:
        scale = scale * operands["b_outer_scale"]
    tensors = {"weight_scale": scale}

    codes = operands["b"]
    if not codes.is_floating_point():
        config["dtype"] = f"uint{operands.weight_bits}"
        codes, zero = operands.get_unsigned_weight()
        codes = pack_codes(codes, operands.weight_bits)
        if "b_zero" in operands:
            config |= {"has_zero_point": True, "is_fp_zero_point": True}
            tensors["zero_point"] = zero
        elif "b_offset" in operands:
            config["has_zero_point"] = True
            words = pack_codes(zero.T.to(torch.uint8), 4).flatten().view(torch.int32)
            tensors["zero_point"] = words.view(zero.shape[1], -1).T
    return config, tensors | {"weight": codes.view(torch.int32)}


def make_layer(operands: Operands) -> HummingLayer:
    weight_config, tensors = convert_weight(operands)
    input_config = None
    if "a_scale" in operands:
        group = operands.get_block("a_scale")[1]
        input_config = {"dtype": EIGHT_BIT_TYPES[operands["a"].dtype], "group_size": group}
    with torch.device("cuda"):
        layer = HummingLayer(
            shape_n=operands.case.n,
            shape_k=operands.case.k,
            weight_config=weight_config,
            input_config=input_config,
            num_experts=operands.case.groups if "groups" in operands else None,
            torch_dtype=operands.output_type,
        )
    layer.load_from_tensors(tensors)
    layer.transform()
    return layer


def multiply(operands: Operands) -> Kernel:
    if __name__ not in operands.packed:
        operands.packed[__name__] = make_layer(operands)
    layer = operands.packed[__name__]
    a = operands["a"].flatten(0, -2)
    arguments = {"inputs": a, "outputs": operands.make_output().flatten(0, -2)}
    compute: dict[str, object] = {"gemm_type": "dense"}
    if "groups" in operands:
        compute["gemm_type"] = "grouped_masked"
        arguments["expert_layout"] = operands["groups"].flatten()
    if "a_scale" in operands:
        scale = operands["a_scale"].flatten(0, -2).float()
        if operands.get_block("a_scale")[1]:
            compute["use_m_major_input_scale"] = True
            scale = pad_token_scales(scale)
        arguments["input_scale"] = scale.contiguous()
    # Without an M it would compile the kernels of every M.
    tuning = get_heuristics_config(layer.humming_config, shape_m=len(a), **compute)
    # Its heuristics for Hopper leave this off.
    tuning = {**tuning, "use_pdl": True}
    configs = {"compute_config": json.dumps(compute), "tuning_config": json.dumps(tuning)}
    names = [name for name in WEIGHT_NAMES if getattr(layer, name, None) is not None]

    def launch(*weights: Tensor) -> Tensor:
        named = dict(zip(names, weights, strict=True))
        return humming_forward(
            layer.humming_config, locks=layer.locks, **arguments, **configs, **named
        )

    weights = [getattr(layer, name).data for name in names]
    return Kernel(weights, launch, operands=operands.with_whole_zeros())


def multiply_symmetric(operands: Operands) -> Kernel:
    """The same codes, all less 8 instead of their zero points: less work than qgemm does."""
    symmetric = operands.without("b_offset", b=operands["b"].to(torch.int8) - 8)
    return multiply(symmetric)
